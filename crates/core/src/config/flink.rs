//! What becomes of Flink's keys that are not in the table of [`keys`].
//!
//! A pattern is a whole key, or a prefix if it ends in `*`.

use super::{Config, ConfigError, Key, MemorySize, StateBackend, Value, keys};

/// A key that is this close to one of ours is a slip, even if it lies in an unused family.
const MAX_SLIP: usize = 2;

/// Keys that change no result and have no counterpart here, by what they configure in Flink.
#[rustfmt::skip]
pub const UNUSED: &[(&str, &[&str])] = &[
    ("The JVM and Flink's scripts", &[
        "env.java.*", "env.log.*", "env.pid.dir", "env.ssh.opts", "env.hbase.conf.dir",
        "env.stdout-err.redirect-to-file", "jobmanager.memory.*", "taskmanager.jvm-exit-on-oom",
        "python.*",
    ]),
    ("Class loading and serialisers", &[
        "classloader.*", "plugin.classloader.*", "pipeline.jars", "pipeline.classpaths",
        "pipeline.object-reuse", "pipeline.generic-types", "pipeline.force-*",
        "pipeline.closure-cleaner-level", "pipeline.auto-*", "pipeline.registered-*",
        "pipeline.default-kryo-serializers", "pipeline.serialization-config", "yarn.classpath.*",
        "yarn.per-job-cluster.include-user-jar", "yarn.flink-dist-jar", "yarn.provided.usrlib.dir",
    ]),
    ("Akka and the network stack", &[
        "akka.*", "pekko.*", "blob.*", "taskmanager.network.*", "cluster.*",
        "heartbeat.rpc-failure-threshold", "client.heartbeat.*", "client.retry-period",
        "rest.retry.*", "rest.client.*", "rest.server.*", "rest.async.*", "rest.idleness-timeout",
        "rest.connection-timeout", "rest.await-leader-timeout", "queryable-state.*",
        "query.server.*", "query.proxy.*", "query.client.*",
    ]),
    ("Memory pools and scratch space", &[
        "taskmanager.memory.*", "taskmanager.runtime.*", "taskmanager.debug.*",
        "taskmanager.cpu.cores", "containerized.heap-cutoff-*", "io.tmp.dirs",
        "taskmanager.tmp.dirs", "process.*",
    ]),
    ("Reporters and the dashboard", &[
        "metrics.*", "traces.*", "jmx.*", "web.*", "jobmanager.web.*", "rest.flamegraph.*",
        "rest.profiling.*", "historyserver.*", "jobmanager.archive.fs.dir", "jobstore.*",
        "pipeline.vertex-*",
    ]),
    ("SQL", &["table.*", "sql-client.*", "sql-gateway.*"]),
    ("The addresses of a standalone cluster", &[
        "jobmanager.rpc.address", "jobmanager.bind-host", "jobmanager.rpc.bind-port",
        "taskmanager.host", "taskmanager.bind-host", "rest.address", "rest.bind-address",
    ]),
    ("Other deployments and file systems", &[
        "kubernetes.*", "high-availability.*", "recovery.*", "zookeeper.*",
        "job-result-store.*", "yarn.properties-file.location", "yarn.maximum-failed-containers",
        "execution.attached", "execution.shutdown-on-attached-exit", "s3.*", "presto.*", "gs.*",
        "fs.s3*", "fs.oss.*", "fs.azure.*", "fs.allowed-fallback-filesystems",
        "fs.overwrite-files", "fs.output.always-create-directory",
    ]),
    ("Key stores, JAAS and token providers", &[
        "security.ssl.*", "security.kerberos.relogin.period", "security.kerberos.tokens.*",
        "security.kerberos.fetch.delegation-token", "security.kerberos.token.provider.*",
        "security.kerberos.login.contexts", "security.module.factory.classes",
        "security.context.factory.classes", "security.delegation.*",
    ]),
    ("Scheduling", &[
        "jobmanager.execution.*", "jobmanager.scheduler", "jobmanager.adaptive-*",
        "execution.batch*", "slotmanager.number-of-slots.min",
        "slotmanager.redundant-taskmanager-num", "taskmanager.load-balance.mode",
        "resourcemanager.job.timeout", "resourcemanager.start-worker.max-failure-rate",
        "resourcemanager.previous-worker.recovery.timeout", "task.cancellation.interval",
    ]),
    ("How state is stored and aligned", &[
        "state.backend.*", "state.changelog.*", "dstl.*", "state.storage.*",
        "state.checkpoint-storage", "execution.checkpointing.storage",
        "execution.checkpointing.mode", "execution.checkpointing.incremental",
        "execution.checkpointing.unaligned*", "execution.checkpointing.align*",
        "execution.checkpointing.max-concurrent-checkpoints",
        "execution.checkpointing.snapshot-compression", "execution.checkpointing.file-merging.*",
        "execution.checkpointing.local-backup.*", "execution.state-recovery.from-local",
        "execution.state-recovery.claim-mode", "execution.savepoint-restore-mode",
    ]),
];

