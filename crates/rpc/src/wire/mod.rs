//! Conversions between the plain types and those generated from `proto/`.

use std::collections::BTreeSet;

use yarnflow_core::protocol::RpcError;

#[allow(unreachable_pub, clippy::all, reason = "generated code")]
pub(crate) mod pb {
    include!("../../proto/generated/yarnflow.rs");
}

/// The header that carries the caller's epoch.
pub(crate) const EPOCH_HEADER: &str = "yarnflow-epoch";

/// A type that can cross a gateway.
pub(crate) trait Wire: Sized {
    type Pb;

    fn encode(&self) -> Self::Pb;
    fn decode(pb: Self::Pb) -> Result<Self, RpcError>;
}

/// Decodes a field that protobuf lets a sender omit and that we do not.
fn required<T>(field: Option<T>, name: &str) -> Result<T, RpcError> {
    field.ok_or_else(|| RpcError::Malformed(format!("`{name}` is missing")))
}

/// Converts a struct field by field. The fields after `;` are messages that must be present.
macro_rules! message {
    ($name:ident $(<$parameter:ty>)? { $($field:ident),* $(; $($nested:ident),*)? }) => {
        impl Wire for $name $(<$parameter>)? {
            type Pb = pb::$name;

            fn encode(&self) -> Self::Pb {
                pb::$name {
                    $($field: self.$field.encode(),)*
                    $($($nested: Some(self.$nested.encode()),)*)?
                }
            }

            fn decode(pb: Self::Pb) -> Result<Self, RpcError> {
                Ok(Self {
                    $($field: Wire::decode(pb.$field)?,)*
                    $($($nested: Wire::decode(required(pb.$nested, stringify!($nested))?)?,)*)?
                })
            }
        }
    };
}

/// Converts an enum to a message with one `oneof kind`. The variants after `;` hold a value.
macro_rules! choice {
    ($name:ident as $pb:ident in $module:ident { $($unit:ident),* $(; $($holder:ident),*)? }) => {
        impl Wire for $name {
            type Pb = pb::$pb;

            fn encode(&self) -> Self::Pb {
                let kind = match self {
                    $(Self::$unit => pb::$module::Kind::$unit(pb::Empty {}),)*
                    $($(Self::$holder(value) => pb::$module::Kind::$holder(value.encode()),)*)?
                };
                pb::$pb { kind: Some(kind) }
            }

            fn decode(pb: Self::Pb) -> Result<Self, RpcError> {
                Ok(match required(pb.kind, stringify!($name))? {
                    $(pb::$module::Kind::$unit(_) => Self::$unit,)*
                    $($(pb::$module::Kind::$holder(value) => Self::$holder(Wire::decode(value)?),)*)?
                })
            }
        }
    };
}

/// Converts a type that needs no checks, given an expression for each direction.
macro_rules! scalar {
    ($name:ty as $pb:ty, $encode:expr, $decode:expr) => {
        impl Wire for $name {
            type Pb = $pb;

            fn encode(&self) -> $pb {
                let encode: fn(&Self) -> $pb = $encode;
                encode(self)
            }

            fn decode(pb: $pb) -> Result<Self, RpcError> {
                let decode: fn($pb) -> Self = $decode;
                Ok(decode(pb))
            }
        }
    };
}

mod gateways;
mod monitor;
mod tasks;

scalar!(bool as bool, Clone::clone, std::convert::identity);
scalar!(u32 as u32, Clone::clone, std::convert::identity);
scalar!(u64 as u64, Clone::clone, std::convert::identity);
scalar!(String as String, Clone::clone, std::convert::identity);

impl<T: Wire> Wire for Option<T> {
    type Pb = Option<T::Pb>;

    fn encode(&self) -> Self::Pb {
        self.as_ref().map(T::encode)
    }

    fn decode(pb: Self::Pb) -> Result<Self, RpcError> {
        pb.map(T::decode).transpose()
    }
}

impl<T: Wire> Wire for Vec<T> {
    type Pb = Vec<T::Pb>;

    fn encode(&self) -> Self::Pb {
        self.iter().map(T::encode).collect()
    }

    fn decode(pb: Self::Pb) -> Result<Self, RpcError> {
        pb.into_iter().map(T::decode).collect()
    }
}

impl<T: Wire + Ord> Wire for BTreeSet<T> {
    type Pb = Vec<T::Pb>;

    fn encode(&self) -> Self::Pb {
        self.iter().map(T::encode).collect()
    }

    fn decode(pb: Self::Pb) -> Result<Self, RpcError> {
        pb.into_iter().map(T::decode).collect()
    }
}
