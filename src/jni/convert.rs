//! The Rust types that native methods take and give.
//!
//! | Rust | Scala |
//! |---|---|
//! | `bool`, `i32`, `i64`, `f32`, `f64`, `String`, `()` | the same |
//! | `Vec` or `Block` of numbers; `Vec` of strings or of such vectors | `Array` |
//! | `Option` of an object | the object, or null |
//! | `Arc<T>`, `Vec<Arc<T>>`, `Option<Arc<T>>` | a handle, an array of them, a handle or 0 |
//! | `JObject`, `JPrimitiveArray`, `JByteBuffer` | the object itself, not copied |
//!
//! The casts below are sound because each Scala declaration has the types of its Rust definition.

use std::any::Any;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use jni::objects::{JByteBuffer, JLongArray, JObject, JObjectArray, JPrimitiveArray, JString, TypeArray};
use jni::strings::JNIStr;
use jni::{Env, jni_str};

use super::{Failure, handles};
use crate::memory::Block;

type Result<T> = std::result::Result<T, Failure>;

pub(super) trait Argument<'local>: Sized {
    type Raw;

    fn read(env: &mut Env<'local>, raw: Self::Raw) -> Result<Self>;
}

pub(super) trait Reply<'local> {
    type Raw: Default;

    fn write(self, env: &mut Env<'local>) -> Result<Self::Raw>;
}

macro_rules! passed_as_they_are {
    ($($type:ty),+) => {$(
        impl<'local> Argument<'local> for $type {
            type Raw = Self;

            fn read(_: &mut Env<'local>, raw: Self) -> Result<Self> {
                Ok(raw)
            }
        }

        impl<'local> Reply<'local> for $type {
            type Raw = Self;

            fn write(self, _: &mut Env<'local>) -> Result<Self> {
                Ok(self)
            }
        }
    )+};
}

