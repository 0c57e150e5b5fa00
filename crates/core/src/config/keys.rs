//! The configuration options. They also generate `docs/configuration.md`.
//!
//! A key without a default has an `Option` or a list as its type.

use std::marker::PhantomData;
use std::num::NonZeroU32;
use std::time::Duration;

use super::{
    Architecture, Authentication, GlibcVersion, HighAvailability, JobKey, Key, KeyInfo, LogLevel,
    MemorySize, PortRange, Prefix, RestartStrategy, Retention, Sha256Digest, Start, StateBackend,
    Target, Value, ZooKeeperAcl,
};

macro_rules! keys {
    (@default) => { None };
    (@default $default:literal) => { Some($default) };
    ($(
        $(#[doc = $doc:literal])+
        $constant:ident: $type:ty = $name:literal $(| $alias:literal)* $(, default $default:literal)?;
    )*) => {
        $(
            $(#[doc = $doc])+
            pub const $constant: Key<$type> =
                Key { name: $name, default: keys!(@default $($default)?), value: PhantomData };
        )*

        /// Every key.
        pub const ALL: &[KeyInfo] = &[$(KeyInfo {
            name: $name,
            aliases: &[$($alias),*],
            default: keys!(@default $($default)?),
            description: concat!($($doc),+),
            check: |text| <$type>::parse(text).map(drop),
        }),*];
    };
}

/// The master's environment variables.
pub const MASTER_ENV: Prefix = Prefix {
    name: "containerized.master.env.",
    description: "Sets an environment variable of the master.",
};

/// The workers' environment variables.
pub const WORKER_ENV: Prefix = Prefix {
    name: "containerized.taskmanager.env.",
    description: "Sets an environment variable of each worker.",
};

/// Overrides of Hadoop's settings.
pub const HADOOP: Prefix = Prefix {
    name: "flink.hadoop.",
    description: "Sets Hadoop's key `NAME`, over the site files, for the client and for a job on YARN.",
};

/// Overrides of YARN's settings.
pub const YARN: Prefix =
    Prefix { name: "flink.yarn.", description: "Sets Hadoop's key `yarn.NAME` in the same way." };

/// Every family of keys.
pub const PREFIXES: &[Prefix] = &[MASTER_ENV, WORKER_ENV, HADOOP, YARN];

keys! {
    /// Where the job runs: `local` or `yarn-per-job`.
    TARGET: Target = "execution.target", default "local";
    /// The parallelism of operators that set none.
    PARALLELISM: NonZeroU32 = "parallelism.default", default "1";
    /// The job's name. Unset, it is the name of the executable or of the named job.
    PIPELINE_NAME: Option<String> = "pipeline.name";
    /// The number of key groups, which is the highest parallelism of a keyed operator.
    KEY_GROUPS: NonZeroU32 = "pipeline.max-parallelism", default "1024";
    /// Whether neighbouring operators may share a thread.
    CHAINING: bool = "pipeline.operator-chaining.enabled" | "pipeline.operator-chaining", default "true";
    /// How long a busy task may hold a partly filled batch. A task that runs dry sends it at once.
    BUFFER_TIMEOUT: Duration = "execution.buffer-timeout.interval" | "execution.buffer-timeout", default "100ms";
    /// How long a task may take over the records that wait in its input channels. A checkpoint takes about
    /// this long for each task on its way that is under backpressure.
    DEBLOAT_TARGET: Duration = "taskmanager.network.memory.buffer-debloat.target", default "500ms";
    /// How often watermarks are emitted, besides every 100,000 records. With 0, one follows every
    /// record that raises it.
    WATERMARK_INTERVAL: Duration = "pipeline.auto-watermark-interval", default "50ms";
    /// How far a record's time may be ahead of the worker's clock and still move the watermark.
    WATERMARK_MAX_AHEAD: Duration = "yarnflow.watermark.max-ahead", default "5min";
    /// Sends records over TCP even between the tasks of one worker, to test that they serialise.
    FORCE_TCP: bool = "yarnflow.exchange.force-tcp", default "false";
    /// How much the master and the workers log. Unset, it is `info` on YARN and `warn` locally.
    LOG_LEVEL: Option<LogLevel> = "env.log.level";
    /// The disk that a container's log may take, and as much again its standard output. The oldest
    /// text is dropped.
    LOG_MAX_SIZE: MemorySize = "yarnflow.log.max-size", default "64m";

    /// The master's executable. Unset, it is the job's own.
    ENTRYPOINT_EXECUTABLE: Option<String> = "yarnflow.entrypoint.executable";
    /// The workers' executable, such as a Linux build of a job that is planned on macOS. Unset, it
    /// is the job's own.
    TASKEXECUTOR_EXECUTABLE: Option<String> = "yarnflow.taskexecutor.executable";
    /// The processor of YARN's nodes, such as `x86_64` or `aarch64`. An executable for another is
    /// refused. Unset, it is the client's own on Linux, and is not checked elsewhere.
    NODE_ARCHITECTURE: Option<Architecture> = "yarnflow.nodes.architecture";
    /// The oldest glibc on YARN's nodes, such as `2.17`. An executable that needs a newer one is
    /// refused. Unset, it is not checked.
    NODE_GLIBC: Option<GlibcVersion> = "yarnflow.nodes.glibc";
    /// The memory of the master's container.
    MASTER_MEMORY: MemorySize = "jobmanager.memory.process.size", default "256m";
    /// The memory of each worker's container. Unset in a single container, it is `768m`.
    WORKER_MEMORY: MemorySize = "taskmanager.memory.process.size", default "1024m";
    /// The slots of each worker. Unset on the local cluster, one worker has all of the job's slots.
    SLOTS_PER_WORKER: NonZeroU32 = "taskmanager.numberOfTaskSlots", default "1";
    /// Runs a job on YARN in one container, which holds the master and one worker with all of the
    /// job's slots. It has the memory of both, and the worker's cores.
    SINGLE_CONTAINER: bool = "yarnflow.single-container", default "false";
    /// The most slots that the job's workers may have together.
    MAX_SLOTS: Option<NonZeroU32> = "slotmanager.number-of-slots.max";

    /// The port or ports for the REST endpoint. 0 takes any free one.
    REST_PORT: PortRange = "rest.bind-port" | "rest.port", default "0";
    /// What a change over REST needs: the job's `secret`, or `none`, which lets Flink's client and
    /// anybody else who reaches the port see and stop the job. It never opens the logs.
    REST_AUTHENTICATION: Authentication = "rest.authentication", default "secret";
    /// The SHA-256, in hexadecimal, of a bearer token that opens `/metrics` on a cluster with Kerberos.
    METRICS_TOKEN: Option<Sha256Digest> = "metrics.prometheus.token-sha256";
    /// The port or ports for the master's gateways.
    MASTER_RPC_PORT: PortRange = "jobmanager.rpc.port" | "yarn.application-master.port", default "0";
    /// The port or ports for each worker's gateway.
    WORKER_RPC_PORT: PortRange = "taskmanager.rpc.port", default "0";
    /// The port or ports on which each worker receives records.
    WORKER_DATA_PORT: PortRange = "taskmanager.data.port", default "0";

    /// How long a gateway call may take.
    RPC_TIMEOUT: Duration = "pekko.ask.timeout" | "akka.ask.timeout", default "10s";
    /// How long the client waits for the job's plan, or for a reply from its REST endpoint.
    CLIENT_TIMEOUT: Duration = "client.timeout" | "akka.client.timeout", default "60s";
    /// How often the master and the workers exchange heartbeats, and metrics are collected.
    HEARTBEAT_INTERVAL: Duration = "heartbeat.interval", default "2s";
    /// How long a silent peer counts as alive.
    HEARTBEAT_TIMEOUT: Duration = "heartbeat.timeout", default "20s";
    /// How long the job waits for its slots.
    SLOT_REQUEST_TIMEOUT: Duration = "slot.request.timeout", default "5min";
    /// How long the job keeps a slot that it does not need.
    SLOT_IDLE_TIMEOUT: Duration = "slot.idle.timeout", default "50s";
    /// How long a worker reserves a slot that the job has not accepted.
    SLOT_OFFER_TIMEOUT: Duration = "taskmanager.slot.timeout", default "10s";
    /// How long a worker tries to register before it exits.
    WORKER_REGISTRATION_TIMEOUT: Duration = "taskmanager.registration.timeout", default "5min";
    /// How long the master waits for a launched worker to register before it replaces it.
    WORKER_START_TIMEOUT: Duration = "resourcemanager.taskmanager-registration.timeout", default "5min";
    /// How long a worker with no leased slot is kept.
    WORKER_IDLE_TIMEOUT: Duration = "resourcemanager.taskmanager-timeout" | "slotmanager.taskmanager-timeout", default "30s";
    /// How many times in a row a worker may fail to start before the job fails.
    WORKER_START_ATTEMPTS: NonZeroU32 = "yarnflow.start-worker.max-attempts", default "4";
    /// The pause before a worker that failed to start is requested again.
    WORKER_START_RETRY: Duration = "resourcemanager.start-worker.retry-interval", default "1s";
    /// How long a cancelled task may take to stop before its worker is ended.
    CANCELLATION_TIMEOUT: Duration = "task.cancellation.timeout", default "30s";

    /// The directory of Hadoop's site files, where no environment variable names one.
    HADOOP_CONF_DIR: Option<String> = "env.hadoop.conf.dir" | "fs.hdfs.hadoopconf";
    /// A second such directory.
    YARN_CONF_DIR: Option<String> = "env.yarn.conf.dir";
    /// The job's durable name among its user's jobs on YARN. A submission under the key of a job that
    /// runs attaches to that job.
    JOB_KEY: Option<JobKey> = "yarnflow.job-key";
    /// What a job does with the state of its key. `new` starts afresh, and is refused if the key has
    /// state. `resume` goes on from that state, and is refused without any. `resume-or-new` does
    /// whichever applies. `discard` starts afresh in any case.
    JOB_START: Start = "yarnflow.job-start", default "new";
    /// Names one request to run a job on YARN. A submission that repeats the request attaches to the
    /// job that it has started, also after that job's end.
    REQUEST_ID: Option<JobKey> = "yarnflow.job-request-id";
    /// How long a deployment may take before it is undone. Unset, it waits as long as YARN does.
    DEPLOYMENT_TIMEOUT: Option<Duration> = "yarnflow.deployment.timeout";
    /// How old a file must be for `gc` to remove it, unless YARN reports its application ended. It
    /// must exceed the longest upload.
    GC_MIN_AGE: Duration = "yarnflow.gc.min-age", default "1h";
    /// How long the last checkpoint of a job that has ended stays in the default directory. The files
    /// of a failed job, and the record of a request id, stay as long.
    GC_CHECKPOINT_AGE: Duration = "yarnflow.gc.checkpoint-age", default "7d";
    /// The application's name. Unset, it is the job's.
    YARN_NAME: Option<String> = "yarn.application.name";
    /// The application's type.
    YARN_TYPE: String = "yarn.application.type", default "Yarnflow";
    /// The queue to submit to. Unset, YARN chooses.
    YARN_QUEUE: Option<String> = "yarn.application.queue";
    /// The application's priority. A negative one leaves it to the queue.
    YARN_PRIORITY: i32 = "yarn.application.priority", default "-1";
    /// The application's tags, separated by commas.
    YARN_TAGS: Option<String> = "yarn.tags";
    /// The node label of the application's containers.
    YARN_NODE_LABEL: Option<String> = "yarn.application.node-label";
    /// The node label of the workers, where it differs from the application's.
    YARN_WORKER_NODE_LABEL: Option<String> = "yarn.taskmanager.node-label";
    /// Who may view the application: `user1,user2 group1,group2`, or `*`.
    YARN_VIEW_ACLS: Option<String> = "yarn.view.acls";
    /// Who may kill the application, in the same form.
    YARN_MODIFY_ACLS: Option<String> = "yarn.modify.acls";
    /// The virtual cores of the master's container.
    YARN_MASTER_VCORES: NonZeroU32 = "yarn.appmaster.vcores", default "1";
    /// The virtual cores of each worker's container. Below 1, it is the number of slots.
    YARN_WORKER_VCORES: i32 = "yarn.containers.vcores", default "-1";
    /// How many failures of the master end the job. Unset, it is 10 with periodic checkpoints and 1
    /// without. YARN allows no more than its `yarn.resourcemanager.am.max-attempts`.
    YARN_ATTEMPTS: Option<NonZeroU32> = "yarn.application-attempts";
    /// Failures of the master older than this many milliseconds do not count. With -1, all do.
    YARN_ATTEMPTS_VALIDITY: i32 = "yarn.application-attempt-failures-validity-interval", default "600000";
    /// The seconds between the master's heartbeats to YARN.
    YARN_HEARTBEAT_SECONDS: NonZeroU32 = "yarn.heartbeat.interval" | "yarn.heartbeat-delay", default "1";
    /// The time between those heartbeats while containers are requested.
    YARN_FAST_HEARTBEAT: Duration = "yarn.heartbeat.container-request-interval", default "50ms";
    /// The directory that holds `.yarnflow`. Unset, it is the user's home on `fs.defaultFS`.
    YARN_STAGING_DIRECTORY: Option<String> = "yarn.staging-directory";
    /// The replication of uploaded files. Below 1, it is 10 for a job with periodic checkpoints, and else the file system's default.
    YARN_FILE_REPLICATION: i32 = "yarn.file-replication", default "-1";
    /// Files and directories to place in each container's working directory, separated by `;`.
    YARN_SHIP_FILES: Vec<String> = "yarn.ship-files" | "yarn.ship-directories";
    /// Archives that YARN unpacks there, each into a directory of the archive's name.
    YARN_SHIP_ARCHIVES: Vec<String> = "yarn.ship-archives";
    /// World-readable directories on HDFS whose files are placed there without an upload.
    YARN_PROVIDED_LIB_DIRS: Vec<String> = "yarn.provided.lib.dirs";
    /// The command of each container. `%java%` is the executable, `%args%` and `%redirects%` are
    /// Yarnflow's, and the JVM's placeholders are empty.
    YARN_COMMAND_TEMPLATE: String = "yarn.container-start-command-template", default "%java% %jvmmem% %jvmopts% %logging% %class% %args% %redirects%";

    /// Holds the job's directory, through which one master takes over from another. Unset, it is
    /// the checkpoint directory, or else the staging directory.
    HA_STORAGE_DIRECTORY: Option<String> = "high-availability.storageDir";
    /// With `zookeeper`, a master on YARN is also elected there. Failover works with `NONE` too.
    HA_TYPE: HighAvailability = "high-availability.type" | "high-availability" | "recovery.mode", default "NONE";
    /// The name of the job's node in ZooKeeper. Unset, it is the application's id.
    HA_CLUSTER_ID: Option<String> = "high-availability.cluster-id" | "high-availability.zookeeper.path.namespace";
    /// ZooKeeper's servers: `host:port`, separated by commas.
    ZOOKEEPER_QUORUM: Option<String> = "high-availability.zookeeper.quorum" | "recovery.zookeeper.quorum";
    /// The node under which each job has its own.
    ZOOKEEPER_ROOT: String = "high-availability.zookeeper.path.root" | "recovery.zookeeper.path.root", default "/yarnflow";
    /// How long ZooKeeper keeps the node of a silent master. A master waits twice this to be elected.
    ZOOKEEPER_SESSION_TIMEOUT: Duration = "high-availability.zookeeper.client.session-timeout", default "60s";
    /// Who may change the job's nodes: their `creator`, or anyone (`open`). Unset, it is `creator`
    /// where the master logs in to ZooKeeper.
    ZOOKEEPER_ACL: Option<ZooKeeperAcl> = "high-availability.zookeeper.client.acl";
    /// Whether a master on a cluster with Kerberos uses ZooKeeper without logging in.
    ZOOKEEPER_SASL_DISABLED: bool = "zookeeper.sasl.disable", default "false";
    /// The first part of the principals of ZooKeeper's servers.
    ZOOKEEPER_SERVICE: String = "zookeeper.sasl.service-name", default "zookeeper";

    /// The keytab to log in with. The master gets it too, to fetch fresh tokens.
    KERBEROS_KEYTAB: Option<String> = "security.kerberos.login.keytab" | "security.keytab";
    /// The principal of that keytab. `_HOST` stands for the name of the client's machine.
    KERBEROS_PRINCIPAL: Option<String> = "security.kerberos.login.principal" | "security.principal";
    /// Whether the ticket cache is used where there is no keytab and no token file.
    KERBEROS_USE_TICKET_CACHE: bool = "security.kerberos.login.use-ticket-cache", default "true";
    /// Further HDFS clusters that the job uses, as `hdfs://NAME`, separated by `;`.
    KERBEROS_FILE_SYSTEMS: Vec<String> = "security.kerberos.access.hadoopFileSystems" | "yarn.security.kerberos.additionalFileSystems";
    /// A `krb5.conf` for the containers. The client itself goes by `KRB5_CONFIG`.
    KRB5_CONF: Option<String> = "security.kerberos.krb5-conf.path";
    /// Whether the keytab is uploaded for the master. That of a proxy never is.
    YARN_SHIP_KEYTAB: bool = "yarn.security.kerberos.ship-local-keytab", default "true";
    /// Where every node has the keytab, if it is not uploaded.
    YARN_NODE_KEYTAB: Option<String> = "yarn.security.kerberos.localized-keytab-path";
    /// Whether records between workers use TLS, as the gateways always do.
    /// Unset, they do on YARN where `hadoop.rpc.protection` is `privacy`.
    TLS: Option<bool> = "security.ssl.internal.enabled";

    /// State is always in memory. `rocksdb` is accepted with a warning that says so.
    STATE_BACKEND: StateBackend = "state.backend.type" | "state.backend", default "hashmap";
    /// The time between checkpoints, or 0 for only the final one. Unset, it is 10 s for a job that
    /// never ends, and 0 for a bounded one.
    CHECKPOINT_INTERVAL: Option<Duration> = "execution.checkpointing.interval";
    /// The least time from the end of one checkpoint to the start of the next.
    CHECKPOINT_MIN_PAUSE: Duration = "execution.checkpointing.min-pause", default "0ms";
    /// How long a checkpoint may take.
    CHECKPOINT_TIMEOUT: Duration = "execution.checkpointing.timeout", default "10min";
    /// How many checkpoints in a row may fail before the job does.
    CHECKPOINT_TOLERATED_FAILURES: u32 = "execution.checkpointing.tolerable-failed-checkpoints", default "0";
    /// Where checkpoints go, under `<job id>/chk-<n>`. Unset, it is `.yarnflow/checkpoints-<user>`
    /// on YARN, and a directory under `TMPDIR` for a local job.
    CHECKPOINT_DIRECTORY: Option<String> = "execution.checkpointing.dir" | "state.checkpoints.dir" | "state.backend.fs.checkpointdir";
    /// How many completed checkpoints are kept.
    CHECKPOINTS_RETAINED: NonZeroU32 = "execution.checkpointing.num-retained" | "state.checkpoints.num-retained", default "1";
    /// Whether checkpoints outlive a job that did not finish: `RETAIN_ON_CANCELLATION`,
    /// `DELETE_ON_CANCELLATION` (kept only after a failure) or `NO_EXTERNALIZED_CHECKPOINTS`.
    CHECKPOINT_RETENTION: Retention = "execution.checkpointing.externalized-checkpoint-retention", default "RETAIN_ON_CANCELLATION";
    /// Where savepoints go when a command names no directory.
    SAVEPOINT_DIRECTORY: Option<String> = "execution.checkpointing.savepoint-dir" | "state.savepoints.dir";
    /// The savepoint or retained checkpoint to start from.
    RESTORE_PATH: Option<String> = "execution.state-recovery.path" | "execution.savepoint.path";
    /// Whether state that no operator of the job claims may be dropped on a restore.
    ALLOW_UNCLAIMED_STATE: bool = "execution.state-recovery.ignore-unclaimed-state" | "execution.savepoint.ignore-unclaimed-state", default "false";
    /// Whether a restored job goes on when Kafka refuses a transaction of its checkpoint, whose
    /// records may then be lost. It holds for the job's later restarts too, but not past an upgrade.
    ACCEPT_LOST_TRANSACTIONS: bool = "yarnflow.kafka.accept-lost-transactions", default "false";

    /// `none`, `fixed-delay`, `failure-rate` or `exponential-delay`. Unset, it is
    /// `exponential-delay` with periodic checkpoints. Without them, the job restarts only when YARN
    /// takes a worker back.
    RESTART_STRATEGY: Option<RestartStrategy> = "restart-strategy.type" | "restart-strategy";
    /// Whether the job may restart before it has completed a checkpoint. `yarnflow upgrade` turns
    /// this off, so that a bad build fails at once.
    RESTART_BEFORE_CHECKPOINT: bool = "yarnflow.restart.before-first-checkpoint", default "true";
    /// How many times the job restarts.
    FIXED_DELAY_ATTEMPTS: u32 = "restart-strategy.fixed-delay.attempts", default "1";
    /// The pause before each restart.
    FIXED_DELAY: Duration = "restart-strategy.fixed-delay.delay", default "1s";
    /// How many failures the interval may hold.
    FAILURE_RATE_MAX: u32 = "restart-strategy.failure-rate.max-failures-per-interval", default "1";
    /// The interval over which failures are counted.
    FAILURE_RATE_INTERVAL: Duration = "restart-strategy.failure-rate.failure-rate-interval", default "1min";
    /// The pause before each restart.
    FAILURE_RATE_DELAY: Duration = "restart-strategy.failure-rate.delay", default "1s";
    /// The first pause.
    BACKOFF_INITIAL: Duration = "restart-strategy.exponential-delay.initial-backoff", default "1s";
    /// The longest pause.
    BACKOFF_MAX: Duration = "restart-strategy.exponential-delay.max-backoff", default "1min";
    /// The factor by which the pause grows.
    BACKOFF_MULTIPLIER: f64 = "restart-strategy.exponential-delay.backoff-multiplier", default "1.5";
    /// The share by which a pause varies at random.
    BACKOFF_JITTER: f64 = "restart-strategy.exponential-delay.jitter-factor", default "0.1";
    /// How long the job must run for the pause to return to the first.
    BACKOFF_RESET: Duration = "restart-strategy.exponential-delay.reset-backoff-threshold", default "1h";
    /// How many restarts may follow each other without such a reset. Unset, any number.
    BACKOFF_ATTEMPTS: Option<u32> = "restart-strategy.exponential-delay.attempts-before-reset-backoff";
}
