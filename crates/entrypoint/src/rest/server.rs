//! Serves unauthenticated peers: every connection has a bounded size and life, and so has their number.

use std::collections::HashMap;
use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use axum::Router;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{Id, JoinSet};
use tokio::time::{sleep, timeout};

use super::extract::MAX_WAIT;
use super::tls::Tls;

/// What unauthenticated peers can take of the master.
#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub(super) connections: usize,
    /// So that one host cannot shut the owner out.
    pub(super) connections_per_host: usize,
    /// For TLS's handshake, for a request's head, and so for a connection that is idle.
    pub(super) head_time: Duration,
    /// After this a connection takes no further request.
    pub(super) age: Duration,
    /// For the request that is then under way: its body, its wait and its reply.
    pub(super) request_time: Duration,
}

pub(super) const LIMITS: Limits = Limits {
    connections: 512,
    connections_per_host: 128,
    head_time: Duration::from_secs(10),
    age: Duration::from_secs(60),
    request_time: MAX_WAIT.saturating_add(Duration::from_secs(15)),
};

pub(super) const MAX_HEAD_BYTES: usize = 32 * 1024;
/// After a failed `accept`, which may mean that no descriptor is left.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until the sender of `open` is dropped, and then until the requests under way have ended.
pub(super) async fn serve(
    listener: TcpListener,
    router: Router,
    tls: Tls,
    limits: Limits,
    mut open: watch::Receiver<()>,
) {
    let mut connections = JoinSet::new();
    let mut hosts = HashMap::<Id, IpAddr>::new();
    loop {
        tokio::select! {
            biased;
            Err(_) = open.changed() => break,
            Some(ended) = connections.join_next_with_id() => {
                hosts.remove(&ended.map_or_else(|panic| panic.id(), |(id, ())| id));
            }
            accepted = listener.accept() => match accepted {
                Ok((stream, peer)) => {
                    let of_host = hosts.values().filter(|&&host| host == peer.ip()).count();
                    if hosts.len() < limits.connections && of_host < limits.connections_per_host {
                        let connection = converse(stream, router.clone(), tls.clone(), limits, open.clone());
                        hosts.insert(connections.spawn(connection).id(), peer.ip());
                    } else {
                        turn_away(stream);
                    }
                }
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

async fn converse(
    stream: TcpStream,
    router: Router,
    tls: Tls,
    limits: Limits,
    mut open: watch::Receiver<()>,
) {
    let accepted = tokio::select! {
        accepted = timeout(limits.head_time, tls.accept(stream)) => accepted,
        _ = open.changed() => return,
    };
    let Ok(Ok((stream, peer))) = accepted else { return };
    let routes = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        routes.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(limits.head_time)
        .max_buf_size(MAX_HEAD_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = pin!(connection);
    tokio::select! {
        _ = connection.as_mut() => return,
        _ = timeout(limits.age, open.changed()) => connection.as_mut().graceful_shutdown(),
    }
    let _ = timeout(limits.request_time, connection).await;
}

/// Says why without waiting for anything: a new socket has room for this much.
fn turn_away(stream: TcpStream) {
    let body = r#"{"errors":["the master has too many connections; try again"]}"#;
    let reply = format!(
        "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    let _ = stream.into_std().and_then(|mut it| std::io::Write::write(&mut it, reply.as_bytes()));
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::routing::post;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const SOON: Duration = Duration::from_millis(20);
    const NEVER: Duration = Duration::from_secs(3600);
    const NO_TIMEOUTS: Limits =
        Limits { head_time: NEVER, age: NEVER, request_time: NEVER, ..LIMITS };
    const REQUEST: &str = "POST / HTTP/1.1\r\nconnection: close\r\n\r\n";

    async fn start(limits: Limits) -> (SocketAddr, watch::Sender<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (open, opened)) = (listener.local_addr().unwrap(), watch::channel(()));
        let router = Router::new().route("/", post(async |body: String| body));
        let tls = Tls::new(&yarnflow_core::Secret::random(), None).unwrap();
        tokio::spawn(serve(listener, router, tls, limits, opened));
        (address, open)
    }

    /// All that the server says before it hangs up.
    async fn reply_to(address: SocketAddr, request: &str) -> String {
        let (mut stream, mut reply) = (TcpStream::connect(address).await.unwrap(), String::new());
        let _ = stream.write_all(request.as_bytes()).await;
        let _ = stream.read_to_string(&mut reply).await;
        reply
    }

    #[tokio::test]
    async fn a_connection_too_many_is_told_so_and_a_closed_one_makes_room() {
        for limits in [
            Limits { connections: 1, ..NO_TIMEOUTS },
            Limits { connections_per_host: 1, ..NO_TIMEOUTS },
        ] {
            let (address, _open) = start(limits).await;
            let idle = TcpStream::connect(address).await.unwrap();
            assert!(reply_to(address, "").await.contains("too many connections"));
            drop(idle);
            while !reply_to(address, REQUEST).await.starts_with("HTTP/1.1 200") {}
        }
    }

    #[tokio::test]
    async fn a_head_that_never_ends_loses_its_connection() {
        let (address, _open) = start(Limits { head_time: SOON, ..NO_TIMEOUTS }).await;
        assert_eq!(reply_to(address, "POST / HT").await, "");
    }

    #[tokio::test]
    async fn a_body_that_never_ends_loses_its_connection() {
        let (address, _open) = start(Limits { age: SOON, request_time: SOON, ..NO_TIMEOUTS }).await;
        assert_eq!(reply_to(address, "POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nabc").await, "");
    }

    #[tokio::test]
    async fn a_head_that_is_too_large_is_refused() {
        let (address, _open) = start(NO_TIMEOUTS).await;
        let head = format!("{:x<MAX_HEAD_BYTES$}", "POST / HTTP/1.1\r\nlong: ");
        assert!(reply_to(address, &head).await.starts_with("HTTP/1.1 431"));
    }
}
