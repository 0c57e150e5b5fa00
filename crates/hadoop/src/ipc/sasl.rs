//! Hadoop's SASL negotiation, for tokens.

use std::io;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;

use super::digest::Login;
use super::frames::Frames;
use crate::proto::Sasl;
use crate::proto::sasl::{Auth, State};
use crate::{Error, Token};

const SASL_CALL_ID: i32 = -33;

pub(super) async fn authenticate(frames: &mut Frames, Token(token): &Token) -> Result<(), Error> {
    let negotiate = Sasl { state: State::Negotiate.into(), token: None, auths: Vec::new() };
    let mut auth = choose(exchange(frames, negotiate).await?.auths)?;

    let mut nonce = [0; 24];
    getrandom::fill(&mut nonce).map_err(io::Error::other)?;
    let login = Login {
        user: &BASE64_STANDARD.encode(&token.identifier),
        password: &BASE64_STANDARD.encode(&token.password),
        uri: &format!("{}/{}", auth.protocol(), auth.server_id()),
        client_nonce: &BASE64_STANDARD.encode(nonce),
    };
    // The server compares our choice with its offer, less the challenge, as whole messages.
    let answer = login.answer(&auth.challenge.take().unwrap_or_default())?;
    let token = Some(answer.response.clone().into_bytes());
    let initiate = Sasl { state: State::Initiate.into(), token, auths: vec![auth] };

    let outcome = exchange(frames, initiate).await?;
    if outcome.state != State::Success as i32 {
        return Err(Error::Authentication("the server did not conclude DIGEST-MD5".into()));
    }
    answer.verify(outcome.token())
}

fn choose(offers: Vec<Auth>) -> Result<Auth, Error> {
    match offers.into_iter().find(|auth| auth.method == "TOKEN") {
        Some(auth) if auth.mechanism == "DIGEST-MD5" => Ok(auth),
        Some(Auth { mechanism, .. }) => Err(Error::Authentication(format!(
            "`hadoop.security.sasl.mechanism` is {mechanism:?}, but only DIGEST-MD5 is supported"
        ))),
        None => Err(Error::Authentication("the server accepts no tokens".into())),
    }
}

async fn exchange(frames: &mut Frames, message: Sasl) -> Result<Sasl, Error> {
    frames.send(SASL_CALL_ID, &message.encode_length_delimited_to_vec()).await?;
    frames.receive(SASL_CALL_ID).await
}