passed_as_they_are!((), bool, i32, i64, f32, f64, JObject<'local>, JByteBuffer<'local>);
passed_as_they_are!(JPrimitiveArray<'local, i8>, JPrimitiveArray<'local, i32>, JPrimitiveArray<'local, i64>);
passed_as_they_are!(JPrimitiveArray<'local, f32>, JPrimitiveArray<'local, f64>);

impl<'local, T: Any + Send + Sync> Argument<'local> for Arc<T> {
    type Raw = i64;

    fn read(_: &mut Env<'local>, handle: i64) -> Result<Self> {
        handles::get(handle)
    }
}

impl<'local, T: Any + Send + Sync> Reply<'local> for Arc<T> {
    type Raw = i64;

    fn write(self, _: &mut Env<'local>) -> Result<i64> {
        Ok(handles::insert(self))
    }
}

impl<'local, T: Any + Send + Sync> Argument<'local> for Option<Arc<T>> {
    type Raw = i64;

    fn read(_: &mut Env<'local>, handle: i64) -> Result<Self> {
        (handle != handles::NONE).then(|| handles::get(handle)).transpose()
    }
}

impl<'local, T: Any + Send + Sync> Reply<'local> for Option<Arc<T>> {
    type Raw = i64;

    fn write(self, _: &mut Env<'local>) -> Result<i64> {
        Ok(self.map_or(handles::NONE, handles::insert))
    }
}

impl<'local, T: Any + Send + Sync> Argument<'local> for Vec<Arc<T>> {
    type Raw = JObject<'local>;

    fn read(env: &mut Env<'local>, raw: JObject<'local>) -> Result<Self> {
        Vec::<i64>::read(env, raw)?.into_iter().map(handles::get).collect()
    }
}

impl<'local, T: Any + Send + Sync> Reply<'local> for Vec<Arc<T>> {
    type Raw = JLongArray<'local>;

    fn write(self, env: &mut Env<'local>) -> Result<JLongArray<'local>> {
        // The array comes first: were the heap full, handles made before it would leak.
        let array = JLongArray::new(env, self.len())?;
        array.set_region(env, 0, &self.into_iter().map(handles::insert).collect::<Vec<_>>())?;
        Ok(array)
    }
}

/// A value that is copied out of a Java object, which is not null.
pub(super) trait FromObject: Sized {
    fn from_object(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Self>;
}

/// A value that is copied into a new Java object.
pub(super) trait ToObject {
    fn to_object<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>>;
}

/// A value that can be an element of a Java array of objects.
pub(super) trait Nestable {
    const CLASS: &'static JNIStr;
}

impl<'local, T: FromObject> Argument<'local> for Option<T> {
    type Raw = JObject<'local>;

    fn read(env: &mut Env<'local>, raw: JObject<'local>) -> Result<Self> {
        (!raw.is_null()).then(|| T::from_object(env, &raw)).transpose()
    }
}

impl<'local, T: FromObject> Argument<'local> for T {
    type Raw = JObject<'local>;

    fn read(env: &mut Env<'local>, raw: JObject<'local>) -> Result<Self> {
        Option::<T>::read(env, raw)?.ok_or(Failure::Null)
    }
}

impl<'local, T: ToObject> Reply<'local> for T {
    type Raw = JObject<'local>;

    fn write(self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        self.to_object(env)
    }
}

impl<T: ToObject> ToObject for Option<T> {
    fn to_object<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        self.as_ref().map_or(Ok(JObject::null()), |value| value.to_object(env))
    }
}

impl<T: Nestable> Nestable for Option<T> {
    const CLASS: &'static JNIStr = T::CLASS;
}

impl FromObject for String {
    fn from_object(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Self> {
        // SAFETY: the object is a `String`, and the alias ends with this call.
        Ok(unsafe { JString::from_raw(env, object.as_raw()) }.try_to_string(env)?)
    }
}

impl ToObject for String {
    fn to_object<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        Ok(JString::new(env, self)?.into())
    }
}

impl Nestable for String {
    const CLASS: &'static JNIStr = jni_str!("java/lang/String");
}

impl<T: FromObject> FromObject for Vec<T> {
    fn from_object(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Self> {
        // SAFETY: the object is an array of objects, and the alias ends with this call.
        let array = unsafe { JObjectArray::<JObject>::from_raw(env, object.as_raw()) };
        let len = array.len(env)?;
        let mut values = vec_with_room(len)?;
        for index in 0..len {
            let element = array.get_element(env, index)?;
            if element.is_null() {
                return Err(Failure::Null);
            }
            values.push(T::from_object(env, &element)?);
            env.delete_local_ref(element);
        }
        Ok(values)
    }
}

impl<T: ToObject + Nestable> ToObject for Vec<T> {
    fn to_object<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>> {
        let array = env.new_object_array(java_len(self.len())?, T::CLASS, JObject::null())?;
        for (index, value) in self.iter().enumerate() {
            let element = value.to_object(env)?;
            array.set_element(env, index, &element)?;
            env.delete_local_ref(element);
        }
        Ok(array.into())
    }
}

macro_rules! primitive_arrays {
    ($($element:ty as $java:ty: $class:literal),+) => {$(
        impl FromObject for Vec<$element> {
            fn from_object(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Self> {
                read_array::<$java, _>(env, object, |len| {
                    let mut values = vec_with_room(len)?;
                    values.resize(len, <$element>::default());
                    Ok(values)
                })
            }
        }

        impl FromObject for Block<$element> {
            fn from_object(env: &mut Env<'_>, object: &JObject<'_>) -> Result<Self> {
                read_array::<$java, _>(env, object, |len| Ok(Block::for_overwrite(len)?))
            }
        }

        impl ToObject for Vec<$element> {
            fn to_object<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>> {
                Ok(new_array::<$java>(env, cast_slice(self))?.into())
            }
        }

        impl ToObject for Block<$element> {
            fn to_object<'local>(&self, env: &mut Env<'local>) -> Result<JObject<'local>> {
                Ok(new_array::<$java>(env, cast_slice(self))?.into())
            }
        }

        impl Nestable for Vec<$element> {
            const CLASS: &'static JNIStr = jni_str!($class);
        }
    )+};
}

primitive_arrays!(u8 as i8: "[B", i32 as i32: "[I", i64 as i64: "[J", f32 as f32: "[F", f64 as f64: "[D");

fn read_array<J: TypeArray + Pod, C: std::ops::DerefMut<Target = [impl Pod]>>(
    env: &Env<'_>,
    object: &JObject<'_>,
    allocate: impl FnOnce(usize) -> Result<C>,
) -> Result<C> {
    // SAFETY: the object is an array of `J`, and the alias ends with this call.
    let array = unsafe { JPrimitiveArray::<J>::from_raw(env, object.as_raw()) };
    let mut values = allocate(array.len(env)?)?;
    array.get_region(env, 0, cast_slice_mut(&mut values))?;
    Ok(values)
}

pub(super) fn new_array<'local, J: TypeArray>(
    env: &mut Env<'local>,
    values: &[J],
) -> Result<JPrimitiveArray<'local, J>> {
    java_len(values.len())?;
    let array = JPrimitiveArray::<J>::new(env, values.len())?;
    array.set_region(env, 0, values)?;
    Ok(array)
}

pub(super) fn java_len(len: usize) -> Result<i32> {
    i32::try_from(len).map_err(|_| failure!("{len} elements are too many for a JVM array").into())
}

fn vec_with_room<T>(len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values.try_reserve_exact(len).map_err(|error| failure!("cannot copy {len} elements: {error}"))?;
    Ok(values)
}
