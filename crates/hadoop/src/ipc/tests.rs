//! What a channel does about faulty servers. Real ones prove the protocol, in `tests/`.

use std::time::Duration;

use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use super::{Channel, Identity, Protection, Protocol};
use crate::proto::rpc_response_header::Status;
use crate::{Address, Error, proto};

async fn read_frame(stream: &mut TcpStream) -> Vec<u8> {
    let mut frame = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut frame).await.unwrap();
    frame
}

/// The preamble, the context and the first call.
async fn read_first_call(stream: &mut TcpStream) -> Vec<u8> {
    stream.read_exact(&mut [0; 7]).await.unwrap();
    read_frame(stream).await;
    read_frame(stream).await
}

async fn listen() -> (Address, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    (Address { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port() }, listener)
}

/// Gives each connection the next reply, hangs up, and returns the calls that it saw.
async fn server(replies: Vec<Vec<u8>>) -> (Address, JoinHandle<Vec<Vec<u8>>>) {
    let (address, listener) = listen().await;
    let calls = tokio::spawn(async move {
        let mut calls = Vec::new();
        for reply in replies {
            let (mut stream, _) = listener.accept().await.unwrap();
            calls.push(read_first_call(&mut stream).await);
            stream.write_all(&reply).await.unwrap();
        }
        calls
    });
    (address, calls)
}

fn reply(call_id: u32, exception: Option<&str>) -> Vec<u8> {
    let header = proto::RpcResponseHeader {
        call_id,
        status: exception.map_or(Status::Success, |_| Status::Error).into(),
        exception_class: exception.map(|class| format!("org.apache.hadoop.ipc.{class}")),
        message: Some("no\n\tat org.apache.Server.run(Server.java:1)\n".into()),
    };
    let body = [header.encode_length_delimited_to_vec(), vec![0]].concat();
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

fn channel(addresses: &[Address], retry_timeout: Duration) -> Channel {
    let protocol = Protocol { name: "Test", service: "test server" };
    let identity = Identity::Simple("user".into());
    Channel::new(
        protocol,
        addresses.to_vec(),
        identity,
        vec![Protection::Authentication],
        retry_timeout,
    )
}

async fn call(channel: &Channel) -> Result<proto::Empty, Error> {
    channel.call("method", &proto::Priority { priority: 7 }).await
}

#[tokio::test]
async fn a_lost_reply_is_retried_with_the_same_request() {
    let (address, calls) = server(vec![vec![], reply(0, None)[..6].to_vec(), reply(0, None)]).await;
    call(&channel(&[address], Duration::from_secs(60))).await.unwrap();
    let calls = calls.await.unwrap();
    assert!(calls[0] == calls[1] && calls[1] == calls[2]);
}

#[tokio::test]
async fn a_standby_is_passed_over_and_the_active_server_remembered() {
    let (standby, refusals) = server(vec![reply(0, Some("StandbyException"))]).await;
    let (active, _) = server(vec![reply(0, Some("Refusal")), reply(1, None)]).await;
    let channel = channel(&[standby, active], Duration::ZERO);
    assert_eq!(call(&channel).await.unwrap_err().to_string(), "no (Refusal)");
    assert_eq!(refusals.await.unwrap().len(), 1);
    call(&channel).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_is_given_up_on() {
    let (address, _never_accepts) = listen().await;
    let error =
        call(&channel(std::slice::from_ref(&address), Duration::from_secs(60))).await.unwrap_err();
    assert!(error.to_string().contains(&format!("test server at {address}")), "{error}");
}

#[tokio::test]
async fn nonsense_is_refused_without_a_retry() {
    for (nonsense, complaint) in [
        (b"HTTP/1.1 400 Bad Request\r\n".to_vec(), "web port"),
        (vec![0, 0, 0, 2, 9, 9], "decode"),
        (reply(5, None), "not made"),
    ] {
        let (address, _) = server(vec![nonsense]).await;
        let error = call(&channel(&[address], Duration::from_secs(60))).await.unwrap_err();
        assert!(matches!(&error, Error::Protocol(text) if text.contains(complaint)), "{error}");
    }
}
