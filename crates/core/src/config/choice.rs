//! The values that are one of a few words.

use super::Value;

/// Defines an enum whose variants are spelt, in any letter case, as one of the given words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident {
        $($(#[$variant_doc:meta])* $variant:ident = $word:literal $(| $alias:literal)*,)*
    }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl Value for $name {
            fn parse(text: &str) -> Result<Self, String> {
                $(if [$word $(, $alias)*].iter().any(|word| word.eq_ignore_ascii_case(text.trim())) {
                    return Ok(Self::$variant);
                })*
                Err(format!("expected one of {}", [$($word),*].join(", ")))
            }
        }
    };
}

choice! {
    /// What the REST endpoint asks of a request that changes something.
    Authentication {
        /// The job's secret.
        Secret = "secret",
        /// Nothing.
        None = "none",
    }
}

choice! {
    /// Who may change a job's nodes in ZooKeeper.
    ZooKeeperAcl {
        /// The principal that made them.
        Creator = "creator",
        /// Anyone.
        Open = "open",
    }
}

choice! {
    /// What a job does with the state of its key.
    Start {
        /// It starts afresh, unless there is state.
        New = "new",
        /// It goes on from the state, which must exist.
        Resume = "resume",
        /// It goes on from the state, or starts afresh if there is none.
        ResumeOrNew = "resume-or-new",
        /// It starts afresh.
        Discard = "discard",
    }
}

choice! {
    /// Where a job runs.
    Target {
        /// In processes on this machine.
        Local = "local",
        /// In a YARN application of its own.
        YarnPerJob = "yarn-per-job" | "yarn-application",
    }
}

choice! {
    /// A kind of processor.
    Architecture {
        /// 64-bit x86.
        X86_64 = "x86_64" | "amd64",
        /// 64-bit Arm.
        Aarch64 = "aarch64" | "arm64",
        /// 64-bit POWER.
        Powerpc64 = "powerpc64" | "ppc64le",
        /// 64-bit RISC-V.
        Riscv64 = "riscv64",
        /// IBM Z.
        S390x = "s390x",
    }
}

choice! {
    /// How much a process logs.
    LogLevel {
        /// Only what ends a task or process.
        Error = "error",
        /// Also what may need attention.
        Warn = "warn",
        /// Also the job's progress.
        Info = "info",
        /// Also the coordinators' decisions.
        Debug = "debug",
        /// Everything.
        Trace = "trace",
    }
}

choice! {
    /// Where a job expects its state to be kept.
    StateBackend {
        /// In memory.
        Memory = "hashmap" | "filesystem" | "jobmanager",
        /// On the workers' disks.
        Disk = "rocksdb" | "forst"
            | "org.apache.flink.contrib.streaming.state.EmbeddedRocksDBStateBackendFactory"
            | "org.apache.flink.contrib.streaming.state.RocksDBStateBackendFactory",
    }
}

choice! {
    /// When a failed job is started again.
    RestartStrategy {
        /// Never.
        None = "none" | "off" | "disable",
        /// A set number of times.
        FixedDelay = "fixed-delay" | "fixeddelay",
        /// As long as failures are rare enough.
        FailureRate = "failure-rate" | "failurerate",
        /// After a pause that grows with each failure.
        ExponentialDelay = "exponential-delay" | "exponentialdelay",
    }
}

choice! {
    /// What elects a job's master, besides the fence in storage.
    HighAvailability {
        /// Nothing.
        None = "NONE",
        /// A ZooKeeper ensemble.
        ZooKeeper = "zookeeper",
    }
}

choice! {
    /// Which checkpoints outlive a job that did not finish.
    Retention {
        /// None.
        Never = "NO_EXTERNALIZED_CHECKPOINTS",
        /// Those of a failed job.
        OnFailure = "DELETE_ON_CANCELLATION",
        /// Those of a failed or cancelled job.
        OnFailureOrCancellation = "RETAIN_ON_CANCELLATION",
    }
}
