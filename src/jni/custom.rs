//! Operators that are written on the JVM. The objects are those of `internal.symbols.CustomBridge`.

use std::cell::Cell;
use std::sync::Arc;

use jni::objects::{JObject, JThrowable};
use jni::refs::Global;
use jni::{Env, JavaVM, jni_sig, jni_str};

use super::convert::{FromObject, Reply, ToObject};
use super::{Failure, natives};
use crate::mxnet::{CustomKernel, CustomSignature, CustomType, register_custom};
use crate::tensor::{Array, DType, Spec, Tensor};
use crate::{Error, ErrorKind, Result};

thread_local! {
    /// What the latest [`ErrorKind::Thrown`] stands for. It cannot stay pending, since the engine may call the JVM again.
    static THROWN: Cell<Option<Global<JThrowable<'static>>>> = const { Cell::new(None) };
}

pub(super) fn take_thrown() -> Option<Global<JThrowable<'static>>> {
    THROWN.take()
}

natives! { "CustomNatives":
    fn register[env](name: String, bridge: JObject<'local>) -> () {
        register_custom(&name, Arc::new(Bridge(env.new_global_ref(&bridge)?)));
        Ok(())
    }
}

struct Bridge(Global<JObject<'static>>);

/// Runs `call` on the thread that has called the engine.
fn call_back<R>(call: impl FnOnce(&mut Env<'_>) -> Result<R, Failure>) -> Result<R> {
    let catching = |env: &mut Env<'_>| {
        let outcome = call(env);
        let Some(thrown) = env.exception_occurred() else { return outcome };
        env.exception_clear();
        THROWN.set(Some(env.new_global_ref(&thrown)?));
        Err(Error::new(ErrorKind::Thrown, "the operator has thrown an exception").into())
    };
    let outcome =
        JavaVM::singleton().map_err(Failure::from).and_then(|jvm| jvm.attach_current_thread(catching));
    outcome.map_err(|failure| match failure {
        Failure::Engine(error) => error,
        other => Error::failed(other),
    })
}

fn ids(dtypes: impl Iterator<Item = DType>) -> Vec<i32> {
    dtypes.map(DType::id).collect()
}

impl CustomType for Bridge {
    fn signature(&self, keywords: &[String]) -> Result<CustomSignature> {
        call_back(|env| {
            let keywords = keywords.to_vec().to_object(env)?;
            let (arguments, signature) =
                ([(&keywords).into()], jni_sig!("([Ljava/lang/String;)[[Ljava/lang/String;"));
            let names = env.call_method(&self.0, jni_str!("names"), signature, &arguments)?.l()?;
            let names: [_; 3] = Vec::<Vec<String>>::from_object(env, &names)?
                .try_into()
                .expect("the bridge gives three lists");
            let is_loss = env
                .call_method(&self.0, jni_str!("isLoss"), jni_sig!("([Ljava/lang/String;)Z"), &arguments)?
                .z()?;
            let [arguments, outputs, states] = names;
            Ok(CustomSignature { arguments, outputs, states, is_loss })
        })
    }

    fn shapes(&self, keywords: &[String], arguments: Vec<Vec<i64>>) -> Result<Vec<Vec<i64>>> {
        call_back(|env| {
            let given = [keywords.to_vec().to_object(env)?, arguments.to_object(env)?];
            let signature = jni_sig!("([Ljava/lang/String;[[J)[[J");
            let found = env
                .call_method(&self.0, jni_str!("shapes"), signature, &given.each_ref().map(Into::into))?
                .l()?;
            Vec::from_object(env, &found)
        })
    }

    fn dtypes(&self, keywords: &[String], arguments: &[DType]) -> Result<Vec<DType>> {
        let found = call_back(|env| {
            let given = [keywords.to_vec().to_object(env)?, ids(arguments.iter().copied()).to_object(env)?];
            let signature = jni_sig!("([Ljava/lang/String;[I)[I");
            let found = env
                .call_method(&self.0, jni_str!("dtypes"), signature, &given.each_ref().map(Into::into))?
                .l()?;
            Vec::<i32>::from_object(env, &found)
        })?;
        found.into_iter().map(DType::from_id).collect()
    }

    fn create(&self, keywords: &[String], arguments: &[Spec]) -> Result<Arc<dyn CustomKernel>> {
        let extents = |spec: &Spec| Vec::from_iter(spec.shape().iter().map(|&extent| extent as i64));
        let (shapes, dtypes) =
            (Vec::from_iter(arguments.iter().map(extents)), ids(arguments.iter().map(Spec::dtype)));
        let kernel = call_back(|env| {
            let given = [keywords.to_vec().to_object(env)?, shapes.to_object(env)?, dtypes.to_object(env)?];
            let signature = jni_sig!("([Ljava/lang/String;[[J[I)Ljava/lang/Object;");
            let kernel = env
                .call_method(&self.0, jni_str!("create"), signature, &given.each_ref().map(Into::into))?
                .l()?;
            Ok(env.new_global_ref(&kernel)?)
        })?;
        Ok(Arc::new(Self(kernel)))
    }
}

/// New handles, which the callee takes charge of.
fn handles<'local>(env: &mut Env<'local>, arrays: &[Tensor]) -> Result<JObject<'local>, Failure> {
    Ok(Vec::from_iter(arrays.iter().map(|tensor| Arc::new(Array::from(tensor.clone())))).write(env)?.into())
}

impl CustomKernel for Bridge {
    fn forward(&self, is_training: bool, arrays: &[Tensor]) -> Result<()> {
        call_back(|env| {
            let arrays = handles(env, arrays)?;
            env.call_method(
                &self.0,
                jni_str!("forward"),
                jni_sig!("(Z[J)V"),
                &[is_training.into(), (&arrays).into()],
            )?;
            Ok(())
        })
    }

    fn backward(&self, wanted: &[bool], arrays: &[Tensor]) -> Result<()> {
        call_back(|env| {
            let given = [
                Vec::from_iter(wanted.iter().copied().map(i32::from)).to_object(env)?,
                handles(env, arrays)?,
            ];
            env.call_method(
                &self.0,
                jni_str!("backward"),
                jni_sig!("([I[J)V"),
                &given.each_ref().map(Into::into),
            )?;
            Ok(())
        })
    }
}
