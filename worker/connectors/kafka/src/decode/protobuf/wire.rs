//! Protobuf's values as they are written, and what a field's type makes of them.

use prost_reflect::Kind as Declared;

use super::plan::Type;
use crate::decode::column::Scalar;
use crate::decode::flaw::{Fit, Flaw, utf8};
use crate::decode::input::{Input, unzigzag};

#[derive(Clone, Copy)]
pub(super) enum Raw<'m> {
    Varint(u64),
    Eight([u8; 8]),
    Sized(&'m [u8]),
    Four([u8; 4]),
}

impl<'m> Raw<'m> {
    /// A field's number and value.
    #[inline]
    pub(super) fn next(input: &mut Input<'m>) -> Fit<(u64, Self)> {
        let tag = input.varint()?;
        let like = match (tag >> 3, tag & 7) {
            (0, _) => {
                return Err(Flaw::new(
                    "it has a field with the number 0, as a schema registry's header does",
                ));
            }
            (_, 0) => Self::Varint(0),
            (_, 1) => Self::Eight([0; 8]),
            (_, 2) => Self::Sized(&[]),
            (_, 5) => Self::Four([0; 4]),
            (_, other) => {
                return Err(Flaw::new(format_args!("it has a field of wire type {other}")));
            }
        };
        Ok((tag >> 3, like.another(input)?))
    }

    /// The next value that is written like this one.
    #[inline]
    pub(super) fn another(self, input: &mut Input<'m>) -> Fit<Self> {
        Ok(match self {
            Self::Varint(_) => Self::Varint(input.varint()?),
            Self::Eight(_) => Self::Eight(input.array()?),
            Self::Four(_) => Self::Four(input.array()?),
            Self::Sized(_) => {
                let length = usize::try_from(input.varint()?).unwrap_or(usize::MAX);
                Self::Sized(input.take(length)?)
            }
        })
    }

    /// What an absent field stands for.
    pub(super) fn zero(of: &Type) -> Self {
        match of {
            Type::Message(_) | Type::Scalar(Declared::String | Declared::Bytes) => Self::Sized(&[]),
            Type::Scalar(Declared::Double | Declared::Fixed64 | Declared::Sfixed64) => {
                Self::Eight([0; 8])
            }
            Type::Scalar(Declared::Float | Declared::Fixed32 | Declared::Sfixed32) => {
                Self::Four([0; 4])
            }
            Type::Scalar(_) | Type::Enum(_) => Self::Varint(0),
        }
    }

    pub(super) fn bytes(self) -> Fit<&'m [u8]> {
        if let Self::Sized(bytes) = self { Ok(bytes) } else { Err(of_another_type()) }
    }

    /// Protobuf's own libraries cut a number that is too wide for its type. This refuses it.
    #[inline]
    pub(super) fn scalar(self, declared: &Declared) -> Fit<Scalar<'m>> {
        let too_wide = |_| Flaw::new("the number has more than 32 bits");
        Ok(match (declared, self) {
            (Declared::Int32, _) => Scalar::Int(self.int32()?.into()),
            (Declared::Int64, Self::Varint(bits)) => Scalar::Int(bits.cast_signed()),
            (Declared::Uint32, Self::Varint(bits)) => {
                Scalar::Int(u32::try_from(bits).map_err(too_wide)?.into())
            }
            (Declared::Uint64, Self::Varint(bits)) => Scalar::Unsigned(bits),
            (Declared::Sint32, Self::Varint(bits)) => {
                Scalar::Int(i32::try_from(unzigzag(bits)).map_err(too_wide)?.into())
            }
            (Declared::Sint64, Self::Varint(bits)) => Scalar::Int(unzigzag(bits)),
            (Declared::Bool, Self::Varint(bits)) => Scalar::Boolean(bits != 0),
            (Declared::Double, Self::Eight(bytes)) => Scalar::Float(f64::from_le_bytes(bytes)),
            (Declared::Fixed64, Self::Eight(bytes)) => Scalar::Unsigned(u64::from_le_bytes(bytes)),
            (Declared::Sfixed64, Self::Eight(bytes)) => Scalar::Int(i64::from_le_bytes(bytes)),
            (Declared::Float, Self::Four(bytes)) => Scalar::Float(f32::from_le_bytes(bytes).into()),
            (Declared::Fixed32, Self::Four(bytes)) => Scalar::Int(u32::from_le_bytes(bytes).into()),
            (Declared::Sfixed32, Self::Four(bytes)) => {
                Scalar::Int(i32::from_le_bytes(bytes).into())
            }
            (Declared::String, Self::Sized(bytes)) => Scalar::Text(utf8(bytes)?),
            (Declared::Bytes, Self::Sized(bytes)) => Scalar::Bytes(bytes),
            _ => return Err(of_another_type()),
        })
    }

    pub(super) fn int64(self) -> Fit<i64> {
        if let Self::Varint(bits) = self { Ok(bits.cast_signed()) } else { Err(of_another_type()) }
    }

    pub(super) fn int32(self) -> Fit<i32> {
        i32::try_from(self.int64()?).map_err(|_| Flaw::new("the number has more than 32 bits"))
    }
}

fn of_another_type() -> Flaw {
    Flaw::new("it is written as another type than the schema says")
}
