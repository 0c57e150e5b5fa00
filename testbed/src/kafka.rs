//! One Kafka broker that is its own controller, with a listener for each security protocol.
//!
//! It is a testbed of its own, with its own KDC, so any cluster can use it.

use std::env;
use std::path::{Path, PathBuf};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::java::Java;
use crate::layout::Layout;
use crate::ports::{Port, Ports};
use crate::{Error, REALM, Testbed, cache, kerberos};

const VERSION: &str = "4.1.2";
const DAEMON: &str = "kafka";
const FOLDER: &str = "KAFKA_TESTBED";
pub(crate) const STARTED: &str = "Kafka Server started";

/// Each security protocol, its port, and the variable that has its address.
const LISTENERS: [(&str, Port, &str); 4] = [
    ("PLAINTEXT", Port::Kafka, "KAFKA_BROKERS"),
    ("SSL", Port::KafkaTls, "KAFKA_BROKERS_SSL"),
    ("SASL_PLAINTEXT", Port::KafkaSasl, "KAFKA_BROKERS_SASL_PLAINTEXT"),
    ("SASL_SSL", Port::KafkaSaslTls, "KAFKA_BROKERS_SASL_SSL"),
];

/// A Kafka broker. It creates no topic by itself.
#[derive(Clone, Debug)]
pub struct Broker(Testbed);

impl Broker {
    /// The user whom SASL PLAIN and SCRAM know. GSSAPI knows those of [`Testbed::keytab`].
    pub const USER: &str = "alice";
    /// That user's password.
    pub const PASSWORD: &str = "looking-glass";

    /// The broker of a testbed that [`Options::start_kafka`](crate::Options::start_kafka) started.
    pub fn of(bed: &Testbed) -> Self {
        Self(bed.clone())
    }

    /// The broker that `KAFKA_TESTBED` names.
    ///
    /// # Panics
    ///
    /// If it names none.
    #[track_caller]
    pub fn from_env() -> Self {
        let bed = env::var_os(FOLDER).and_then(|folder| Testbed::open(Path::new(&folder)).ok());
        Self(bed.expect(
            "this test needs a broker, and KAFKA_TESTBED names none: \
             run `cargo xtask test`, or `cargo xtask cluster up --kafka` and source its env.sh",
        ))
    }

    /// Its testbed, which has the keytabs and the variables of its Kerberos realm.
    pub fn bed(&self) -> &Testbed {
        &self.0
    }

    /// The variables with which a program finds the broker.
    pub fn environment(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.environment().iter().filter(|(name, _)| name.starts_with("KAFKA_"))
    }

    /// The `host:port` for `PLAINTEXT`, `SSL`, `SASL_PLAINTEXT` or `SASL_SSL`.
    ///
    /// # Panics
    ///
    /// For another protocol.
    pub fn address(&self, protocol: &str) -> &str {
        let listener = LISTENERS.iter().find(|(name, ..)| *name == protocol);
        &self.0.environment()[listener.expect("one of Kafka's security protocols").2]
    }

    /// `ca.pem`, or `client.pem`, which has the key and the certificate that `SSL` demands.
    pub fn tls_file(&self, name: &str) -> PathBuf {
        self.0.root().join("tls").join(name)
    }

    /// Kills it with SIGKILL, and returns once it serves again.
    pub fn restart(&self) -> Result<(), Error> {
        self.0.restart_daemon(DAEMON)
    }
}

pub(crate) fn jars() -> Result<PathBuf, Error> {
    cache::jars("kafka", VERSION, include_str!("../resources/kafka-pom.xml"))
}

/// Writes the configuration, the certificates and the scripts.
pub(crate) fn install(layout: &mut Layout, jars: &Path, ports: Ports) -> Result<(), Error> {
    let root = layout.root().to_owned();
    let listeners = LISTENERS.map(|(protocol, port, variable)| {
        layout.export(variable, ports.address(port));
        format!("{protocol}://{}", ports.address(port))
    });
    layout.export(FOLDER, &root);
    let settings = include_str!("../resources/kafka.properties")
        .replace("%root%", &root)
        .replace("%listeners%", &listeners.join(","))
        .replace("%controller%", &ports.address(Port::KafkaController));
    layout.write("conf/kafka.properties", &settings)?;
    layout.write("conf/jaas.conf", &logins(&root))?;
    layout.create_dir("tls")?;
    for (name, pem) in certificates()? {
        layout.write(&format!("tls/{name}"), &pem)?;
    }

    let java = Java::new(layout, &[jars])?;
    let logins = format!("-Djava.security.auth.login.config={root}/conf/jaas.conf");
    let settings = format!("{root}/conf/kafka.properties");
    java.daemon(DAEMON, &[&logins, "kafka.Kafka", &settings])?;
    java.daemon("format", &format_arguments(&cluster_id(&root), &settings))
}

/// The id of the cluster in the folder `root`, which tells it from other testbeds' clusters.
pub(crate) fn cluster_id(root: &str) -> String {
    format!("{:021x}A", crc32fast::hash(root.as_bytes()))
}

/// What Java needs to format the storage that the file `settings` names.
pub(crate) fn format_arguments<'a>(cluster: &'a str, settings: &'a str) -> [&'a str; 6] {
    ["kafka.tools.StorageTool", "format", "-t", cluster, "-c", settings]
}

/// Formats the broker's storage, starts it, and waits until it serves.
pub(crate) fn launch(bed: &Testbed, ports: Ports) -> Result<(), Error> {
    kerberos::launch(bed, ports)?;
    let (user, password) = (Broker::USER, Broker::PASSWORD);
    let logins =
        [256, 512].map(|bits| format!("-SSCRAM-SHA-{bits}=[name={user},password={password}]"));
    bed.run_step("format", &logins.each_ref().map(String::as_str))?;
    bed.restart_daemon(DAEMON)
}

fn logins(root: &str) -> String {
    let (user, password) = (Broker::USER, Broker::PASSWORD);
    format!(
        r#"KafkaServer {{
  com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true
    keyTab="{root}/keytabs/services.keytab" principal="kafka/localhost@{REALM}";
  org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
  org.apache.kafka.common.security.scram.ScramLoginModule required;
}};
"#
    )
}

/// An authority, and what it has issued to the broker, as `localhost`, and to a client.
fn certificates() -> Result<[(&'static str, String); 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let issue = |name: &str| {
        let (mut subject, key) = (CertificateParams::new([name.into()])?, KeyPair::generate()?);
        subject.distinguished_name.push(DnType::CommonName, name);
        Ok::<_, rcgen::Error>(key.serialize_pem() + &subject.signed_by(&key, &authority)?.pem())
    };
    Ok([
        ("ca.pem", authority.pem()),
        ("broker.pem", issue("localhost")?),
        ("client.pem", issue("client")?),
    ])
}
