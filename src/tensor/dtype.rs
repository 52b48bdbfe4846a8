//! Element types.

use std::convert::identity;
use std::fmt;
use std::str::FromStr;

use bytemuck::Pod;
use half::{bf16, f16};

use crate::{Error, Result};

/// The discriminants are MXNet's type ids, as in params files.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum DType {
    F32 = 0,
    F64 = 1,
    F16 = 2,
    U8 = 3,
    I32 = 4,
    I8 = 5,
    I64 = 6,
    /// Stored as a `u8` that is 0 or 1.
    Bool = 7,
    I16 = 8,
    U16 = 9,
    U32 = 10,
    U64 = 11,
    BF16 = 12,
}

/// Evaluates `$body` with `$T` as the Rust type that stores `$dtype`. The body is compiled twelve times, so it
/// should be one short loop: a kernel moves elements by their size, or computes in f32, f64 or i64.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(
            $dtype, $T => $body, F32: f32, F64: f64, F16: ::half::f16, BF16: ::half::bf16, I8: i8, I16: i16,
            I32: i32, I64: i64, U8 | Bool: u8, U16: u16, U32: u32, U64: u64
        )
    };
    ($dtype:expr, $T:ident => $body:expr, $($($variant:ident)|+: $element:ty),+) => {
        match $dtype {
            $($($crate::tensor::DType::$variant)|+ => {
                type $T = $element;
                $body
            })+
        }
    };
}

impl DType {
    pub const ALL: [Self; 13] = {
        use DType::*;
        [F32, F64, F16, U8, I32, I8, I64, Bool, I16, U16, U32, U64, BF16]
    };

    pub fn from_id(id: i32) -> Result<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.id() == id).ok_or_else(|| failure!("unknown dtype {id}"))
    }

    pub fn id(self) -> i32 {
        self as i32
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::F32 => "float32",
            Self::F64 => "float64",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::U8 => "uint8",
            Self::U16 => "uint16",
            Self::U32 => "uint32",
            Self::U64 => "uint64",
            Self::Bool => "bool",
        }
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16 | Self::BF16)
    }

    /// Otherwise it goes through i64, which would turn the upper half of uint64 negative.
    #[inline(always)]
    pub(super) fn converts_through_f64(self, to: Self) -> bool {
        self.is_float() || (self == Self::U64 && to.is_float())
    }
}

impl fmt::Display for DType {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::ALL
            .into_iter()
            .find(|dtype| dtype.name() == name)
            .ok_or_else(|| failure!("unknown dtype '{name}'"))
    }
}

/// A Rust type that stores a [`DType`]. Conversion to an integer truncates and wraps, as C does on x86.
pub trait Element: Pod + PartialOrd + Default + fmt::Debug + Send + Sync {
    const DTYPE: DType;

    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;

    #[inline(always)]
    fn cast<T: Element>(self) -> T {
        if Self::DTYPE.converts_through_f64(T::DTYPE) {
            T::from_f64(self.to_f64())
        } else {
            T::from_i64(self.to_i64())
        }
    }
}

macro_rules! primitive_elements {
    ($($element:ty: $dtype:ident from $from_f64:expr),+) => {$(
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                let narrowed: fn(f64) -> _ = $from_f64;
                narrowed(value) as Self
            }

            #[inline(always)]
            fn from_i64(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self as f64
            }

            #[inline(always)]
            fn to_i64(self) -> i64 {
                self as i64
            }
        }
    )+};
}

primitive_elements!(
    f32: F32 from identity, f64: F64 from identity, i8: I8 from truncated, i16: I16 from truncated,
    i32: I32 from identity, i64: I64 from identity, u8: U8 from truncated, u16: U16 from truncated,
    u32: U32 from |value| value as i64,
    u64: U64 from |value| if value > 0.0 { value as u64 } else { value as i64 as u64 }
);

#[inline(always)]
fn truncated(value: f64) -> i32 {
    value as i32
}

macro_rules! half_elements {
    ($($element:ty: $dtype:ident),+) => {$(
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }

            #[inline]
            fn from_i64(value: i64) -> Self {
                Self::from_f32(value as f32)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.to_f32().into()
            }

            #[inline]
            fn to_i64(self) -> i64 {
                self.to_f32() as i64
            }
        }
    )+};
}

half_elements!(f16: F16, bf16: BF16);
