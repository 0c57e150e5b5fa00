//! A cluster's address and client properties, and which of those are refused.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, fs};

use rdkafka::ClientConfig;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::KafkaError;
use yarnflow_dataflow::{Environment, Result};

use super::is_legal_name;

const BROKERS: &str = "bootstrap.servers";

/// After this time without an answer, a client asks the other brokers who leads now. librdkafka's
/// own is a minute, and for a transactional producer as long as a transaction may last.
pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_secs(20);

/// Other names that librdkafka knows a property by, and the one that is used here.
const ALIASES: [(&str, &str); 4] = [
    ("fetch.message.max.bytes", "max.partition.fetch.bytes"),
    ("metadata.broker.list", BROKERS),
    ("sasl.mechanisms", "sasl.mechanism"),
    ("message.timeout.ms", "delivery.timeout.ms"),
];

/// Properties that the guarantees rest on, and what to do instead of setting them.
const RESERVED: [(&str, &str); 3] = [
    ("transactional.id", "give `KafkaSink::exactly_once` a prefix"),
    ("enable.auto.commit", "offsets are committed to `group.id` with each checkpoint"),
    ("enable.partition.eof", "the source needs it on"),
];

/// How to reach a Kafka cluster: its brokers, and librdkafka's properties.
///
/// Properties are checked when the job is submitted, and `Debug` shows only their names.
///
/// ```
/// # use yarnflow_connectors::kafka::Kafka;
/// let kafka = Kafka::new("broker1:9093,broker2:9093")
///     .property("compression.type", "lz4")
///     .properties_file("/etc/jobs/kafka.properties");
/// ```
#[derive(Clone)]
pub struct Kafka {
    properties: BTreeMap<String, String>,
    files: Vec<PathBuf>,
}

impl Kafka {
    /// The cluster of these `brokers`: one or more `host:port`, with commas between them.
    pub fn new(brokers: impl Into<String>) -> Self {
        Self { properties: BTreeMap::new(), files: Vec::new() }.property(BROKERS, brokers)
    }

    /// Sets a property of librdkafka's.
    #[must_use]
    pub fn property(mut self, name: &str, value: impl Into<String>) -> Self {
        self.properties.insert(canonical(name), value.into());
        self
    }

    /// Reads properties from `name=value` lines, in which `#` starts a comment line and nothing
    /// is escaped. They override those of [`property`](Self::property).
    ///
    /// The file is read where the job is submitted, and travels in the job's private plan. That
    /// keeps a password out of the executable and off every command line.
    #[must_use]
    pub fn properties_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.files.push(path.into());
        self
    }

    /// Reads the files, and refuses what cannot work.
    pub(super) fn plan(&mut self, env: &Environment) -> Result<()> {
        for path in std::mem::take(&mut self.files) {
            self.properties.extend(env.planned(|| {
                let text = fs::read_to_string(&path).map_err(|error| error.to_string());
                text.and_then(|text| parse(&text)).map_err(|reason| {
                    format!("cannot read Kafka's properties from {}: {reason}", path.display())
                        .into()
                })
            })?);
        }
        Ok(self.check()?)
    }

    fn check(&self) -> Result<(), String> {
        if self.brokers().next().is_none() {
            return Err("no Kafka broker is named: give at least one `host:port`".into());
        }
        if let Some((name, advice)) = RESERVED.iter().find(|(name, _)| self.get(name).is_some()) {
            return Err(format!("the Kafka property `{name}` cannot be set: {advice}"));
        }
        self.check_security(cfg!(feature = "kafka-tls"), cfg!(feature = "kafka-gssapi"))?;
        match self.config(&[]).create_native_config() {
            Ok(_) => Ok(()),
            // The error's own `Display` has the value.
            Err(KafkaError::ClientConfig(_, reason, name, _)) => {
                Err(format!("the Kafka property `{name}` is refused: {reason}"))
            }
            Err(_) => Err("a Kafka property holds a NUL character".into()),
        }
    }

    fn check_security(&self, has_tls: bool, has_gssapi: bool) -> Result<(), String> {
        let lacks = |what: &str, feature: &str| {
            Err(format!(
                "this executable was built without {what} for Kafka: \
                 turn on the feature `{feature}` of the `yarnflow` crate"
            ))
        };
        match self.mechanism() {
            Some("GSSAPI") if !has_gssapi => lacks("SASL GSSAPI", "kafka-gssapi"),
            Some("SCRAM-SHA-256" | "SCRAM-SHA-512") if !has_tls => lacks("SASL SCRAM", "kafka-tls"),
            _ if self.uses_tls() && !has_tls => lacks("TLS", "kafka-tls"),
            None | Some("GSSAPI") => Ok(()),
            Some(name @ ("PLAIN" | "SCRAM-SHA-256" | "SCRAM-SHA-512")) => {
                let login = self.get("sasl.username").and(self.get("sasl.password"));
                login
                    .map(drop)
                    .ok_or(format!("SASL {name} needs `sasl.username` and `sasl.password`"))
            }
            Some(other) => Err(format!(
                "the SASL mechanism `{other}` is not supported: \
                 use PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or GSSAPI"
            )),
        }
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.properties.get(name).map(String::as_str)
    }

    /// The `host:port` of each broker that was named.
    pub(super) fn brokers(&self) -> impl Iterator<Item = String> {
        let named = self.get(BROKERS).unwrap_or_default().split([',', ' ']);
        named.filter(|broker| !broker.is_empty()).map(|broker| {
            let address = broker.rsplit("://").next().unwrap_or(broker);
            let has_port = address.contains(':') && !address.ends_with(']');
            if has_port { address.to_owned() } else { format!("{address}:9092") }
        })
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.protocol().ends_with("ssl")
    }

    /// The SASL mechanism, if SASL is used.
    pub(super) fn mechanism(&self) -> Option<&str> {
        self.protocol().starts_with("sasl").then(|| self.get("sasl.mechanism").unwrap_or("GSSAPI"))
    }

    fn protocol(&self) -> String {
        self.get("security.protocol").unwrap_or_default().to_ascii_lowercase()
    }

    /// The properties, over some `defaults`.
    pub(super) fn config(&self, defaults: &[(&str, &str)]) -> ClientConfig {
        let mut config = ClientConfig::new();
        // librdkafka says nothing at this level unless the property `debug` asks it to.
        config.set_log_level(RDKafkaLogLevel::Debug).set("client.id", "yarnflow");
        config.set("socket.timeout.ms", SILENCE_TIMEOUT.as_millis().to_string());
        config.set("socket.connection.setup.timeout.ms", "10000");
        config.extend(defaults.iter().map(|&(name, value)| (name.into(), value.into())));
        config.extend(self.properties.clone());
        config
    }
}

