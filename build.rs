//! Stamps the build id, a hash of the engine's sources, that the JVM loader compares with its jar's.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for input in ["Cargo.toml", "src"] {
        println!("cargo::rerun-if-changed={input}");
        hash_contents(Path::new(input), &mut hasher)?;
    }
    println!("cargo::rustc-env=REMX_BUILD_ID=remx-build-{:016x}", hasher.finish());
    Ok(())
}

fn hash_contents(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if !path.is_dir() {
        hasher.write(&fs::read(path)?);
        return Ok(());
    }
    let mut children = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    children.sort();
    children.iter().try_for_each(|child| hash_contents(child, hasher))
}
