//! What someone sees who records every packet of a job's node.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Child;

use memchr::memmem;
use rustix::process::{Pid, kill_process};
use yarnflow_testbed::{Signal, Testbed, binary, wait_for};
use yarnflow_tests::{Launch, hdfs_lines};

use crate::kerberos::secrets::{self, Secrets, shows};
use crate::kerberos::support::{Credentials, ledger, process, scratch};

/// The one node has the DataNode and all containers, so every way that a secret takes ends there.
const NODE: &str = "node1";
const SMALL: &str = "256m";

/// A tcpdump on all interfaces of the node. Its host has no traffic but the test's.
struct Capture {
    tcpdump: Child,
    packets: PathBuf,
    log: PathBuf,
}

impl Capture {
    fn start(bed: &Testbed) -> Self {
        let (packets, log) = (scratch(bed, "packets"), scratch(bed, "tcpdump"));
        let mut tcpdump = bed.host(NODE).unwrap().command("tcpdump");
        tcpdump.args(["-i", "any", "-Z", "root", "-B", "65536", "-U", "-w"]).arg(&packets);
        let tcpdump = tcpdump.stderr(File::create(&log).unwrap()).spawn().unwrap();
        let capture = Self { tcpdump, packets, log };
        wait_for("tcpdump to listen", || capture.log().contains("listening on").then_some(()));
        capture
    }

    /// All that was sent up to now.
    fn finish(mut self, bed: &Testbed) -> Vec<u8> {
        // The kernel hands packets over in blocks, so the last ones take a moment.
        let (node, mark) = (bed.host(NODE).unwrap(), b"the end of the capture");
        let socket = node.enter(|| std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
        socket.send_to(mark, socket.local_addr().unwrap()).unwrap();
        let packets = wait_for("the last packet", || {
            Some(fs::read(&self.packets).unwrap()).filter(|it| memmem::find(it, mark).is_some())
        });
        kill_process(Pid::from_child(&self.tcpdump), Signal::INT).unwrap();
        self.tcpdump.wait().unwrap();
        assert!(self.log().contains("\n0 packets dropped by kernel"), "{}", self.log());
        packets
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        let _ = self.tcpdump.kill();
        let _ = self.tcpdump.wait();
    }
}

/// Hadoop encrypts nothing here, and neither does the job encrypt its records.
pub(crate) fn no_secret_of_a_job_is_sent_in_the_clear(bed: &Testbed) {
    let (packets, [sealed, _]) = record_two_jobs(bed);
    assert_hidden(&packets, &sealed);
}

pub(crate) fn private_rpc_also_hides_the_tokens_and_the_staging_key(bed: &Testbed) {
    let (packets, secrets) = record_two_jobs(bed);
    assert_hidden(&packets, &secrets.concat());
}

fn assert_hidden(packets: &[u8], secrets: &[Secrets]) {
    for (name, secret) in secrets.iter().flatten() {
        assert!(!shows(packets, secret), "{name} has crossed the network");
    }
}

/// One job has a keytab and two workers, and a service pushes tokens to the other. Gives the
/// packets, and the secrets that are sealed and that are in token files.
fn record_two_jobs(bed: &Testbed) -> (Vec<u8>, [Vec<Secrets>; 2]) {
    let output = bed.hdfs().unique_path("ledger");
    let own = || {
        let own = ledger(bed, &output).with_keytab(bed, "user1");
        own.set("taskmanager.memory.process.size", SMALL)
            .set("security.ssl.internal.enabled", false)
    };
    // This leaves the executable on the node, and so out of the capture.
    let command = |verb| Launch::yarnflow(verb).using(bed);
    let first = own().run().succeeded();
    command("cancel").arg(first.application_id()).run().succeeded();

    let capture = Capture::start(bed);
    let tenant = format!("user1:user1:{}", bed.hdfs().url(&bed.hdfs().unique_path("ledger")));
    let service = Launch::new(binary("test-jobs")).using(bed).without_ticket(bed);
    let service = service.arg("serve").arg(binary("ledger")).arg(tenant).spawn();
    let own = own().option("-p2").run().succeeded();
    let applications = [own.application_id(), service.wait_for_output("user1 deployed ")];
    wait_for("a commit", || hdfs_lines(bed, &output).pop());
    wait_for("pushed tokens", || {
        let files = bed.hdfs().list(&format!("/user/user1/.yarnflow/{}", applications[1]));
        files.iter().any(|file| file.name().starts_with("tokens")).then_some(())
    });
    let masters = applications.each_ref().map(|id| process(bed, id, "entrypoint").directory());
    let secrets = [secrets::sealed, secrets::in_token_file]
        .map(|read| masters.iter().flatten().map(|master| read(master)).collect::<Vec<_>>());
    assert!(secrets[0].len() == 2 && secrets[0][0].contains_key("the keytab"));
    assert!(command("logs").arg(&applications[0]).run().stdout().contains("the data port at"));
    command("stop")
        .args(["-p", "hdfs:///user/user1/savepoints", &applications[0]])
        .run()
        .succeeded();
    command("cancel").arg(&applications[1]).run().succeeded();
    service.wait().succeeded();
    let packets = capture.finish(bed);

    for (traffic, sign) in [
        ("the job's files", &b"security.ssl.internal.enabled"[..]),
        ("a data connection", b"YFX1"),
        // TLS's first message names the server, and then the protocol that it will carry.
        ("TLS to the job", b"\x00\x00\x08yarnflow"),
        ("the gateways", b"\x00\x10\x00\x05\x00\x03\x02h2"),
    ] {
        assert!(memmem::find(&packets, sign).is_some(), "the capture lacks {traffic}");
    }
    (packets, secrets)
}
