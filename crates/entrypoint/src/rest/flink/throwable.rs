//! Why an operation failed, in the one form that Flink's client reads: a serialised Java object.
//!
//! The grammar is that of the Java Object Serialization Specification, chapter 6. A reader gives
//! the fields that a stream leaves out their defaults, so three strings are enough.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

const HEADER: [u8; 4] = [0xac, 0xed, 0, 5];
const NULL: u8 = 0x70;
const CLASS: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const END_OF_ANNOTATIONS: u8 = 0x78;
const SERIALIZABLE: u8 = 2;

/// Each class with its `serialVersionUID` and the fields that we set, the subclass first.
const CLASSES: [(&str, i64, &[&str]); 2] = [
    (
        "org.apache.flink.util.SerializedThrowable",
        7_284_183_123_441_947_635,
        &["fullStringifiedStackTrace", "originalErrorClassName"],
    ),
    ("java.lang.Throwable", -3_042_686_055_658_047_285, &["detailMessage"]),
];
const SHOWN_AS: &str = "Yarnflow";
/// A string's length in bytes must fit in 16 bits, and a UTF-16 unit takes up to three.
const MAX_UNITS: usize = u16::MAX as usize / 3;

/// The `failure-cause` of an operation, for our client and for Flink's.
pub(crate) fn failure_cause(message: &str) -> Value {
    json!({
        "message": message,
        "class": SHOWN_AS,
        "stack-trace": message,
        "serialized-throwable": STANDARD.encode(serialize(message)),
    })
}

fn serialize(message: &str) -> Vec<u8> {
    let mut stream = [&HEADER[..], &[OBJECT]].concat();
    for (name, version, fields) in CLASSES {
        write(&mut stream, CLASS, name);
        stream.extend(version.to_be_bytes());
        stream.extend([SERIALIZABLE, 0, fields.len() as u8]);
        for field in fields {
            write(&mut stream, b'L', field);
            write(&mut stream, STRING, "Ljava/lang/String;");
        }
        stream.push(END_OF_ANNOTATIONS);
    }
    stream.push(NULL);
    // The values, with the superclass's first.
    for value in [message, message, SHOWN_AS] {
        write(&mut stream, STRING, value);
    }
    stream
}

/// Writes a tag, and then text in Java's modified UTF-8.
fn write(stream: &mut Vec<u8>, tag: u8, text: &str) {
    let mut bytes = Vec::new();
    for unit in text.encode_utf16().take(MAX_UNITS) {
        let low_six = |shift: u32| 0x80 | (unit >> shift) as u8 & 0x3f;
        match unit {
            1..0x80 => bytes.push(unit as u8),
            0 | 0x80..0x800 => bytes.extend([0xc0 | (unit >> 6) as u8, low_six(0)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, low_six(6), low_six(0)]),
        }
    }
    stream.push(tag);
    stream.extend((bytes.len() as u16).to_be_bytes());
    stream.extend(bytes);
}
