//! The files that a master or a worker starts from.

use std::io::Read;
use std::path::Path;

use yarnflow_core::config::keys;
use yarnflow_core::launch::{CERTIFICATE_FILE, CONFIG_FILE, JOB_GRAPH_FILE, SECRET_FILE};
use yarnflow_core::{Certificate, Config, JobGraph, Secret};

use crate::error::During;
use crate::{Error, FormatError, Record, StoragePath, local};

/// The limit for the configuration and the secret.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// What every process of a job is given.
#[derive(Debug, Clone)]
pub struct LaunchFiles {
    /// The effective configuration.
    pub config: Config,
    /// The job's secret.
    pub secret: Secret,
    /// The job's certificate, if its configuration asks for TLS.
    pub certificate: Option<Certificate>,
    /// The job's plan.
    pub graph: JobGraph,
}

impl LaunchFiles {
    /// Reads the files from a local directory. This blocks, and needs no runtime.
    pub fn load(directory: &Path) -> Result<Self, Error> {
        let config = |bytes: &[u8]| {
            serde_json::from_slice(bytes).map_err(|error| FormatError::Invalid(error.to_string()))
        };
        let secret = |bytes: &[u8]| {
            Secret::parse(bytes).ok_or(FormatError::WrongMagic { expected: "a job's secret" })
        };
        let pem = |bytes: &[u8]| Ok(Certificate::from_pem(String::from_utf8_lossy(bytes).into()));
        let config: Config = load(&directory.join(CONFIG_FILE), MAX_TEXT_BYTES, config)?;
        let certificate = (config.get(&keys::TLS) == Some(true))
            .then(|| load(&directory.join(CERTIFICATE_FILE), MAX_TEXT_BYTES, pem));
        Ok(Self {
            config,
            certificate: certificate.transpose()?,
            secret: load(&directory.join(SECRET_FILE), MAX_TEXT_BYTES, secret)?,
            graph: load(&directory.join(JOB_GRAPH_FILE), JobGraph::MAX_BYTES, JobGraph::decode)?,
        })
    }
}

fn load<T>(
    file: &Path,
    limit: u64,
    decode: impl FnOnce(&[u8]) -> Result<T, FormatError>,
) -> Result<T, Error> {
    let path = StoragePath::naming(file);
    let mut reader = local::open(file, 0..u64::MAX).during("read", &path)?;
    if reader.limit() > limit {
        return Err(FormatError::TooLarge { length: reader.limit(), limit }).during("read", &path);
    }
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).during("read", &path)?;
    decode(&bytes).during("read", &path)
}
