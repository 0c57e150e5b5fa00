//! Installs the tools that are missing where it may, and otherwise names them.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::child::Run;

/// The long-term releases that the testbed runs on, in order of preference. Debian 13 lacks 17.
const JAVA_RELEASES: [u32; 2] = [17, 21];
const KERBEROS_PACKAGES: [&str; 3] = ["krb5-kdc", "krb5-admin-server", "krb5-user"];

/// rustfmt and clippy.
pub(crate) fn for_lints() -> Result<()> {
    for (subcommand, component) in [("fmt", "rustfmt"), ("clippy", "clippy")] {
        if !works("cargo", &[subcommand, "--version"]) {
            let installed = Command::new("rustup").args(["component", "add", component]).run();
            installed
                .with_context(|| format!("{component} is missing: install it and try again"))?;
        }
    }
    Ok(())
}

/// Java and Maven, and MIT Kerberos if it is wanted.
pub(crate) fn for_testbed(kerberos: bool) -> Result<()> {
    let missing = missing_tools(kerberos);
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.iter().map(|tool| tool.name()).collect::<Vec<_>>().join(" and ");
    install(&missing).with_context(|| format!("the testbed needs {names} on PATH"))?;
    ensure!(
        missing_tools(kerberos).is_empty(),
        "installed {names}, but another comes first on PATH"
    );
    Ok(())
}

/// What makes hosts, cuts their links and captures their packets.
pub(crate) fn for_hosts() -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "only root can make network namespaces");
    install_absent([
        ("curl", works("curl", &["--version"])),
        ("iproute2", works("ip", &["-Version"])),
        ("nftables", works("nft", &["--version"])),
        ("tcpdump", works("tcpdump", &["--version"])),
    ])?;
    Ok(yarnflow_testbed::can_make_hosts()?)
}

/// Chromium, for the job's page, and Flink, for its client. pyarrow and DuckDB come by the same pip.
pub(crate) fn for_monitoring() -> Result<()> {
    install_absent([
        ("chromium", works("chromium", &["--version"])),
        ("python3-pip", works("python3", &["-m", "pip", "--version"])),
    ])?;
    yarnflow_testbed::Flink::fetch()?;
    yarnflow_testbed::Pyarrow::fetch()?.with_duckdb()?;
    Ok(())
}

/// What builds librdkafka with TLS and GSSAPI, and the module with which it speaks GSSAPI.
pub(crate) fn for_kafka() -> Result<()> {
    let has_library = |name| works("pkg-config", &["--exists", name]);
    install_absent([
        ("make", works("make", &["--version"])),
        ("g++", works("c++", &["--version"])),
        ("pkg-config", works("pkg-config", &["--version"])),
        ("libssl-dev", has_library("openssl")),
        ("libsasl2-dev", has_library("libsasl2")),
    ])?;
    let libraries = Command::new("pkg-config").args(["--variable=libdir", "libsasl2"]).capture()?;
    let module = Path::new(libraries.stdout.trim()).join("sasl2/libgssapiv2.so");
    install_absent([("libsasl2-modules-gssapi-mit", module.exists())])
}

/// Takes the name of each package, and whether what it holds is present.
fn install_absent<'a>(packages: impl IntoIterator<Item = (&'a str, bool)>) -> Result<()> {
    for (package, _) in packages.into_iter().filter(|(_, present)| !present) {
        let install = ["install", "--yes", "--no-install-recommends", package];
        let installed = apt_get().arg("update").run().and_then(|()| apt_get().args(install).run());
        installed.with_context(|| format!("the tests need what Debian packages as `{package}`"))?;
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum Tool {
    Java,
    Maven,
    Kerberos,
}

impl Tool {
    fn name(self) -> &'static str {
        match self {
            Self::Java => "Java 17 or 21",
            Self::Maven => "Maven",
            Self::Kerberos => "MIT Kerberos with its KDC",
        }
    }

    fn is_present(self) -> bool {
        match self {
            Self::Java => {
                let banner = Command::new("java").arg("--version").capture().ok();
                let release = banner.and_then(|banner| java_release(&banner.stdout));
                release.is_some_and(|release| JAVA_RELEASES.contains(&release))
            }
            Self::Maven => works("mvn", &["--version"]),
            Self::Kerberos => yarnflow_testbed::has_kerberos(),
        }
    }

    fn packages(self) -> Result<Vec<String>> {
        match self {
            Self::Java => JAVA_RELEASES
                .map(|release| format!("openjdk-{release}-jre-headless"))
                .into_iter()
                .find(|package| works("apt-get", &["install", "--simulate", package]))
                .map(|package| vec![package])
                .context("apt offers neither release of Java"),
            Self::Maven => Ok(vec!["maven".into()]),
            Self::Kerberos => Ok(KERBEROS_PACKAGES.map(String::from).into()),
        }
    }
}

fn missing_tools(kerberos: bool) -> Vec<Tool> {
    let wanted = [Tool::Java, Tool::Maven].into_iter().chain(kerberos.then_some(Tool::Kerberos));
    wanted.filter(|tool| !tool.is_present()).collect()
}

fn install(tools: &[Tool]) -> Result<()> {
    let advice = format!(
        "on Debian or Ubuntu, `sudo apt-get install openjdk-17-jre-headless maven {}`",
        KERBEROS_PACKAGES.join(" ")
    );
    ensure!(
        apt_get().arg("--version").capture().is_ok(),
        "installing needs apt-get, as root or by sudo without a password ({advice})"
    );
    apt_get().arg("update").run()?;
    let packages = tools.iter().map(|tool| tool.packages()).collect::<Result<Vec<_>>>()?;
    apt_get().args(["install", "--yes", "--no-install-recommends"]).args(packages.concat()).run()
}

fn apt_get() -> Command {
    let is_root = rustix::process::geteuid().is_root();
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    if !is_root {
        command.args(["--non-interactive", "env"]);
    }
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get"]);
    command
}

fn works(program: &str, arguments: &[&str]) -> bool {
    Command::new(program).args(arguments).capture().is_ok()
}

fn java_release(banner: &str) -> Option<u32> {
    banner.split_whitespace().nth(1)?.split(['.', '-']).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_release_of_java_is_read_from_its_banner() {
        assert_eq!(java_release("openjdk 17.0.15 2025-04-15\nOpenJDK Runtime"), Some(17));
        assert_eq!(java_release("java 21 2023-09-19 LTS"), Some(21));
        assert_eq!(java_release("Unrecognized option: --version"), None);
    }
}
