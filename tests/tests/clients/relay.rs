//! A bad network between clients and the real ResourceManager.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use tempfile::TempDir;
use yarnflow_testbed::wait_for;

use crate::clients::scene::Scene;

const ADDRESS: &str = "<name>yarn.resourcemanager.address</name><value>";
const IMPATIENCE: &str = "<property><name>yarn.resourcemanager.connect.max-wait.ms</name>\
                          <value>2000</value></property></configuration>";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fault {
    /// The next submission reaches YARN, and its reply breaks the connection instead.
    LoseSubmitReply,
    /// Submissions vanish, and their clients wait.
    SwallowSubmissions,
    /// No client gets an application id before this many have asked for one.
    Gather(usize),
    /// Every request breaks its connection.
    Unreachable,
}

pub(crate) struct Relay {
    state: Arc<State>,
    _conf_dir: TempDir,
}

#[derive(Default)]
struct State {
    fault: Mutex<Option<Fault>>,
    fired: AtomicUsize,
}

impl Relay {
    /// Puts itself between the scene's clients and YARN.
    pub(crate) fn join(scene: &mut Scene) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        let ours = listener.local_addr().expect("an address").to_string();
        let conf_dir = tempfile::tempdir().expect("a directory");
        let read = |name| fs::read_to_string(scene.conf_dir.join(name)).expect("a site file");
        let write = |name, text| fs::write(conf_dir.path().join(name), text).expect("a copy");
        for name in ["core-site.xml", "hdfs-site.xml"] {
            write(name, read(name));
        }
        let site = read("yarn-site.xml");
        let (before, rest) = site.split_once(ADDRESS).expect("the ResourceManager's address");
        let (real, after) = rest.split_once('<').expect("a closing tag");
        let after = after.replace("</configuration>", IMPATIENCE);
        write("yarn-site.xml", format!("{before}{ADDRESS}{ours}<{after}"));
        scene.conf_dir = conf_dir.path().to_owned();

        let (state, real) = (Arc::<State>::default(), real.to_owned());
        let shared = Arc::clone(&state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (state, server) = (Arc::clone(&shared), TcpStream::connect(&real));
                thread::spawn(move || state.carry(&client, &server.expect("the ResourceManager")));
            }
        });
        Self { state, _conf_dir: conf_dir }
    }

    pub(crate) fn set(&self, fault: Option<Fault>) {
        *self.state.fault.lock().expect("no panic") = fault;
    }

    /// How many messages the faults have struck.
    pub(crate) fn fired(&self) -> usize {
        self.state.fired.load(SeqCst)
    }
}

enum Fate {
    Pass,
    Vanish,
    Break,
}

impl State {
    fn carry(&self, client: &TcpStream, server: &TcpStream) {
        let reply_is_doomed = AtomicBool::new(false);
        let reply = |_: &str| if reply_is_doomed.load(SeqCst) { Fate::Break } else { Fate::Pass };
        thread::scope(|scope| {
            scope.spawn(|| self.pump(server, client, reply));
            self.pump(client, server, |request| self.fate_of(request, &reply_is_doomed));
        });
    }

    fn fate_of(&self, request: &str, reply_is_doomed: &AtomicBool) -> Fate {
        let submits = request.contains("submitApplication");
        let mut fault = self.fault.lock().expect("no panic");
        match *fault {
            Some(Fault::Unreachable) => return Fate::Break,
            Some(Fault::SwallowSubmissions) if submits => return Fate::Vanish,
            Some(Fault::LoseSubmitReply) if submits => {
                *fault = None;
                reply_is_doomed.store(true, SeqCst);
            }
            Some(Fault::Gather(clients)) if request.contains("getNewApplication") => {
                drop(fault);
                self.fired.fetch_add(1, SeqCst);
                wait_for("the other clients", || {
                    (self.fired.load(SeqCst) >= clients).then_some(())
                });
            }
            _ => {}
        }
        Fate::Pass
    }

    fn pump(&self, mut from: &TcpStream, mut to: &TcpStream, fate: impl Fn(&str) -> Fate) {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let fate = fate(&String::from_utf8_lossy(&buffer[..length]));
            self.fired.fetch_add(usize::from(!matches!(fate, Fate::Pass)), SeqCst);
            match fate {
                Fate::Pass if to.write_all(&buffer[..length]).is_ok() => {}
                Fate::Vanish => {}
                Fate::Pass | Fate::Break => break,
            }
        }
        for stream in [from, to] {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }
}
