//! Hadoop's own classes, as the judge of what a setting means.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use crate::{Error, Options, cache, hadoop, java};

const HIVE_VERSION: &str = "3.1.3";

/// A command that compiles and runs one Java source file against the testbed's Hadoop jars. It
/// needs no cluster.
pub fn java_with_hadoop(source: &Path, properties: &[impl AsRef<OsStr>]) -> Result<Command, Error> {
    let jars = hadoop::jars(&Options::default().hadoop_version)?;
    let mut command = Command::new(java::home()?.join("bin/java"));
    command.args(java::FLAGS).args(properties).arg("-cp").arg(jars.join("*")).arg(source);
    Ok(command)
}

/// The same, with Hive's classes too.
pub fn java_with_hive(source: &Path) -> Result<Command, Error> {
    let hadoop = hadoop::jars(&Options::default().hadoop_version)?;
    let hive = cache::jars("hive", HIVE_VERSION, include_str!("../resources/hive-pom.xml"))?;
    let class_path = [hadoop, hive].map(|jars| jars.join("*").into_os_string()).join(":".as_ref());
    let mut command = Command::new(java::home()?.join("bin/java"));
    // Hive reaches into `URI` to share its strings.
    command.args(java::FLAGS).arg("--add-opens=java.base/java.net=ALL-UNNAMED");
    command.arg("-cp").arg(class_path).arg(source);
    Ok(command)
}
