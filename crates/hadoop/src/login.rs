use std::env;

use crate::{Error, Token};

/// Who a client acts as.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Identity {
    /// A user name, which a cluster with simple authentication takes on trust.
    Simple(String),
    /// The holder of a token, proven with SASL DIGEST-MD5.
    Token(Token),
}

/// The user that Java's tools would act as: `HADOOP_USER_NAME`, else this process's account.
pub fn current_user() -> Result<String, Error> {
    match env::var("HADOOP_USER_NAME") {
        Ok(user) if !user.is_empty() => Ok(user),
        _ => whoami::username().map_err(|error| Error::UnknownUser(error.into())),
    }
}
