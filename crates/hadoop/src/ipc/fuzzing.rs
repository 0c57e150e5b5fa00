//! Feeds any bytes to this crate's decoders, for the property tests here and the targets in `fuzz/`.
//! A function panics only where it has found a bug.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use prost::Message;
use tokio::io::{join, sink};

use super::digest::Login;
use super::digest_layer::{DigestLayer, TO_CLIENT, TO_SERVER};
use super::frames::{AuthProtocol, ClientId, Frames, Reply};
use super::protection::Layer;
use super::{Protection, sasl};
use crate::{Container, ContainerStatus, Credentials, Error, Token, proto};

/// Reads a token file. What it accepts must survive being written again.
pub fn token_file(bytes: &[u8]) {
    drop(Token::new(Token::HDFS_KIND, bytes.to_vec(), Vec::new()).terms());
    if let Ok(credentials) = Credentials::decode(bytes) {
        assert_eq!(Credentials::decode(&credentials.encode()).ok(), Some(credentials));
    }
}

/// Reads a server's replies, both as they are and as the stream inside a SASL layer.
pub fn ipc_frames(bytes: &[u8]) {
    struct Transparent;

    impl Layer for Transparent {
        fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
            Ok(message.to_vec())
        }

        fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Error> {
            Ok(wrapped.to_vec())
        }
    }

    let wrapped: Vec<u8> =
        bytes.chunks(7).flat_map(|piece| sasl_frame(piece, Vec::new())).collect();
    let replies = |bytes, layer: Option<Transparent>| {
        at_once(async {
            let mut frames =
                Frames::open(join(bytes, sink()), AuthProtocol::None, ClientId::random())
                    .await
                    .ok()?;
            layer.into_iter().for_each(|layer| frames.protect(layer));
            let mut replies = Vec::new();
            while let Ok(reply) =
                frames.receive(0).await.and_then(Reply::decode::<proto::AllocateResponse>)
            {
                reply.allocated.iter().cloned().map(Container::decode).for_each(drop);
                reply.completed.iter().cloned().map(ContainerStatus::decode).for_each(drop);
                replies.push(reply);
            }
            Some(replies)
        })
    };
    replies(bytes, Some(Transparent));
    assert!(replies(bytes, None) == replies(&wrapped, Some(Transparent)));
}

/// Plays a server that knows no password, and so must never be believed.
pub fn sasl(bytes: &[u8]) {
    let accepted = &[Protection::Privacy, Protection::Integrity, Protection::Authentication];
    let login = Login::with_token(b"identifier", b"password", "/default".into(), ("key", accepted));
    assert!(login.answer(bytes).and_then(|answer| answer.verify(bytes)).is_err());

    for encrypt in [false, true] {
        assert!(DigestLayer::new(b"key", encrypt, [TO_SERVER, TO_CLIENT]).unwrap(bytes).is_err());
    }

    let offer = proto::sasl::Auth {
        method: "TOKEN".into(),
        mechanism: "DIGEST-MD5".into(),
        challenge: Some(br#"nonce="n",qop="auth-conf",cipher="3des""#.to_vec()),
        ..Default::default()
    };
    for replies in [bytes, &[&sasl_frame(&[], vec![offer]), bytes].concat()] {
        let token = Token::new(Token::HDFS_KIND, b"identifier".to_vec(), b"password".to_vec());
        let outcome = at_once(async {
            let mut frames =
                Frames::open(join(replies, sink()), AuthProtocol::Sasl, ClientId::random()).await?;
            sasl::with_token(&mut frames, &token, accepted).await
        });
        assert!(outcome.is_err());
    }
}

fn sasl_frame(token: &[u8], auths: Vec<proto::sasl::Auth>) -> Vec<u8> {
    let state = proto::sasl::State::Wrap.into();
    frame(super::frames::SASL_CALL_ID, &proto::Sasl { state, token: Some(token.to_vec()), auths })
}

fn frame(call_id: i32, reply: &impl Message) -> Vec<u8> {
    let header =
        proto::RpcResponseHeader { call_id: call_id.cast_unsigned(), ..Default::default() };
    let body = [header.encode_length_delimited_to_vec(), reply.encode_length_delimited_to_vec()];
    let body = body.concat();
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

fn at_once<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => output,
        Poll::Pending => unreachable!("bytes in memory keep nobody waiting"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    use super::*;

    /// One of `samples` with a few bytes changed, and perhaps cut short.
    fn damaged(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let damage = (vec(any::<(Index, u8)>(), 0..4), any::<Option<Index>>());
        (select(samples), damage).prop_map(|(mut bytes, (changes, cut))| {
            changes.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
            bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
            bytes
        })
    }

    fn token_files() -> Vec<Vec<u8>> {
        vec![
            include_bytes!("../../tests/data/writable.tokens").into(),
            include_bytes!("../../tests/data/protobuf.tokens").into(),
            b"\0\x01u\x01r\0\x88\x7f\xff\xff\xff\xff\xff\xff\xff\x88\xff\xff\xff\xff\xff\xff\xff\xff\x01\x02".into(),
        ]
    }

    fn replies() -> Vec<Vec<u8>> {
        let (allocated, completed) = (vec![Default::default()], vec![Default::default()]);
        let reply = proto::AllocateResponse { allocated, completed, ..Default::default() };
        vec![frame(0, &reply).repeat(2), sasl_frame(b"token", Vec::new())]
    }

    fn sasl_messages() -> Vec<Vec<u8>> {
        let challenge = br#"realm="default",nonce="n",qop="auth-conf",cipher="rc4,3des",rspauth=0"#;
        let success = proto::Sasl { token: Some(b"rspauth=0".to_vec()), ..Default::default() };
        vec![challenge.into(), frame(-33, &success), vec![8; 30]]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_damaged_token_file_is_refused_or_makes_sense(bytes in damaged(token_files())) {
            token_file(&bytes);
        }

        #[test]
        fn damaged_replies_read_alike_with_and_without_a_layer(bytes in damaged(replies())) {
            ipc_frames(&bytes);
        }

        #[test]
        fn no_sasl_message_stands_in_for_the_password(bytes in damaged(sasl_messages())) {
            sasl(&bytes);
        }
    }

    #[test]
    fn what_is_over_its_limit_is_refused() {
        let file = [&b"HDTS\0\0\0"[..], &vec![0; 1 << 20]].concat();
        assert!(Credentials::decode(&file).unwrap_err().to_string().contains("larger than 1 MiB"));
        let outcome = at_once(async {
            let header = (1u32 << 20 | 1).to_be_bytes();
            let mut frames =
                Frames::open(join(&header[..], sink()), AuthProtocol::Sasl, ClientId::random())
                    .await?;
            frames.receive(-33).await?.decode::<proto::Sasl>()
        });
        assert!(outcome.unwrap_err().to_string().contains("over the limit of 1048576"));
    }
}
