//! Bounds the connections whose callers have not shown the job's secret.
//!
//! Anyone on the cluster can reach a job's ports. Without a bound, connections that only sit
//! there would use up the file descriptors that the job needs for HDFS, YARN and its own workers.

use std::collections::VecDeque;
use std::io;
use std::net::{self, Shutdown, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

/// When there is no room, a connection of this age is closed, so that idle ones keep no peer out.
const CROWDED_TIMEOUT: Duration = Duration::from_secs(1);
const CROWDED_PAUSE: Duration = Duration::from_millis(5);

/// The connections of one port that have yet to authenticate.
#[derive(Debug, Clone)]
pub struct UnauthenticatedConnections {
    limit: usize,
    /// Oldest first.
    waiting: Arc<Mutex<VecDeque<Connection>>>,
}

#[derive(Debug)]
struct Connection {
    address: SocketAddr,
    since: Instant,
    /// A second handle on the socket that the server reads.
    socket: net::TcpStream,
}

impl UnauthenticatedConnections {
    /// With `limit` such connections, further callers wait in the kernel's backlog.
    pub fn new(limit: usize) -> Self {
        Self { limit, waiting: Arc::default() }
    }

    /// The caller at `address` has shown the secret, or has been refused.
    pub fn forget(&self, address: SocketAddr) {
        self.waiting.lock().retain(|it| it.address != address);
    }

    /// Passes on `connection` once there is room for it. Until it is
    /// [forgotten](Self::forget) it stays open, and may be shut down to make room.
    pub async fn admit(self, connection: TcpStream) -> io::Result<TcpStream> {
        while !self.make_room() {
            sleep(CROWDED_PAUSE).await;
        }
        let address = connection.peer_addr()?;
        let socket = connection.as_fd().try_clone_to_owned()?.into();
        self.waiting.lock().push_back(Connection { address, since: Instant::now(), socket });
        Ok(connection)
    }

    fn make_room(&self) -> bool {
        let mut waiting = self.waiting.lock();
        if waiting.len() < self.limit {
            return true;
        }
        let oldest = waiting.pop_front_if(|oldest| oldest.since.elapsed() >= CROWDED_TIMEOUT);
        // It may have hung up by itself.
        oldest.map(|oldest| drop(oldest.socket.shutdown(Shutdown::Both))).is_some()
    }
}
