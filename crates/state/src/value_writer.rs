//! Encodes state, and makes sure that the job's own types would restore.

use std::any::type_name;

use serde::Serialize;
use serde::de::DeserializeOwned;
use yarnflow_core::{Failure, FailureKind};

use crate::codec::{Decoder, encode};
use crate::{READS_BACK_OTHERWISE, Result, SYMMETRY_RULE, encode_alike, is_standard};

/// So many bytes of each state are read back at each checkpoint. All would treble its cost.
const CHECKED_BYTES: usize = 256 << 10;
/// A larger value is not read back, since its copy might not fit in memory.
const MAX_CHECKED_VALUE: usize = 16 << 20;

/// Writes the values of one state.
pub(crate) struct ValueWriter {
    check: fn(&[u8]) -> Result<()>,
    bytes_to_check: usize,
}

impl ValueWriter {
    /// For values that are restored as `T`.
    pub(crate) fn of<T: Serialize + DeserializeOwned>() -> Self {
        Self {
            check: check::<T>,
            bytes_to_check: if is_standard::<T>() { 0 } else { CHECKED_BYTES },
        }
    }

    pub(crate) fn write(&mut self, out: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
        let start = out.len();
        encode(out, value)?;
        let written = &out[start..];
        if self.bytes_to_check > 0 && written.len() <= MAX_CHECKED_VALUE {
            self.bytes_to_check = self.bytes_to_check.saturating_sub(written.len());
            (self.check)(written)?;
        }
        Ok(())
    }
}

fn check<T: Serialize + DeserializeOwned>(written: &[u8]) -> Result<()> {
    let mut again = Vec::with_capacity(written.len());
    let cause = match Decoder::new(written).value().and_then(|copy: T| encode(&mut again, &copy)) {
        Ok(()) if encode_alike(written, &again) => return Ok(()),
        Ok(()) => READS_BACK_OTHERWISE.to_owned(),
        Err(error) => error.to_string(),
    };
    let message =
        format!("a `{}` could not be restored ({cause}). {SYMMETRY_RULE}", type_name::<T>());
    Err(Failure::new(FailureKind::Unrecoverable, message).into())
}