fn canonical(name: &str) -> String {
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name).to_owned()
}

fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    let settings = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#'));
    settings
        .map(|(line, number)| match line.split_once('=') {
            // Errors show names, so the start of `sasl.password: a=b` must not pass for one.
            Some((name, value)) if is_legal_name(name.trim(), usize::MAX) => {
                Ok((canonical(name.trim()), value.trim().to_owned()))
            }
            _ => Err(format!("line {number} is not `name=value`")),
        })
        .collect()
}

/// Writes the brokers.
impl fmt::Display for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.get(BROKERS).unwrap_or_default())
    }
}

impl fmt::Debug for Kafka {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kafka")
            .field("brokers", &self.to_string())
            .field("properties", &self.properties.keys())
            .field("files", &self.files)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(properties: &str) -> Kafka {
        let mut kafka = Kafka::new("localhost:1");
        kafka.properties.extend(parse(&properties.replace(' ', "\n")).unwrap());
        kafka
    }

    #[test]
    fn what_a_build_leaves_out_is_refused_with_the_feature_that_adds_it() {
        let login = "sasl.username=u sasl.password=p security.protocol=SASL_PLAINTEXT";
        for (properties, has_tls, feature) in [
            ("security.protocol=SSL".into(), false, "`kafka-tls`"),
            (format!("{login} sasl.mechanisms=SCRAM-SHA-512"), false, "`kafka-tls`"),
            ("security.protocol=sasl_ssl".into(), true, "`kafka-gssapi`"),
        ] {
            let refusal = with(&properties).check_security(has_tls, false).unwrap_err();
            assert!(refusal.contains(feature), "{refusal}");
            assert_eq!(with(&properties).check_security(true, true), Ok(()));
        }
        let plain = with(&format!("{login} sasl.mechanism=PLAIN"));
        assert_eq!(plain.check_security(false, false), Ok(()));
    }

    #[test]
    fn a_bad_property_is_named_and_no_secret_is_shown() {
        for (properties, expected) in [
            ("sasl.pasword=hunter2", "`sasl.pasword` is refused"),
            ("sasl.jaas.config=password=hunter2", "`sasl.jaas.config` is refused"),
            ("sasl.password=hunter2\0", "NUL"),
            ("linger.ms=soon", "`linger.ms` is refused"),
            ("transactional.id=mine", "a prefix"),
            ("bootstrap.servers=,", "no Kafka broker"),
            ("security.protocol=sasl_plaintext sasl.mechanism=PLAIN", "`sasl.password`"),
            ("security.protocol=sasl_plaintext sasl.mechanism=OAUTHBEARER", "not supported"),
        ] {
            let kafka = with(properties);
            let shown = format!("{} {kafka} {kafka:?}", kafka.check().unwrap_err());
            assert!(shown.contains(expected) && !shown.contains("hunter2"), "{shown}");
        }
    }

    #[test]
    fn a_file_is_read_as_people_save_it() {
        let read = parse("\u{feff}# the login\r\n\r\n sasl.password = a=b#c \r\n");
        assert_eq!(read.unwrap(), [("sasl.password".into(), "a=b#c".into())]);
        for line in ["hunter2", "sasl.password: hunter2==", "sasl.password hunter2=="] {
            assert_eq!(parse(&format!("a=b\n{line}")).unwrap_err(), "line 2 is not `name=value`");
        }
    }

    #[test]
    fn brokers_are_named_as_for_librdkafka() {
        let brokers = Vec::from_iter(Kafka::new("a:1, SSL://b:2,c,[::1],[::1]:3").brokers());
        assert_eq!(brokers, ["a:1", "b:2", "c:9092", "[::1]:9092", "[::1]:3"]);
    }
}
