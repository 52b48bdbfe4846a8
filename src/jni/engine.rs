//! `EngineNatives`: settings and accounts.

use std::hint::black_box;
use std::mem;

use env_logger::{Builder, Env};
use libloading::Library;

use super::{handles, natives};
use crate::cpu::{Cpu, Isa};
use crate::{cuda, memory};

natives! { "EngineNatives":
    fn buildId() -> String {
        // Kept in one piece, since packaging reads it from the file.
        Ok(black_box(env!("REMX_BUILD_ID")).to_owned())
    }

    /// The JVM unloads a library together with its class loader, but our worker threads outlive both.
    fn keepLoaded(file: String) -> () {
        // SAFETY: the file is this library, so opening it only counts one more user.
        let library = unsafe { Library::new(file.as_str()) };
        mem::forget(library.map_err(|error| failure!("cannot keep {file} loaded: {error}"))?);
        Ok(())
    }

    fn instructionSet() -> String {
        Ok(Cpu::configured().isa().name().to_owned())
    }

    fn configure(threads: i32, isa: Option<String>, max_bytes: i64) -> () {
        // A host program that embeds the engine may have its own logger already.
        let _ = Builder::from_env(Env::new().filter_or("REMX_LOG", "warn")).try_init();
        let named = |name: String| name.parse().and_then(|isa| Cpu::new(isa, 1));
        let isa = isa.map(named).transpose().map_err(|error| error.within("remx.isa"))?;
        let isa = isa.map_or_else(Isa::best, |cpu| cpu.isa());
        Cpu::new(isa, threads as usize).map_err(|error| error.within("remx.threads"))?.configure();
        memory::set_cap(max_bytes as usize);
        log::info!("{} kernels, {threads} threads, at most {max_bytes} bytes", isa.name());
        Ok(())
    }

    fn free(handle: i64) -> () {
        handles::remove(handle);
        Ok(())
    }

    fn liveObjects() -> i64 {
        Ok(handles::count() as i64)
    }

    fn liveBytes() -> i64 {
        Ok((memory::live_bytes() + cuda::live_bytes()) as i64)
    }

    fn liveHostBytes() -> i64 {
        Ok(memory::live_bytes() as i64)
    }
}
