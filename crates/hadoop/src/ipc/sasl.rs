//! Hadoop's SASL negotiation: DIGEST-MD5 for tokens, and GSSAPI (RFC 4752) for Kerberos.

use std::net::IpAddr;

use prost::Message;

use super::digest::Login;
use super::frames::{Frames, SASL_CALL_ID, Transport};
use super::protection::{Layer, Protection, RPC_KEY};
use crate::kerberos::Context;
use crate::kerberos::names::ServerPrincipal;
use crate::proto::Sasl;
use crate::proto::sasl::{Auth, State};
use crate::{Error, Token};

pub(super) async fn with_token(
    frames: &mut Frames<impl Transport>,
    Token(token): &Token,
    accepted: &[Protection],
) -> Result<(), Error> {
    let mut auth = negotiate(frames, "TOKEN", "DIGEST-MD5").await?;
    let uri = format!("{}/{}", auth.protocol(), auth.server_id());
    let login = Login::with_token(&token.identifier, &token.password, uri, (RPC_KEY, accepted));
    // The server compares our choice with its offer, less the challenge, as whole messages.
    let answer = login.answer(&auth.challenge.take().unwrap_or_default())?;
    let response = answer.response.clone().into_bytes();
    let proof = exchange(frames, initiate(auth, response), State::Success).await?;
    if let Some(layer) = answer.verify(&proof)? {
        frames.protect(layer);
    }
    Ok(())
}

/// The server's offer of Kerberos, and its principal. `peer` is the name that was dialled, and the
/// address that it led to.
pub(super) async fn kerberos_offer(
    frames: &mut Frames<impl Transport>,
    expected: &ServerPrincipal,
    peer: (&str, IpAddr),
) -> Result<(Auth, String), Error> {
    let auth = negotiate(frames, "KERBEROS", "GSSAPI").await?;
    let principal = expected.check((auth.protocol(), auth.server_id()), peer).await?;
    Ok((auth, principal))
}

/// Takes up that offer with a ticket for that principal.
pub(super) async fn with_kerberos(
    frames: &mut Frames<impl Transport>,
    auth: Auth,
    (mut context, token): (Context, Vec<u8>),
    accepted: &[Protection],
) -> Result<(), Error> {
    let proof = exchange(frames, initiate(auth, token), State::Challenge).await?;
    let token = context.step(&proof).map_err(Error::Authentication)?;
    if !context.is_established() {
        return Err(Error::Authentication("the server did not prove its principal".into()));
    }

    // The offer and the choice are a mask of levels, and the largest message in three bytes.
    let mask = |level| 1 << level as u8;
    let offer = exchange(frames, response(token), State::Challenge).await?;
    let offer = context.unwrap(&offer, false).map_err(Error::Authentication)?;
    let offered = offer.first().copied().unwrap_or_default();
    let level = Protection::choose((RPC_KEY, accepted), |level| offered & mask(level) != 0)?;
    let size = if level == Protection::Authentication { 0 } else { u8::MAX };
    let choice = context.wrap(&[mask(level), size, size, size], false);
    exchange(frames, response(choice.map_err(Error::Authentication)?), State::Success).await?;
    if level != Protection::Authentication {
        frames.protect(KerberosLayer { context, encrypt: level == Protection::Privacy });
    }
    Ok(())
}

struct KerberosLayer {
    context: Context,
    encrypt: bool,
}

impl Layer for KerberosLayer {
    fn wrap(&mut self, message: &[u8]) -> Result<Vec<u8>, Error> {
        self.context.wrap(message, self.encrypt).map_err(Error::Protocol)
    }

    fn unwrap(&mut self, wrapped: &[u8]) -> Result<Vec<u8>, Error> {
        self.context.unwrap(wrapped, self.encrypt).map_err(Error::Protocol)
    }
}

/// The server's offer of `method`. Nothing weaker is ever taken in its place.
async fn negotiate(
    frames: &mut Frames<impl Transport>,
    method: &str,
    mechanism: &str,
) -> Result<Auth, Error> {
    let request = Sasl { state: State::Negotiate.into(), token: None, auths: Vec::new() };
    match call(frames, request).await?.auths.into_iter().find(|auth| auth.method == method) {
        Some(auth) if auth.mechanism == mechanism => Ok(auth),
        Some(Auth { mechanism: offered, .. }) => Err(Error::Authentication(format!(
            "the server wants {offered:?} for {method}, but only {mechanism} is supported; see \
             `hadoop.security.sasl.mechanism`"
        ))),
        None => Err(Error::Authentication(format!(
            "the server does not offer {method}, and falling back to simple authentication is \
             refused; `hadoop.security.authentication` must be the same here and there"
        ))),
    }
}

fn initiate(auth: Auth, token: Vec<u8>) -> Sasl {
    Sasl { state: State::Initiate.into(), token: Some(token), auths: vec![auth] }
}

fn response(token: Vec<u8>) -> Sasl {
    Sasl { state: State::Response.into(), token: Some(token), auths: Vec::new() }
}

/// Gives the token of the server's reply, which must be in the state `expected`.
async fn exchange(
    frames: &mut Frames<impl Transport>,
    message: Sasl,
    expected: State,
) -> Result<Vec<u8>, Error> {
    let reply = call(frames, message).await?;
    if reply.state != expected as i32 {
        return Err(Error::Authentication("the server left SASL's order of messages".into()));
    }
    Ok(reply.token.unwrap_or_default())
}

async fn call(frames: &mut Frames<impl Transport>, message: Sasl) -> Result<Sasl, Error> {
    frames.send(SASL_CALL_ID, &message.encode_length_delimited_to_vec()).await?;
    frames.receive(SASL_CALL_ID).await?.decode()
}
