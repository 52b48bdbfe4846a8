//! Whole files, with errors that name them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{self, Path, PathBuf};

use parking_lot::Mutex;
use tempfile::NamedTempFile;

use crate::memory::Block;
use crate::{Error, Result};

const DRAFT_PREFIX: &str = ".remx-";
const DRAFT_SUFFIX: &str = ".tmp";

/// Gives `read` the open file and its length.
pub fn with_file<T>(path: &Path, read: impl FnOnce(File, u64) -> Result<T>) -> Result<T> {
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

/// Writes a draft beside `path`, syncs it and renames it, so that `path` is whole whenever the process or the
/// machine stops. The draft of a killed process is removed by the next save into that folder.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    replace(path, write).map_err(|error| failure!("cannot write {}: {error}", path.display()))
}

fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let target = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
    let fill = |file: &File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer)?;
        writer.flush()
    };
    let former = fs::metadata(&target).ok();
    if former.as_ref().is_some_and(|former| !former.is_file()) {
        // A pipe or a device must stay what it is.
        return fill(&File::create(&target)?);
    }
    let folder = target.parent().ok_or(io::ErrorKind::InvalidFilename)?;
    remove_abandoned_drafts(folder);
    let draft = locked_draft(folder)?;
    if let Some(former) = former {
        // A rename would replace even a file that its owner has protected.
        File::options().write(true).open(&target)?;
        draft.as_file().set_permissions(former.permissions())?;
    }
    fill(draft.as_file())?;
    draft.as_file().sync_all()?;
    draft.persist(&target)?;
    // Not every system can sync a folder, and the file is whole either way.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

/// The lock ends with the process, and so tells a draft in use from an abandoned one.
fn locked_draft(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let draft = tempfile::Builder::new()
            .prefix(DRAFT_PREFIX)
            .suffix(DRAFT_SUFFIX)
            .make_in(folder, |path| File::create_new(path))?;
        // Where there are no locks, no one can take the draft for abandoned either.
        let _ = draft.as_file().lock();
        // Another save may have removed it just before it was locked.
        if draft.path().try_exists()? {
            return Ok(draft);
        }
    }
}

fn remove_abandoned_drafts(folder: &Path) {
    /// A larger folder is listed once for a run of saves, which would otherwise take quadratic time.
    const MANY_FILES: usize = 1000;
    static CROWDED_FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);

    if CROWDED_FOLDER.lock().as_deref() == Some(folder) {
        return;
    }
    let mut count = 0;
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        count += 1;
        if is_draft(&entry)
            && let Ok(draft) = File::options().read(true).write(true).open(entry.path())
            && draft.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    if count > MANY_FILES {
        *CROWDED_FOLDER.lock() = Some(folder.to_owned());
    }
}

fn is_draft(entry: &fs::DirEntry) -> bool {
    let is_named = |name: &str| name.starts_with(DRAFT_PREFIX) && name.ends_with(DRAFT_SUFFIX);
    entry.file_name().to_str().is_some_and(is_named) && entry.file_type().is_ok_and(|kind| kind.is_file())
}
