//! Finds the ResourceManagers in the configuration.

use std::time::Duration;

use crate::{Address, ConfigError, Configuration};

const HOSTNAME: &str = "yarn.resourcemanager.hostname";

/// One of the ports of a ResourceManager.
#[derive(Clone, Copy)]
pub(super) struct Port {
    key: &'static str,
    default: u16,
}

pub(super) const CLIENT: Port = Port { key: "yarn.resourcemanager.address", default: 8032 };
pub(super) const SCHEDULER: Port =
    Port { key: "yarn.resourcemanager.scheduler.address", default: 8030 };
pub(super) const WEB: Port = Port { key: "yarn.resourcemanager.webapp.address", default: 8088 };
pub(super) const WEB_HTTPS: Port =
    Port { key: "yarn.resourcemanager.webapp.https.address", default: 8090 };

impl Port {
    /// At least one address.
    ///
    /// Java falls back on this machine, and so spends minutes on a configuration that was not
    /// found. We refuse at once.
    pub(super) fn addresses(self, site: &Configuration) -> Result<Vec<Address>, ConfigError> {
        if site.flag("yarn.resourcemanager.ha.enabled")? != Some(true) {
            return Ok(vec![self.address(site, "")?]);
        }
        let key = "yarn.resourcemanager.ha.rm-ids";
        let ids = site.list(key)?;
        if ids.is_empty() {
            return Err(site.missing(key));
        }
        ids.iter().map(|id| self.address(site, &format!(".{id}"))).collect()
    }

    /// As [`addresses`](Self::addresses), with the hosts of `known` where the site names none.
    pub(super) fn beside(
        self,
        known: Self,
        site: &Configuration,
    ) -> Result<Vec<Address>, ConfigError> {
        let mut addresses = known.addresses(site)?;
        let named = self.addresses(site).unwrap_or_default();
        for (index, address) in addresses.iter_mut().enumerate() {
            match named.get(index) {
                Some(named) if named.host != "0.0.0.0" => address.clone_from(named),
                named => address.port = named.map_or(self.default, |named| named.port),
            }
        }
        Ok(addresses)
    }

    fn address(self, site: &Configuration, suffix: &str) -> Result<Address, ConfigError> {
        for key in [self.key, HOSTNAME].map(|key| format!("{key}{suffix}")) {
            if let Some(value) = site.get_trimmed(&key)? {
                // Java takes a URL too, and ignores its scheme.
                let authority = value.split_once("://").map_or(&*value, |(_, rest)| rest);
                return Address::parse(authority.trim_end_matches('/'), self.default).ok_or_else(
                    || ConfigError::invalid(&key, value, "expected a host, or host:port"),
                );
            }
        }
        Err(site.missing(&format!("{}{suffix}` or `{HOSTNAME}{suffix}", self.key)))
    }
}

/// How long the site wants clients to look for a ResourceManager.
pub(super) fn retry_timeout(site: &Configuration) -> Result<Duration, ConfigError> {
    const DEFAULT: Duration = Duration::from_secs(15 * 60);
    // Java takes -1 for "for ever", but all of our retries have a bound.
    let millis = site.integer::<i64>("yarn.resourcemanager.connect.max-wait.ms")?;
    Ok(millis.and_then(|millis| millis.try_into().ok()).map_or(DEFAULT, Duration::from_millis))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(port: Port, settings: &[(&str, &str)]) -> Result<Vec<String>, String> {
        let mut site = Configuration::default();
        for (key, value) in settings {
            site.set(&format!("yarn.resourcemanager.{key}"), *value);
        }
        let addresses = port.addresses(&site).map_err(|error| error.to_string())?;
        Ok(addresses.iter().map(Address::to_string).collect())
    }

    #[test]
    fn an_address_wins_over_the_host_name() {
        let settings = [("hostname", "rm"), ("address", "other:1")];
        assert_eq!(addresses(CLIENT, &settings).unwrap(), ["other:1"]);
        assert_eq!(addresses(SCHEDULER, &settings).unwrap(), ["rm:8030"]);
    }

    #[test]
    fn each_of_a_pair_has_its_own_keys() {
        let settings = [
            ("ha.enabled", "TRUE"),
            ("ha.rm-ids", "a, b"),
            ("hostname.a", "one"),
            ("address.b", "two:2"),
        ];
        assert_eq!(addresses(CLIENT, &settings).unwrap(), ["one:8032", "two:2"]);
        assert!(addresses(SCHEDULER, &settings).unwrap_err().contains("scheduler.address.b"));
        assert!(addresses(CLIENT, &settings[..1]).unwrap_err().contains("ha.rm-ids"));
    }

    #[test]
    fn an_unresolved_reference_is_shown() {
        let message = addresses(CLIENT, &[("hostname", "${master}")]).unwrap_err();
        assert!(message.contains("hostname` cannot be \"${master}\""), "{message}");
    }
}
