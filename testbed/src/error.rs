//! Why a testbed could not be started or stopped.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Why a testbed could not be started or stopped.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error("cannot use {path}")]
    File { path: PathBuf, source: io::Error },
    #[error("{0} is not empty: a testbed needs a new folder")]
    NotEmpty(PathBuf),
    #[error("{0} cannot hold a testbed: Hadoop needs a path of ASCII letters, digits and `/._-`")]
    UnusablePath(PathBuf),
    #[error("{0} holds no testbed")]
    NotATestbed(PathBuf),
    #[error("there is no home directory to keep downloads in: set TESTBED_CACHE")]
    NoCache,
    #[error("cannot tell the current user's name")]
    NoUser(#[source] io::Error),
    #[error("cannot run `{name}`: the testbed needs Java 17 and Maven on PATH")]
    Program { name: &'static str, source: io::Error },
    #[error("`{name}` failed: a Kerberized testbed needs MIT's KDC and its tools")]
    Kerberos { name: &'static str, source: io::Error },
    #[error("cannot make the broker's certificates")]
    Certificates(#[from] rcgen::Error),
    #[error("Maven could not fetch {0}: see its output above")]
    Fetch(String),
    #[error("cannot fetch {name}, which needs Python 3 with pip")]
    Pip { name: &'static str, source: io::Error },
    #[error("cannot fetch Flink: install pip, or unpack its release as {home}")]
    Flink { home: PathBuf, source: io::Error },
    #[error("a testbed has {least} to {most} {kind}, not {asked}")]
    NodeCount { kind: &'static str, asked: u8, least: u8, most: u8 },
    #[error("{first} cannot be the first of {count} ports")]
    PortRange { first: u16, count: u16 },
    #[error("cannot listen on {address}: stop what uses it, or choose another first port")]
    PortTaken { address: SocketAddr, source: io::Error },
    #[error("no block of ports is free")]
    NoFreePorts,
    #[error("there is no daemon `{name}`; the daemons are {}", known.join(", "))]
    UnknownDaemon { name: String, known: Vec<String> },
    #[error("there is no host `{name}`; the hosts are [{}]", known.join(", "))]
    UnknownHost { name: String, known: Vec<String> },
    #[error("`{command}` failed: hosts need root, iproute2, nftables and network namespaces")]
    Hosts { command: String, source: io::Error },
    #[error("the hosts cannot reach {0}: choose a folder outside /tmp that any user may enter")]
    HiddenFromHosts(PathBuf),
    #[error("{name} failed: see {log}")]
    Failed { name: String, log: PathBuf },
    #[error("gave up waiting for {what}: see {logs}")]
    TimedOut { what: String, logs: PathBuf },
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::File { path: path.to_owned(), source })
    }
}