/// A key of which Yarnflow has only one value, or none, and whose others would change results or
/// drop a protection.
#[derive(Debug)]
pub struct Fixed {
    /// The key.
    pub key: &'static str,
    /// The value that describes what Yarnflow does.
    pub value: Option<&'static str>,
    /// What Yarnflow does, or offers instead.
    pub instead: &'static str,
}

const REST_TLS: &str =
    "REST always serves HTTPS too, and the cluster's policy decides about plain HTTP";

/// The keys that are refused at any other value.
#[rustfmt::skip]
pub const FIXED: &[Fixed] = &[
    Fixed { key: "execution.runtime-mode", value: Some("STREAMING"),
        instead: "bounded input runs in streaming mode too" },
    Fixed { key: "pipeline.time-characteristic", value: Some("EventTime"),
        instead: "each stream chooses its kind of time in the job's code" },
    Fixed { key: "pipeline.global-job-parameters", value: None,
        instead: "pass them as the job's arguments" },
    Fixed { key: "pipeline.cached-files", value: None, instead: "use `yarn.ship-files`" },
    Fixed { key: "pipeline.jobvertex-parallelism-overrides", value: None,
        instead: "set an operator's parallelism in the job's code" },
    Fixed { key: "scheduler-mode", value: None, instead: "`yarnflow upgrade -p N` rescales a job" },
    Fixed { key: "execution.checkpointing.checkpoints-after-tasks-finish.enabled",
        value: Some("true"), instead: "every job ends with a checkpoint that commits its output" },
    Fixed { key: "fs.default-scheme", value: Some("file:///"),
        instead: "a path without a scheme is local, so write `hdfs://` in each" },
    Fixed { key: "security.ssl.enabled", value: Some("false"), instead: REST_TLS },
    Fixed { key: "security.ssl.rest.enabled", value: Some("false"), instead: REST_TLS },
];

/// The keys that give a container's size where its own key is unset. The first that is set counts.
#[rustfmt::skip]
pub const SIZES: [(Key<MemorySize>, [&str; 4]); 2] = [
    (keys::MASTER_MEMORY, [
        "jobmanager.heap.size", "jobmanager.heap.mb", "jobmanager.memory.flink.size",
        "jobmanager.memory.heap.size",
    ]),
    (keys::WORKER_MEMORY, [
        "taskmanager.heap.size", "taskmanager.heap.mb", "taskmanager.memory.flink.size",
        "taskmanager.memory.task.heap.size",
    ]),
];

/// Older prefixes of families of keys, and the current ones.
const OLDER_PREFIXES: [(&str, &str); 2] = [
    ("yarn.application-master.env.", keys::MASTER_ENV.name),
    ("yarn.taskmanager.env.", keys::WORKER_ENV.name),
];

impl Config {
    /// Sets a key that is not in the table.
    pub(super) fn set_foreign(&mut self, key: &str, value: String) -> Result<(), ConfigError> {
        let bad = |reason| ConfigError::BadValue { key: key.into(), value: value.clone(), reason };
        let renamed = |(old, new): &(&str, &str)| Some(format!("{new}{}", key.strip_prefix(old)?));
        if let Some(current) = OLDER_PREFIXES.iter().find_map(renamed) {
            return self.set(&current, value);
        }
        if let Some(fixed) = FIXED.iter().find(|fixed| fixed.key == key) {
            return match fixed.value {
                Some(ours) if ours.eq_ignore_ascii_case(value.trim()) => Ok(()),
                Some(ours) => Err(bad(format!("only `{ours}` is supported; {}", fixed.instead))),
                None => Err(ConfigError::Unsupported { key: key.into(), instead: fixed.instead }),
            };
        }
        let kept = if SIZES.iter().any(|(_, fallbacks)| fallbacks.contains(&key)) {
            MemorySize::parse(&with_unit(key, &value)).map_err(bad)?;
            value
        } else if is_unused(key) {
            // The value may be a reporter's password, and nothing reads it.
            String::new()
        } else {
            return Err(ConfigError::UnknownKey { key: key.into(), nearest: super::nearest(key) });
        };
        self.0.insert(key.to_owned(), kept);
        Ok(())
    }

