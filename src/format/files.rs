//! Whole files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::memory::Block;
use crate::{Error, Result};

/// Gives `read` the open file and its length.
pub(super) fn with_file<T>(path: &Path, read: impl FnOnce(File, u64) -> Result<T>) -> Result<T> {
    let opened = File::open(path).and_then(|file| Ok((file.metadata()?.len(), file))).map_err(Error::failed);
    opened.and_then(|(len, file)| read(file, len)).map_err(|error| error.within(path.display()))
}

/// Gives `parse` the file's bytes, in counted memory.
pub fn read_file<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    with_file(path, |mut file, len| {
        let mut bytes = Block::for_overwrite(usize::try_from(len).map_err(Error::failed)?)?;
        file.read_exact(&mut bytes).map_err(Error::failed)?;
        parse(&bytes)
    })
}

/// Writes beside `path` and then renames, so that a failure leaves the former file whole.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    static DRAFTS: AtomicUsize = AtomicUsize::new(0);
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let former = fs::metadata(&target).ok();
    let write_to = |path: &Path| {
        let mut writer = BufWriter::new(File::create(path)?);
        write(&mut writer)?;
        writer.flush()
    };
    let outcome = if former.as_ref().is_some_and(|former| !former.is_file()) {
        // A pipe or a device must stay what it is.
        write_to(&target)
    } else {
        let draft = target.with_file_name(format!(
            ".remx-{}-{}.tmp",
            std::process::id(),
            DRAFTS.fetch_add(1, Relaxed)
        ));
        write_to(&draft)
            .and_then(|()| former.map_or(Ok(()), |former| fs::set_permissions(&draft, former.permissions())))
            .and_then(|()| fs::rename(&draft, &target))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    };
    outcome.map_err(|error| failure!("cannot write {}: {error}", path.display()))
}
