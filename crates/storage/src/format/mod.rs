//! The stored records: a frame with a magic, a version and a checksum, around a protobuf message.

mod checkpoint;
mod graph;
mod master;
mod upgrade;

use prost::Message;

pub use self::checkpoint::{CheckpointPointer, MANIFEST_FILE, Manifest, checkpoint_directory};
pub use self::master::{ADDRESS_FILE, MasterAddress, RESULT_FILE, StopOrder};
pub use self::upgrade::{Build, UpgradePhase, UpgradeRecord};

#[allow(unreachable_pub)]
mod proto {
    include!("../../proto/generated/yarnflow.formats.rs");
}

/// The format version of every kind of file.
const VERSION: u32 = 1;
/// The magic and the version.
pub(crate) const HEADER_BYTES: usize = 12;
/// The header, the payload's length and the checksum.
const FRAME_BYTES: usize = HEADER_BYTES + 8 + 4;

/// Something that is stored as one file, which outlives the binary that wrote it.
pub trait Record: Sized {
    /// The size of the largest file that is read or published.
    const MAX_BYTES: u64;

    /// The bytes of the file.
    fn encode(&self) -> Vec<u8>;

    /// Verifies and reads what [`encode`](Self::encode) wrote.
    fn decode(bytes: &[u8]) -> Result<Self, FormatError>;
}

/// How a file differs from what it should hold.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// It does not start with its magic.
    #[error("it is not {expected}")]
    WrongMagic {
        /// The kind of file that it should be.
        expected: &'static str,
    },
    /// Its format version is unknown.
    #[error(
        "it has format version {found}, and this Yarnflow reads only version {VERSION}; \
         use the release that wrote it, or a later one"
    )]
    UnknownVersion {
        /// The file's version.
        found: u32,
    },
    /// It ends before its frame does.
    #[error("it is damaged: it ends after {length} bytes")]
    Truncated {
        /// The file's length in bytes.
        length: u64,
    },
    /// It was cut short or added to.
    #[error("it is damaged: it has {length} bytes, and should have {expected}")]
    WrongLength {
        /// The file's length in bytes.
        length: u64,
        /// The length that was recorded.
        expected: u64,
    },
    /// Its bytes were changed.
    #[error("it is damaged: its checksum does not match")]
    Checksum,
    /// It is over the limit.
    #[error("it has {length} bytes, and the limit is {limit}")]
    TooLarge {
        /// The file's length in bytes.
        length: u64,
        /// The most that is accepted.
        limit: u64,
    },
    /// It is intact, but what it says makes no sense.
    #[error("its content is invalid: {0}")]
    Invalid(String),
}

/// One kind of file.
pub(crate) struct Format {
    pub(crate) magic: &'static [u8; 8],
    /// Completes "it is not ...".
    pub(crate) description: &'static str,
}

impl Format {
    pub(crate) fn header(&self) -> Vec<u8> {
        [self.magic.as_slice(), &VERSION.to_le_bytes()].concat()
    }

    /// Checks the header, and returns what follows it.
    pub(crate) fn body<'a>(&self, file: &'a [u8]) -> Result<&'a [u8], FormatError> {
        if file.iter().zip(self.magic).any(|(found, expected)| found != expected) {
            return Err(FormatError::WrongMagic { expected: self.description });
        }
        let after_magic = file.get(self.magic.len()..).unwrap_or_default();
        let (version, body) = after_magic.split_first_chunk().ok_or_else(|| truncated(file))?;
        match u32::from_le_bytes(*version) {
            VERSION => Ok(body),
            found => Err(FormatError::UnknownVersion { found }),
        }
    }

    fn frame(&self, message: &impl Message) -> Vec<u8> {
        let payload = message.encode_to_vec();
        let mut file = self.header();
        file.reserve_exact(payload.len() + FRAME_BYTES);
        file.extend((payload.len() as u64).to_le_bytes());
        file.extend(payload);
        file.extend(crc32fast::hash(&file).to_le_bytes());
        file
    }

    fn unframe<M: Message + Default>(&self, file: &[u8], limit: u64) -> Result<M, FormatError> {
        let (declared, rest) =
            self.body(file)?.split_first_chunk().ok_or_else(|| truncated(file))?;
        let (payload, checksum) = rest.split_last_chunk().ok_or_else(|| truncated(file))?;
        let length = file.len() as u64;
        let expected = u64::from_le_bytes(*declared).saturating_add(FRAME_BYTES as u64);
        if length != expected {
            return Err(FormatError::WrongLength { length, expected });
        }
        if length > limit {
            return Err(FormatError::TooLarge { length, limit });
        }
        if crc32fast::hash(&file[..file.len() - checksum.len()]) != u32::from_le_bytes(*checksum) {
            return Err(FormatError::Checksum);
        }
        M::decode(payload).map_err(invalid)
    }
}

fn truncated(file: &[u8]) -> FormatError {
    FormatError::Truncated { length: file.len() as u64 }
}

fn invalid(reason: impl ToString) -> FormatError {
    FormatError::Invalid(reason.to_string())
}

fn id_bytes(bits: u128) -> Vec<u8> {
    bits.to_be_bytes().into()
}

fn id_bits(bytes: &[u8]) -> Result<u128, FormatError> {
    bytes.try_into().map(u128::from_be_bytes).map_err(|_| invalid("an id is not 16 bytes long"))
}

/// Converts every item, or fails with the first that cannot be.
fn each<A, B>(
    items: Vec<A>,
    convert: impl Fn(A) -> Result<B, FormatError>,
) -> Result<Vec<B>, FormatError> {
    items.into_iter().map(convert).collect()
}