    /// Applies and removes the keys that only Flink has, once all settings have been made. Returns
    /// what their author should be told.
    pub fn resolve_flink_keys(&mut self) -> Vec<String> {
        for (size, fallbacks) in &SIZES {
            let first = fallbacks.iter().find(|key| self.0.contains_key(**key));
            if let Some((key, value)) =
                first.filter(|_| !self.is_set(size)).and_then(|key| self.0.remove_entry(*key))
            {
                self.0.insert(size.name.to_owned(), with_unit(&key, &value));
            }
        }
        let is_ours = |key: &str| {
            keys::ALL.iter().any(|info| info.name == key)
                || keys::PREFIXES.iter().any(|prefix| prefix.strip(key).is_some())
        };
        let unused: Vec<_> = self.0.extract_if(.., |key, _| !is_ours(key)).map(|e| e.0).collect();
        let mut notices = Vec::new();
        if !unused.is_empty() {
            notices.push(format!("ignoring keys that only Flink uses: {}", abridged(&unused)));
        }
        if self.get(&keys::STATE_BACKEND) == StateBackend::Disk {
            notices.push(format!(
                "there is no RocksDB backend, so the job's state must fit in memory: {} for each \
                 worker (`{}`)",
                self.get(&keys::WORKER_MEMORY),
                keys::WORKER_MEMORY.name()
            ));
        }
        notices
    }
}

fn with_unit(key: &str, value: &str) -> String {
    if key.ends_with(".mb") { format!("{value}m") } else { value.to_owned() }
}

fn is_unused(key: &str) -> bool {
    let patterns = || UNUSED.iter().flat_map(|(_, patterns)| *patterns);
    let in_family = |pattern: &&str| pattern.strip_suffix('*').is_some_and(|p| key.starts_with(p));
    let names = keys::ALL.iter().flat_map(|info| info.aliases.iter().chain([&info.name]));
    let mut ours = names.chain(FIXED.iter().map(|fixed| &fixed.key));
    patterns().any(|pattern| *pattern == key)
        || patterns().any(in_family) && ours.all(|name| strsim::osa_distance(key, name) > MAX_SLIP)
}

/// A vendor's file has dozens, and the notice comes with every submission.
fn abridged(keys: &[String]) -> String {
    const SHOWN: usize = 8;
    match keys.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => keys.join(", "),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(settings: &[(&str, &str)]) -> Result<(Config, Vec<String>), String> {
        let mut config = Config::default();
        for (key, value) in settings {
            config.set(key, *value).map_err(|error| error.to_string())?;
        }
        let notices = config.resolve_flink_keys();
        Ok((config, notices))
    }

    #[test]
    fn unused_keys_draw_one_notice_and_leave_nothing_behind() {
        let settings = [("akka.framesize", "1m"), ("metrics.reporter.db.password", "hunter2")];
        let (config, notices) = resolved(&settings).unwrap();
        assert_eq!(config, Config::default());
        let [notice] = &notices[..] else { panic!("{notices:?}") };
        assert!(notice.ends_with(": akka.framesize, metrics.reporter.db.password"), "{notice}");
    }

    #[test]
    fn a_slip_inside_an_unused_family_is_refused() {
        let message = resolved(&[("taskmanager.memory.proces.size", "8g")]).unwrap_err();
        assert!(message.ends_with("`taskmanager.memory.process.size`"), "{message}");
        resolved(&[("slotmanager.number-of-slots.min", "1")]).unwrap();
    }

    #[test]
    fn a_value_that_would_change_results_is_refused() {
        assert_eq!(resolved(&[("execution.runtime-mode", "streaming")]).unwrap().1, [""; 0]);
        let message = resolved(&[("execution.runtime-mode", "BATCH")]).unwrap_err();
        assert!(message.contains("only `STREAMING` is supported"), "{message}");
        assert!(resolved(&[("security.ssl.rest.enabled", "true")]).is_err());
        assert!(resolved(&[("pipeline.global-job-parameters", "a:b")]).is_err());
    }

    #[test]
    fn a_heap_size_counts_only_where_the_process_size_is_unset() {
        let (config, _) = resolved(&[
            ("jobmanager.memory.process.size", "300m"),
            ("jobmanager.heap.size", "2g"),
            ("taskmanager.heap.mb", "700"),
        ])
        .unwrap();
        assert_eq!(config.get(&keys::MASTER_MEMORY).mebibytes(), 300);
        assert_eq!(config.get(&keys::WORKER_MEMORY).mebibytes(), 700);
    }

    #[test]
    fn rocksdb_draws_a_warning_about_memory() {
        let (_, notices) = resolved(&[("state.backend", "rocksdb")]).unwrap();
        assert!(notices[0].contains("must fit in memory: 1024 MB"), "{notices:?}");
    }

    #[test]
    fn an_older_prefix_sets_the_current_family() {
        let (config, _) = resolved(&[("yarn.taskmanager.env.TZ", "UTC")]).unwrap();
        assert!(config.with_prefix(&keys::WORKER_ENV).eq([("TZ", "UTC")]));
    }
}
