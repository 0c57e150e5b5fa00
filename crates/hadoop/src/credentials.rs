//! Tokens, and the files that carry them to containers.

use std::collections::BTreeMap;
use std::fmt;

use prost::Message;

use crate::{Error, proto};

const MAGIC: &[u8] = b"HDTS";
const WRITABLE_FORMAT: u8 = 0;
const PROTOBUF_FORMAT: u8 = 1;
const TRUNCATED: Error = Error::Credentials("it ends too early");

/// A secret that a Hadoop service issued, and accepts as proof of identity.
#[derive(Clone, PartialEq)]
pub struct Token(pub(crate) proto::Token);

impl Token {
    /// The kind with which an application master talks to the scheduler.
    pub const MASTER_KIND: &str = "YARN_AM_RM_TOKEN";

    /// A token from its parts, tied to no service.
    pub fn new(kind: &str, identifier: Vec<u8>, password: Vec<u8>) -> Self {
        Self(proto::Token { identifier, password, kind: kind.to_owned(), service: String::new() })
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let proto::Token { kind, service, .. } = &self.0;
        f.debug_struct("Token")
            .field("kind", kind)
            .field("service", service)
            .finish_non_exhaustive()
    }
}

/// The tokens and secret keys of one process, each under an alias.
#[derive(Clone, Default, PartialEq)]
pub struct Credentials {
    tokens: BTreeMap<Vec<u8>, Token>,
    secrets: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Credentials {
    /// Reads a credentials file in either of Hadoop's formats.
    pub fn decode(file: &[u8]) -> Result<Self, Error> {
        match file.strip_prefix(MAGIC) {
            Some([WRITABLE_FORMAT, body @ ..]) => Self::decode_writable(WritableReader(body)),
            Some([PROTOBUF_FORMAT, body @ ..]) => Self::decode_protobuf(body),
            Some(_) => Err(Error::Credentials("its format is unknown")),
            None => Err(Error::Credentials("it does not start with HDTS")),
        }
    }

    /// Writes the Writable format, which every Hadoop reads.
    pub fn encode(&self) -> Vec<u8> {
        let mut file = [MAGIC, &[WRITABLE_FORMAT]].concat();
        write_length(&mut file, self.tokens.len());
        for (alias, Token(token)) in &self.tokens {
            let (kind, service) = (token.kind.as_bytes(), token.service.as_bytes());
            write_items(&mut file, &[alias, &token.identifier, &token.password, kind, service]);
        }
        write_length(&mut file, self.secrets.len());
        for (alias, secret) in &self.secrets {
            write_items(&mut file, &[alias, secret]);
        }
        file
    }

    /// Removes and returns a token by its kind, since some arrive with no alias or service.
    pub fn take(&mut self, kind: &str) -> Option<Token> {
        self.tokens.extract_if(.., |_, token| token.0.kind == kind).last().map(|(_, token)| token)
    }

    fn decode_writable(mut reader: WritableReader<'_>) -> Result<Self, Error> {
        let mut credentials = Self::default();
        for _ in 0..reader.length()? {
            let alias = reader.bytes()?;
            let token = proto::Token {
                identifier: reader.bytes()?,
                password: reader.bytes()?,
                kind: reader.text()?,
                service: reader.text()?,
            };
            credentials.tokens.insert(alias, Token(token));
        }
        for _ in 0..reader.length()? {
            credentials.secrets.insert(reader.bytes()?, reader.bytes()?);
        }
        Ok(credentials)
    }

    fn decode_protobuf(body: &[u8]) -> Result<Self, Error> {
        let proto::Credentials { tokens, secrets } = Message::decode_length_delimited(body)
            .map_err(|_| Error::Credentials("its protobuf message is damaged"))?;
        Ok(Self {
            tokens: tokens.into_iter().filter_map(|e| Some((e.alias, Token(e.token?)))).collect(),
            secrets: secrets.into_iter().filter_map(|e| Some((e.alias, e.secret?))).collect(),
        })
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").field("tokens", &self.tokens.values()).finish_non_exhaustive()
    }
}

/// Lengths are Hadoop's VInts: up to 127 in one byte, else this minus the number of big-endian
/// bytes that follow.
const VINT_MARK: u8 = 0x90;

struct WritableReader<'a>(&'a [u8]);

impl WritableReader<'_> {
    fn length(&mut self) -> Result<usize, Error> {
        let first = *self.0.split_off_first().ok_or(TRUNCATED)?;
        match VINT_MARK.wrapping_sub(first) {
            _ if first <= 127 => Ok(first.into()),
            count @ 1..=4 => {
                let digits = self.0.split_off(..usize::from(count)).ok_or(TRUNCATED)?;
                Ok(digits.iter().fold(0, |length, &digit| length << 8 | usize::from(digit)))
            }
            _ => Err(Error::Credentials("a length is negative or too large")),
        }
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Error> {
        let length = self.length()?;
        Ok(self.0.split_off(..length).ok_or(TRUNCATED)?.to_vec())
    }

    fn text(&mut self) -> Result<String, Error> {
        String::from_utf8(self.bytes()?).map_err(|_| Error::Credentials("a name is not UTF-8"))
    }
}

fn write_length(file: &mut Vec<u8>, length: usize) {
    let digits = length.to_be_bytes();
    let unused = (length.leading_zeros() / 8) as usize;
    if length <= 127 {
        file.push(length as u8);
    } else {
        file.push(VINT_MARK - (digits.len() - unused) as u8);
        file.extend(&digits[unused..]);
    }
}

fn write_items(file: &mut Vec<u8>, items: &[&[u8]]) {
    for item in items {
        write_length(file, item.len());
        file.extend(*item);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both were written by Hadoop 3.4.2's `Credentials`, from the contents of `sample`.
    const WRITABLE: &[u8] = include_bytes!("../tests/data/writable.tokens");
    const PROTOBUF: &[u8] = include_bytes!("../tests/data/protobuf.tokens");

    fn sample() -> Credentials {
        let token = proto::Token {
            identifier: vec![b'i'; 300],
            password: b"hunter2".to_vec(),
            kind: Token::MASTER_KIND.to_owned(),
            service: "rm:8030".to_owned(),
        };
        Credentials {
            tokens: [(b"alias".to_vec(), Token(token))].into(),
            secrets: [(b"key".to_vec(), vec![b's'; 128])].into(),
        }
    }

    #[test]
    fn both_of_javas_formats_are_read_and_one_is_written() {
        assert_eq!(Credentials::decode(WRITABLE).unwrap(), sample());
        assert_eq!(Credentials::decode(PROTOBUF).unwrap(), sample());
        assert_eq!(sample().encode(), WRITABLE);
    }

    #[test]
    fn every_truncation_is_refused() {
        for file in [WRITABLE, PROTOBUF] {
            assert!((0..file.len()).all(|length| Credentials::decode(&file[..length]).is_err()));
        }
    }

    #[test]
    fn a_taken_token_is_not_passed_on() {
        let mut credentials = sample();
        assert!(credentials.take("NMToken").is_none());
        assert!(credentials.take(Token::MASTER_KIND).is_some());
        assert!(credentials.tokens.is_empty());
    }

    #[test]
    fn debug_prints_hold_no_secret() {
        assert_eq!(
            format!("{:?}", sample()),
            r#"Credentials { tokens: [Token { kind: "YARN_AM_RM_TOKEN", service: "rm:8030", .. }], .. }"#
        );
    }
}
