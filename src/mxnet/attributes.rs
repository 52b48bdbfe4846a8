//! Typed attributes, read from the text that MXNet's front ends write.

use std::ops::Deref;

use smallvec::SmallVec;

use crate::Result;
use crate::tensor::DType;

/// The attributes of one call, as keys and text.
pub type Settings<'a> = [(&'a str, &'a str)];

/// The type that an attribute has in the generated JVM functions.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum AttributeKind {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Text,
    Shape,
    Tuple,
}

#[derive(Clone, Copy, Debug)]
pub struct Attribute {
    pub name: &'static str,
    pub kind: AttributeKind,
    /// `None` if the attribute is required.
    pub default: Option<&'static str>,
}

impl Attribute {
    /// `field` may be a raw identifier, for attributes named `type` or `match`.
    pub(crate) const fn new(field: &'static str, kind: AttributeKind, default: &[&'static str]) -> Self {
        let name = if let [b'r', b'#', ..] = field.as_bytes() { field.split_at(2).1 } else { field };
        Self { name, kind, default: default.first().copied() }
    }

    pub(crate) fn read<T: AttributeValue>(&self, settings: &Settings<'_>) -> Result<T> {
        let name = self.name;
        let given = settings.iter().rfind(|(key, _)| *key == name).map(|(_, text)| *text);
        // Python's front end writes `None` for an attribute that is to keep its default.
        let parse_given = |text: &str| {
            T::parse(text.trim()).or_else(|| self.default.filter(|_| text == "None").and_then(T::parse))
        };
        match given.or(self.default) {
            Some(text) => {
                parse_given(text).ok_or_else(|| failure!("{name} is '{text}', not {}", T::expected()))
            }
            None => bail!("the attribute {name} is required"),
        }
    }
}

/// A struct made by `attributes!`.
pub trait Attributes: Sized {
    const DECLARED: &'static [Attribute];

    fn read(settings: &Settings<'_>) -> Result<Self>;
}

impl Attributes for () {
    const DECLARED: &'static [Attribute] = &[];

    fn read(_: &Settings<'_>) -> Result<Self> {
        Ok(())
    }
}

/// Declares a struct of attributes, in the order of MXNet's arguments. A default is spelled as a user
/// would spell the value, and a field without one is required.
macro_rules! attributes {
    ($(
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident { $($(#[$field_meta:meta])* $field:ident: $type:ty $(= $default:literal)?),* $(,)? }
    )+) => {$(
        $(#[$meta])*
        // Names are MXNet's, and some, such as its cuDNN hints, are accepted only to be ignored.
        #[allow(dead_code, non_snake_case)]
        #[derive(Clone, Debug)]
        $visibility struct $name {
            $($(#[$field_meta])* pub(crate) $field: $type,)*
        }

        impl $crate::mxnet::Attributes for $name {
            const DECLARED: &'static [$crate::mxnet::Attribute] = &[$($crate::mxnet::Attribute::new(
                stringify!($field),
                <$type as $crate::mxnet::AttributeValue>::KIND,
                &[$($default)?],
            )),*];

            fn read(settings: &$crate::mxnet::Settings<'_>) -> $crate::Result<Self> {
                let mut declared = Self::DECLARED.iter();
                Ok(Self { $($field: declared.next().expect("one for each field").read(settings)?),* })
            }
        }
    )+};
}

/// Declares an enum that an attribute names by one of several words.
macro_rules! choices {
    ($($(#[$meta:meta])* $visibility:vis enum $name:ident { $($variant:ident = $($word:literal)|+),+ $(,)? })+) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Eq, PartialEq)]
        $visibility enum $name {
            $($variant),+
        }

        impl $crate::mxnet::AttributeValue for $name {
            const KIND: $crate::mxnet::AttributeKind = $crate::mxnet::AttributeKind::Text;

            fn parse(text: &str) -> Option<Self> {
                match text {
                    $($($word)|+ => Some(Self::$variant),)+
                    _ => None,
                }
            }

            fn expected() -> String {
                format!("one of {}", [$($($word),+),+].join(", "))
            }
        }
    )+};
}

pub trait AttributeValue: Sized {
    const KIND: AttributeKind;

    fn parse(text: &str) -> Option<Self>;
    fn expected() -> String;
}

macro_rules! scalar_values {
    ($($type:ty: $kind:ident, $expected:literal, $parse:expr;)+) => {$(
        impl AttributeValue for $type {
            const KIND: AttributeKind = AttributeKind::$kind;

            fn parse(text: &str) -> Option<Self> {
                $parse(text)
            }

            fn expected() -> String {
                $expected.to_owned()
            }
        }
    )+};
}

scalar_values! {
    i32: Int, "a 32-bit integer", integer;
    usize: Int, "an integer from 0 to 2147483647", |text| integer::<i32>(text)?.try_into().ok();
    i64: Long, "an integer", integer;
    u64: Long, "an integer of 0 or more", integer;
    f32: Float, "a number", |text: &str| text.parse().ok();
    f64: Double, "a number", |text: &str| text.parse().ok();
    bool: Boolean, "true or false", boolean;
    String: Text, "text", |text: &str| Some(text.to_owned());
    DType: Text, "a dtype such as float32", |text: &str| text.parse().ok();
}

/// Python 2 wrote its long integers as `3L`.
fn integer<T: std::str::FromStr>(text: &str) -> Option<T> {
    text.strip_suffix('L').unwrap_or(text).parse().ok()
}

fn boolean(text: &str) -> Option<bool> {
    let is = |word: &str, digit: &str| text.eq_ignore_ascii_case(word) || text == digit;
    if is("true", "1") { Some(true) } else { is("false", "0").then_some(false) }
}

impl<T: AttributeValue> AttributeValue for Option<T> {
    const KIND: AttributeKind = T::KIND;

    fn parse(text: &str) -> Option<Self> {
        if text == "None" { Some(None) } else { T::parse(text).map(Some) }
    }

    fn expected() -> String {
        format!("{} or None", T::expected())
    }
}

macro_rules! list_values {
    ($($(#[$meta:meta])* $name:ident<T = $item:ty>: $kind:ident;)+) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name<T = $item>(pub SmallVec<[T; 4]>);

        impl<T> Deref for $name<T> {
            type Target = [T];

            fn deref(&self) -> &[T] {
                &self.0
            }
        }

        impl<T: AttributeValue> AttributeValue for $name<T> {
            const KIND: AttributeKind = AttributeKind::$kind;

            fn parse(text: &str) -> Option<Self> {
                list(text).map(Self)
            }

            fn expected() -> String {
                format!("a tuple whose items are each {}", T::expected())
            }
        }
    )+};
}

list_values! {
    /// A list that the JVM passes as a `Shape`: `Dims<usize>` for sizes, `Dims<Option<i64>>` for slices.
    Dims<T = i64>: Shape;
    /// Any other list.
    Tuple<T = f32>: Tuple;
}

/// Reads `(3, 3)`, `[3,3]`, `(3,)`, `()` or a bare `3`.
fn list<T: AttributeValue>(text: &str) -> Option<SmallVec<[T; 4]>> {
    let between = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let Some(items) = between('(', ')').or_else(|| between('[', ']')) else {
        return T::parse(text).map(|item| SmallVec::from_iter([item]));
    };
    items.trim().split_terminator(',').map(|item| T::parse(item.trim())).collect()
}
