//! Bounds the connections whose callers have not shown the job's secret.
//!
//! Anyone on the cluster can reach a gateway's port. Without a bound, connections that only sit
//! there would use up the file descriptors that the job needs for HDFS, YARN and its own workers.

use std::collections::VecDeque;
use std::io;
use std::net::{self, Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, TryStreamExt};
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

/// With so many, further callers wait in the kernel's backlog.
const MAX_STRANGERS: usize = 64;
/// Then one of this age makes way, so that sitting still keeps no peer out.
const CROWDED_TIMEOUT: Duration = Duration::from_secs(1);
const CROWDED_PAUSE: Duration = Duration::from_millis(5);

/// Oldest first.
#[derive(Clone, Default)]
pub(crate) struct Strangers(Arc<Mutex<VecDeque<Stranger>>>);

struct Stranger {
    address: SocketAddr,
    since: Instant,
    /// A second handle on the socket that the server reads.
    socket: net::TcpStream,
}

impl Strangers {
    /// Passes on each connection once there is room for another stranger.
    pub(crate) fn admit(
        self,
        connections: impl Stream<Item = io::Result<TcpStream>>,
    ) -> impl Stream<Item = io::Result<TcpStream>> {
        connections.and_then(move |connection| self.clone().admit_one(connection))
    }

    /// The caller at `address` has shown the secret.
    pub(crate) fn recognise(&self, address: Option<SocketAddr>) {
        self.0.lock().retain(|stranger| Some(stranger.address) != address);
    }

    async fn admit_one(self, connection: TcpStream) -> io::Result<TcpStream> {
        while !self.make_room() {
            sleep(CROWDED_PAUSE).await;
        }
        let address = connection.peer_addr()?;
        let socket = connection.as_fd().try_clone_to_owned()?.into();
        self.0.lock().push_back(Stranger { address, since: Instant::now(), socket });
        Ok(connection)
    }

    fn make_room(&self) -> bool {
        let mut strangers = self.0.lock();
        if strangers.len() < MAX_STRANGERS {
            return true;
        }
        let oldest = strangers.pop_front_if(|oldest| oldest.since.elapsed() >= CROWDED_TIMEOUT);
        // It may have hung up by itself.
        oldest.map(|oldest| drop(oldest.socket.shutdown(Shutdown::Both))).is_some()
    }
}
