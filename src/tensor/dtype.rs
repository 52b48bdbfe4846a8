//! Element types.

use std::fmt;
use std::str::FromStr;

use bytemuck::Pod;
use half::f16;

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
}

/// Evaluates `$body` with `$T` as the Rust type that stores `$dtype`.
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!($dtype, $T => $body, F32: f32, F64: f64, F16: ::half::f16, U8 | Bool: u8, I32: i32, I8: i8, I64: i64)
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
    const ALL: [Self; 8] =
        [Self::F32, Self::F64, Self::F16, Self::U8, Self::I32, Self::I8, Self::I64, Self::Bool];

    pub fn from_id(id: i32) -> Result<Self> {
        Self::ALL.into_iter().find(|dtype| dtype.id() == id).ok_or_else(|| failure!("unknown dtype {id}"))
    }

    pub fn id(self) -> i32 {
        self as i32
    }

    pub fn name(self) -> &'static str {
        ["float32", "float64", "float16", "uint8", "int32", "int8", "int64", "bool"][self as usize]
    }

    /// Bytes per element.
    pub fn size(self) -> usize {
        with_element!(self, T => size_of::<T>())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::F16)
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
        if Self::DTYPE.is_float() { T::from_f64(self.to_f64()) } else { T::from_i64(self.to_i64()) }
    }
}

macro_rules! primitive_elements {
    ($($element:ty: $dtype:ident through $wide:ty),+) => {$(
        impl Element for $element {
            const DTYPE: DType = DType::$dtype;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $wide as Self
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
    f32: F32 through f32, f64: F64 through f64, u8: U8 through i32, i8: I8 through i32, i32: I32 through i32,
    i64: I64 through i64
);

impl Element for f16 {
    const DTYPE: DType = DType::F16;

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
