//! The credentials that a client gives an application.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use yarnflow_core::config::keys;
use yarnflow_core::{Config, Secret, describe};
use yarnflow_hadoop::{ConfigError, Configuration, Credentials, NameNodes, Proof, Terms, Token};
use yarnflow_storage::{StagingKey, Storage, StoragePath, Tokens};

use super::renewal::{self, Renewal};
use super::{KEYTAB_FILE, KRB5_FILE, bundle, issue};
use crate::account::Account;
use crate::directories::parse_path;
use crate::{Error, YarnApplication, attempts};

/// For a keytab or a krb5.conf.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// The hosts and name services that the ResourceManager cannot reach, under MapReduce's key.
const UNRENEWED_CLUSTERS: &str = "mapreduce.job.hdfs-servers.token-renewal.exclude";
pub(super) const PROXY_PRIVILEGES: &str = "yarn.resourcemanager.proxy-user-privileges.enabled";

/// Empty for a cluster without Kerberos.
#[derive(Default)]
pub(crate) struct Submitted {
    pub(crate) credentials: Credentials,
    /// Whether the tokens are those of a process that still needs them after the job.
    pub(crate) are_borrowed: bool,
    /// For every container.
    pub(crate) files: Vec<(&'static str, Vec<u8>)>,
    pub(crate) master_files: Vec<(&'static str, Vec<u8>)>,
    /// What the job will lose, and when.
    pub(crate) warning: Option<String>,
}

impl Submitted {
    pub(crate) async fn collect(
        config: &Config,
        application: &YarnApplication,
        file_systems: BTreeSet<String>,
        key: &StagingKey,
    ) -> Result<Self, Error> {
        let account = &application.account;
        let mut submitted = Self::default();
        if let Some(path) = config.get(&keys::KRB5_CONF) {
            submitted.files.push((KRB5_FILE, read(path.as_ref())?));
        }
        if file_systems.is_empty() {
            return Ok(submitted);
        }

        let (tokens, mut losses) = account.first_tokens(application, &file_systems).await?;
        let needs_yarn = attempts::limit_if_replaceable(config, &account.site)?.is_some();
        let push_key = Secret::random().expose();
        let mut renewal = Renewal { file_systems, yarn: needs_yarn, key: push_key, keytab: None };
        if let Some((principal, own, on_node)) = account.master_keytab(config) {
            if on_node == KEYTAB_FILE {
                submitted.master_files.push((KEYTAB_FILE, key.seal(&read(own)?)));
            }
            renewal.keytab = Some((principal.into(), on_node.into()));
        }
        submitted.are_borrowed = matches!(account.login.proof(), Proof::Tokens(_));
        losses.extend(warning(&account.site, &tokens, renewal.keytab.is_some())?);
        for task in beyond_yarn(&account.site, &application.storage, &application.staging)? {
            let end = tokens.end();
            losses.push(format!(
                "after {end} YARN cannot {task}, which needs a cluster other than `fs.defaultFS`"
            ));
        }
        submitted.warning = (!losses.is_empty()).then(|| losses.join("; and "));
        submitted.master_files.push((renewal::FILE, key.seal(&renewal.encode())));
        submitted.credentials = tokens.credentials().clone();
        if needs_yarn
            && let Some(token) =
                account.first_yarn_token(&application.yarn, tokens.remaining()).await
        {
            submitted.credentials.insert(token);
        }
        Ok(submitted)
    }
}

impl Account {
    /// The principal that the master will log in as, with the path of its keytab here and there.
    pub(crate) fn master_keytab(&self, config: &Config) -> Option<(&str, &Path, String)> {
        // A proxy's keytab stays here, since the job's user could read it.
        let Proof::Kerberos(kerberos) = self.login.proof() else { return None };
        let on_node = match config.get(&keys::YARN_SHIP_KEYTAB) {
            true => KEYTAB_FILE.to_owned(),
            false => config.get(&keys::YARN_NODE_KEYTAB)?,
        };
        Some((kerberos.principal(), kerberos.keytab()?, on_node))
    }

    /// Tokens that YARN will prolong for as long as their issuers let it, and what the job lacks.
    async fn first_tokens(
        &self,
        YarnApplication { yarn, storage, staging, .. }: &YarnApplication,
        file_systems: &BTreeSet<String>,
    ) -> Result<(Tokens, Vec<String>), Error> {
        let Self { site, login } = self;
        let mut credentials = Credentials::default();
        if let Proof::Tokens(file) = login.proof() {
            // The job may need the tokens of other services, but must not act as another's master.
            credentials = Credentials::read(file)?;
            credentials.take(Token::MASTER_KIND);
        }
        let unrenewed = &site.list(UNRENEWED_CLUSTERS)?;
        let issued = issue(storage, file_systems, |issuer| async move {
            let cluster = issuer.cluster.name_nodes();
            let name = cluster.name_service().unwrap_or(&cluster.addresses()[0].host);
            let token = match login.proof() {
                Proof::Tokens(file) => issuer.token_in(file)?,
                // YARN leaves a token without a renewer alone.
                _ if unrenewed.iter().any(|it| it == name) => issuer.delegation_token("").await?,
                _ => issuer.delegation_token(&yarn.renewer(site)?).await?,
            };
            Ok((certain_until(site, &token.terms()?, SystemTime::now())?, token))
        });
        let (mut fetched, mut warnings) = (Vec::new(), Vec::new());
        for outcome in issued.await {
            match outcome {
                // Most jobs touch no encryption zone.
                Err(error @ Error::KmsToken { .. }) => warnings.push(format!(
                    "the job starts without access to encryption zones: {}",
                    describe(&error)
                )),
                outcome => fetched.push(outcome?),
            }
        }
        Ok((bundle(credentials, fetched, staging)?, warnings))
    }
}

/// Until when a token is certain to be valid. Without a renewer, it lasts one interval. YARN drops
/// ours some hours early if it has the privileges to fetch its own.
fn certain_until(
    site: &Configuration,
    Terms { renewer, ends, .. }: &Terms,
    now: SystemTime,
) -> Result<SystemTime, ConfigError> {
    let span = |key, default| site.integer(key).map(|ms| ms.map_or(default, Duration::from_millis));
    let interval = span("dfs.namenode.delegation.token.renew-interval", Duration::from_hours(24))?;
    if renewer.is_empty() {
        return Ok((now + interval).min(*ends));
    }
    if site.flag(PROXY_PRIVILEGES)? != Some(true) {
        return Ok(*ends);
    }
    let early = span(
        "yarn.resourcemanager.system-credentials.valid-time-remaining",
        Duration::from_hours(3),
    )?;
    let lifetime = ends.duration_since(now).unwrap_or_default();
    Ok(now + lifetime.saturating_sub(early).max(interval.min(lifetime)))
}

/// The authority of each HDFS cluster that the job is known to use: for `paths`, by its settings,
/// and for its logs. Without Kerberos none needs a token.
pub(crate) fn file_systems<'a>(
    config: &Config,
    site: &Configuration,
    storage: &Storage,
    paths: impl Iterator<Item = &'a StoragePath>,
) -> Result<BTreeSet<String>, Error> {
    if !site.is_kerberized()? {
        return Ok(BTreeSet::new());
    }
    let mut paths: Vec<_> = paths.cloned().collect();
    for key in [keys::CHECKPOINT_DIRECTORY, keys::SAVEPOINT_DIRECTORY, keys::RESTORE_PATH] {
        paths.extend(config.get(&key).map(|text| parse_path(key.name(), &text)).transpose()?);
    }
    for text in config.get(&keys::KERBEROS_FILE_SYSTEMS) {
        paths.push(parse_path(keys::KERBEROS_FILE_SYSTEMS.name(), &text)?);
    }
    paths.extend(default_file_system(site)?.into_iter().chain(log_directory(site)?));
    let mut authorities = BTreeSet::new();
    for path in paths {
        authorities.extend(storage.clusters(&path)?);
    }
    Ok(authorities)
}

/// `None` where it is of a kind that only Java reaches.
fn default_file_system(site: &Configuration) -> Result<Option<StoragePath>, ConfigError> {
    Ok(site.get_trimmed("fs.defaultFS")?.and_then(|url| StoragePath::parse(&url).ok()))
}

/// Where logs are aggregated. A bare path is on the default file system, and parses as a local one.
fn log_directory(site: &Configuration) -> Result<Option<StoragePath>, ConfigError> {
    let is_aggregated = site.flag("yarn.log-aggregation-enable")? == Some(true);
    let url = site.get_trimmed("yarn.nodemanager.remote-app-log-dir")?.filter(|_| is_aggregated);
    Ok(url.and_then(|url| StoragePath::parse(&url).ok()))
}

/// What YARN can no longer do once the first tokens have ended. Even with privileges, it fetches
/// new ones only from the default file system.
fn beyond_yarn(
    site: &Configuration,
    storage: &Storage,
    staging: &StoragePath,
) -> Result<Vec<&'static str>, Error> {
    let clusters = |path: Option<StoragePath>| -> Result<BTreeSet<String>, Error> {
        let authorities = path.map(|path| storage.clusters(&path)).transpose()?.unwrap_or_default();
        let spell = |authority: &String| Ok(NameNodes::find(site, authority)?.authority());
        authorities.iter().map(spell).collect()
    };
    let (default, mut lost) = (clusters(default_file_system(site)?)?, Vec::new());
    let needs = [
        (Some(staging.clone()), "restart the job's master"),
        (log_directory(site)?, "collect the job's logs"),
    ];
    for (path, task) in needs {
        if !clusters(path)?.is_subset(&default) {
            lost.push(task);
        }
    }
    Ok(lost)
}

