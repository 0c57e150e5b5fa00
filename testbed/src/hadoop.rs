//! Installs and launches HDFS and YARN.

use std::path::{Path, PathBuf};
use std::{env, io};

use crate::layout::Layout;
use crate::ports::{Port, Ports, node_host};
use crate::sites::Sites;
use crate::{Error, Options, Pair, Testbed, cache, ha, kerberos};

pub(crate) const NAME_NODE_WEB: &str = "NN_WEB";
pub(crate) const RESOURCE_MANAGER_WEB: &str = "RM_WEB";
pub(crate) const DEFAULT_FILE_SYSTEM: &str = "HDFS_URL";

const NODE_MANAGER: &str = "org.apache.hadoop.yarn.server.nodemanager.NodeManager";
const DAEMONS: [(&str, &str); 3] = [
    ("namenode", "org.apache.hadoop.hdfs.server.namenode.NameNode"),
    ("datanode", "org.apache.hadoop.hdfs.server.datanode.DataNode"),
    ("rm", "org.apache.hadoop.yarn.server.resourcemanager.ResourceManager"),
];
const TOOLS: [(&str, &[&str]); 6] = [
    ("dfs", &["org.apache.hadoop.fs.FsShell"]),
    ("dfsadmin", &["org.apache.hadoop.hdfs.tools.DFSAdmin"]),
    ("haadmin", &["org.apache.hadoop.hdfs.tools.DFSHAAdmin"]),
    ("yarn-app", &["org.apache.hadoop.yarn.client.cli.ApplicationCLI", "application"]),
    ("yarn-logs", &["org.apache.hadoop.yarn.client.cli.LogsCLI"]),
    ("rmadmin", &["org.apache.hadoop.yarn.client.cli.RMAdminCLI"]),
];
/// Small and quick to start, since several JVMs share the machine with the tests.
pub(crate) const JVM_FLAGS: [&str; 6] = [
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
    "-XX:TieredStopAtLevel=1",
    "-XX:+UseSerialGC",
    // A daemon is known by its working directory, which a JVM briefly leaves to set up that data.
    "-XX:-UsePerfData",
    "-Xmx512m",
    "-Djava.net.preferIPv4Stack=true",
];

pub(crate) fn jars(version: &str) -> Result<PathBuf, Error> {
    cache::jars("hadoop", version, include_str!("../resources/hadoop-pom.xml"))
}

pub(crate) fn node_name(node: u8) -> String {
    format!("nm{node}")
}

/// Writes the configuration and the scripts.
pub(crate) fn install(
    layout: &mut Layout,
    options: &Options,
    jars: &Path,
    ports: Ports,
) -> Result<(), Error> {
    let class_path = format!("{}/*", jars.display());
    let mut sites = Sites::plain(layout.root(), &class_path, ports);
    if options.kerberos {
        kerberos::secure(&mut sites, layout.root());
    }
    if options.ha {
        ha::configure(&mut sites, layout.root(), ports);
    }
    for (key, value) in &options.settings {
        sites.set(key, value);
    }
    write_configuration(layout, &sites)?;

    let java_home = java_home()?;
    write_scripts(layout, &java_home, &class_path, options)?;
    layout.export("JAVA_HOME", java_home.display());
    layout.export("HADOOP_CLASSPATH", class_path);
    layout.export("HADOOP_CONF_DIR", format!("{}/conf", layout.root()));
    for (variable, scheme, port) in [
        (DEFAULT_FILE_SYSTEM, "hdfs", Port::NameNode),
        (NAME_NODE_WEB, "http", Port::NameNodeWeb),
        (RESOURCE_MANAGER_WEB, "http", Port::ResourceManagerWeb),
    ] {
        layout.export(variable, format!("{scheme}://{}", ports.address(port)));
    }
    if options.ha {
        ha::export(layout, ports);
    }
    Ok(())
}

/// Starts the daemons of a new cluster, and waits until it serves.
pub(crate) fn launch(bed: &Testbed) -> Result<(), Error> {
    bed.start_daemon("rm")?;
    bed.run_daemon_once("namenode", &["-format", "-nonInteractive"])?;
    if bed.is_ha() {
        ha::launch(bed)?;
    }
    for daemon in bed.daemons() {
        bed.start_daemon(&daemon)?;
    }
    let (hdfs, yarn, nodes) = (bed.hdfs(), bed.yarn(), bed.node_hosts().len());
    bed.wait_until_up("HDFS", || hdfs.has_data_node() && hdfs.create_homes().is_ok())?;
    bed.wait_until_up("YARN", || yarn.active_nodes() == Some(nodes as u64))
}

fn write_configuration(layout: &Layout, sites: &Sites) -> Result<(), Error> {
    for (file, text) in sites.files() {
        layout.write(&format!("conf/{file}"), &text)?;
    }
    layout.write("conf/log4j.properties", include_str!("../resources/log4j.properties"))?;
    // Java resolves names from this file alone, so no daemon depends on the machine's DNS.
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    layout.write("conf/hosts", &format!("127.0.0.1 localhost {host}\n"))?;
    // HDFS's jar lacks its web pages, but the daemons want their folders on the class path.
    for app in ["hdfs", "datanode", "static"] {
        layout.create_dir(&format!("conf/webapps/{app}"))?;
    }
    Ok(())
}

fn write_scripts(
    layout: &Layout,
    home: &Path,
    class_path: &str,
    options: &Options,
) -> Result<(), Error> {
    let root = layout.root();
    let java = |log_level: &str, rest: &[&str]| {
        let mut words = vec![format!("{}/bin/java", home.display())];
        words.extend(JVM_FLAGS.map(String::from));
        words.extend([
            format!("-Dlevel={log_level}"),
            format!("-Djdk.net.hosts.file={root}/conf/hosts"),
            format!("-Djava.security.krb5.conf={root}/conf/krb5.conf"),
            format!("-Dhadoop.home.dir={root}"),
            format!("-Dhadoop.log.dir={root}/log"),
            "-cp".to_owned(),
            format!("{root}/conf:{class_path}"),
        ]);
        words.extend(rest.iter().map(ToString::to_string));
        words
    };
    let seconds = Pair::ALL.into_iter().filter(|_| options.ha).filter_map(|pair| {
        let [first, second] = pair.daemons();
        DAEMONS.iter().find(|(name, _)| *name == first).map(|&(_, main)| (second, main))
    });
    for (name, main) in DAEMONS.into_iter().chain(seconds) {
        let command = java("INFO", &[&format!("-Ddaemon={name}"), main]);
        layout.script(&format!("daemons/{name}"), &command)?;
    }
    for node in 1..=options.nodes {
        let (name, host) = (node_name(node), format!("-Dnode.host={}", node_host(node)));
        let command = java("INFO", &[&format!("-Ddaemon={name}"), &host, NODE_MANAGER]);
        layout.script(&format!("daemons/{name}"), &command)?;
    }
    for (name, main) in TOOLS {
        layout.script(&format!("bin/{name}"), &java("ERROR", main))?;
    }
    Ok(())
}

/// The installation that `java` on `PATH` belongs to.
pub(crate) fn java_home() -> Result<PathBuf, Error> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .find_map(|directory| directory.join("java").canonicalize().ok())
        .and_then(|java| Some(java.parent()?.parent()?.to_owned()))
        .ok_or(Error::Program { name: "java", source: io::ErrorKind::NotFound.into() })
}
