//! The boundary to the JVM, and the only code that knows it.

#![allow(unsafe_code)]

mod array;
mod convert;
mod custom;
mod engine;
mod executor;
mod failure;
mod files;
mod gpu;
mod handles;
mod interruption;
mod model;
mod operators;
mod symbol;
mod transfer;

use failure::Failure;

use crate::memory::Block;
use crate::ops::Context;
use crate::tensor::{Shape, ShapeMode, show};

/// A Java `byte[]` of any size, copied into counted memory.
type Bytes = Block<u8>;

/// Defines the native methods of a Scala `object` in `org.apache.mxnet.internal.jni`. This is the one
/// wrapper: it converts arguments and results (see [`convert`]), and turns errors and panics into exceptions.
///
/// A body returns `Result<_, Failure>`. `fn name[env](..)` also binds the `jni::Env`.
macro_rules! natives {
    ($object:literal: $(
        $(#[$attribute:meta])*
        fn $name:ident $([$env:ident])? ($($argument:ident: $type:ty),* $(,)?) -> $result:ty $body:block
    )*) => {$(
        $(#[$attribute])*
        #[allow(non_snake_case, clippy::too_many_arguments)]
        // Exported, they would make the build of the unit tests compile the whole engine once more.
        #[cfg_attr(test, allow(dead_code))]
        #[cfg_attr(not(test), unsafe(export_name = concat!(
            "Java_org_apache_mxnet_internal_jni_", $object, "_00024_", stringify!($name)
        )))]
        extern "system" fn $name<'local>(
            mut unowned: ::jni::EnvUnowned<'local>,
            _object: ::jni::objects::JObject<'local>,
            $($argument: <$type as $crate::jni::convert::Argument<'local>>::Raw),*
        ) -> <$result as $crate::jni::convert::Reply<'local>>::Raw {
            use $crate::jni::{convert, failure};
            let outcome = unowned.with_env(|jvm| {
                $(let $argument = <$type as convert::Argument<'local>>::read(jvm, $argument)?;)*
                let result = failure::attempt::<$result>(|| {
                    $(let $env = &mut *jvm;)?
                    $body
                })?;
                convert::Reply::write(result, jvm)
            });
            failure::conclude(&mut unowned, outcome.into_outcome())
        }
    )*};
}
use natives;

fn shape_mode(numpy: bool) -> ShapeMode {
    if numpy { ShapeMode::NumPy } else { ShapeMode::Legacy }
}

/// The process's settings, under the calling thread's shape mode.
fn context(numpy: bool) -> Context<'static> {
    Context::new(shape_mode(numpy))
}

fn shape_of(dims: &[i64]) -> Result<Shape, Failure> {
    let extents = dims.iter().map(|&extent| usize::try_from(extent)).collect::<Result<_, _>>();
    extents.map_err(|_| failure!("the shape {} has a negative extent", show(dims)).into())
}