fn warning(site: &Configuration, tokens: &Tokens, renews: bool) -> Result<Option<String>, Error> {
    let end = tokens.end();
    let mut losses = Vec::new();
    if !renews {
        losses.push(format!(
            "the job loses access to HDFS at {end}, when its tokens end, unless a service pushes \
             fresh ones; with `{}` its master would fetch them",
            keys::KERBEROS_KEYTAB.name()
        ));
    }
    if site.flag(PROXY_PRIVILEGES)? != Some(true) {
        losses.push(format!(
            "after {end} YARN can neither restart the job's master nor collect its logs, unless \
             the ResourceManager has `{PROXY_PRIVILEGES}`"
        ));
    }
    Ok((!losses.is_empty()).then(|| losses.join("; and ")))
}

fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    let read = read.and_then(|length| match length as u64 {
        0..=MAX_FILE_BYTES => Ok(bytes),
        _ => Err(std::io::Error::other("it is larger than 1 MiB")),
    });
    read.map_err(|source| Error::Read { path: path.to_owned(), source })
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    #[tokio::test]
    async fn every_cluster_that_the_job_or_its_logs_use_needs_a_token() {
        let mut site = Configuration::default();
        site.set("fs.defaultFS", "hdfs://main");
        site.set("yarn.log-aggregation-enable", "true");
        site.set("yarn.nodemanager.remote-app-log-dir", "hdfs://logs/app-logs");
        let mut config = Config::default();
        config.set("state.checkpoints.dir", "hdfs://state:9000/checkpoints").unwrap();
        config.set("state.savepoints.dir", "hdfs:///savepoints").unwrap();
        config.set("security.kerberos.access.hadoopFileSystems", "hdfs://a;hdfs://b").unwrap();
        let staging = StoragePath::parse("hdfs://staging/user").unwrap();
        let storage = Storage::new(site.clone(), "user");
        let needed = |site: &_| file_systems(&config, site, &storage, [&staging].into_iter());

        assert!(needed(&site).unwrap().is_empty());
        site.set("hadoop.security.authentication", "kerberos");
        let expected = ["a", "b", "logs", "main", "staging", "state:9000"];
        assert_eq!(Vec::from_iter(needed(&site).unwrap()), expected);

        let lost = |staging: &str| beyond_yarn(&site, &storage, &staging.parse().unwrap()).unwrap();
        assert_eq!(lost("hdfs://main:8020/user"), ["collect the job's logs"]);
        assert_eq!(lost("hdfs://staging/user").len(), 2);
    }

    #[test]
    fn a_privileged_resource_manager_shortens_only_tokens_that_it_must_prolong() {
        let mut site = Configuration::default();
        let hours = |site: &_, lifetime| {
            let ends = UNIX_EPOCH + Duration::from_hours(lifetime);
            let terms = Terms { owner: "user".into(), renewer: "yarn".into(), ends };
            let until = certain_until(site, &terms, UNIX_EPOCH);
            until.unwrap().duration_since(UNIX_EPOCH).unwrap().as_secs() / 3600
        };
        assert_eq!(hours(&site, 168), 168);
        site.set(PROXY_PRIVILEGES, "true");
        assert_eq!([168, 25, 2].map(|lifetime| hours(&site, lifetime)), [165, 24, 2]);
    }

    #[test]
    fn a_keytab_is_not_enough_without_the_clusters_help() {
        let staging = StoragePath::parse("hdfs://staging/user").unwrap();
        let expiry = UNIX_EPOCH + Duration::from_secs(3660);
        let token = Token::new(Token::HDFS_KIND, Vec::new(), Vec::new());
        let tokens = Tokens::new(Credentials::default(), staging, [(expiry, token)]);
        let mut site = Configuration::default();

        let text = warning(&site, &tokens, true).unwrap().unwrap();
        assert!(text.contains("1970-01-01T01:00:00Z") && text.contains(PROXY_PRIVILEGES), "{text}");
        site.set(PROXY_PRIVILEGES, "true");
        assert_eq!(warning(&site, &tokens, true).unwrap(), None);
    }
}
