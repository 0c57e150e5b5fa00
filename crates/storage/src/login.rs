//! The credentials that a job's configuration names.

use yarnflow_core::Config;
use yarnflow_core::config::keys;
use yarnflow_hadoop::{Configuration, Error, Login, LoginOptions};

/// Logs in to the cluster of `site`, to act as `user` if one is given. This blocks.
pub fn log_in(site: &Configuration, config: &Config, user: Option<String>) -> Result<Login, Error> {
    let [principal_key, keytab_key] = [keys::KERBEROS_PRINCIPAL, keys::KERBEROS_KEYTAB];
    let refuse = |problem| Err(Error::Authentication(format!("`{}` {problem}", keytab_key.name())));
    let keytab = match (config.get(&principal_key), config.get(&keytab_key)) {
        (None, None) => None,
        (Some(principal), Some(keytab)) if site.is_kerberized()? => {
            Some((principal, keytab.into()))
        }
        (Some(_), Some(_)) => {
            return refuse(format!(
                "is set, but `hadoop.security.authentication` is not `kerberos` in {}",
                site.origin()
            ));
        }
        _ => return refuse(format!("and `{}` must be set together", principal_key.name())),
    };
    let ignore_ticket_cache = !config.get(&keys::KERBEROS_USE_TICKET_CACHE);
    Login::new(site, &LoginOptions { user, keytab, ignore_ticket_cache })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keytab_is_never_ignored() {
        let mut config = Config::default();
        let mut refusal = |key: &str| {
            config.set(key, "x").unwrap();
            log_in(&Configuration::default(), &config, None).unwrap_err().to_string()
        };
        assert!(refusal(keys::KERBEROS_KEYTAB.name()).contains("must be set together"));
        assert!(refusal(keys::KERBEROS_PRINCIPAL.name()).contains("is not `kerberos`"));
    }
}
