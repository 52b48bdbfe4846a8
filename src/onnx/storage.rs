//! Where a model's bytes are: its own file, and the files of external data beside it.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, Result};

/// A file is read and never mapped, since a mapped file that shrinks ends the process.
pub enum Contents<'a> {
    File(File, usize),
    Memory(&'a [u8]),
}

impl Contents<'_> {
    pub fn open(path: &Path) -> Result<Self> {
        // Opening a pipe would wait for ever.
        let metadata = fs::metadata(path).map_err(Error::failed)?;
        ensure!(metadata.is_file(), "it is not a file");
        let len = usize::try_from(metadata.len()).map_err(Error::failed)?;
        Ok(Self::File(File::open(path).map_err(Error::failed)?, len))
    }

    pub fn len(&self) -> usize {
        match self {
            Self::File(_, len) => *len,
            Self::Memory(bytes) => bytes.len(),
        }
    }

    /// The range lies within the contents.
    pub fn read_at(&self, offset: usize, target: &mut [u8]) -> Result<()> {
        match self {
            Self::File(file, _) => {
                let mut file = file;
                file.seek(SeekFrom::Start(offset as u64))
                    .and_then(|_| file.read_exact(target))
                    .map_err(Error::failed)
            }
            Self::Memory(bytes) => {
                target.copy_from_slice(&bytes[offset..][..target.len()]);
                Ok(())
            }
        }
    }
}

pub enum Neighbours<'a> {
    /// The files beside the model at this path.
    OnDisk(PathBuf),
    /// By their paths from the model's folder, with `/` between the parts.
    InMemory(HashMap<&'a str, &'a [u8]>),
}

pub struct Storage<'a> {
    pub model: Contents<'a>,
    neighbours: Neighbours<'a>,
    /// Only one is kept open, since a model may have a file for each of thousands of tensors.
    latest: Mutex<Option<(String, Arc<Contents<'static>>)>>,
}

impl<'a> Storage<'a> {
    pub fn new(model: Contents<'a>, neighbours: Neighbours<'a>) -> Self {
        Self { model, neighbours, latest: Mutex::default() }
    }

    pub fn external(&self, location: &str) -> Result<Arc<Contents<'a>>> {
        let name = relative_name(location)?;
        let contents = match &self.neighbours {
            Neighbours::OnDisk(model) => self.file_beside(model, name),
            Neighbours::InMemory(files) => match files.get(&*name) {
                Some(&bytes) => Ok(Arc::new(Contents::Memory(bytes))),
                None => Err(failure!("it was not given with the model")),
            },
        };
        contents.map_err(|error| error.within(format_args!("the external data '{location}'")))
    }

    fn file_beside(&self, model: &Path, name: String) -> Result<Arc<Contents<'static>>> {
        let mut latest = self.latest.lock();
        if let Some((_, contents)) = latest.as_ref().filter(|(known, _)| *known == name) {
            return Ok(contents.clone());
        }
        let contents = Arc::new(Contents::open(&resolve(model, &name)?)?);
        *latest = Some((name, contents.clone()));
        Ok(contents)
    }
}

/// A location in its plainest spelling, if it stays within the model's folder on every system.
pub fn relative_name(location: &str) -> Result<String> {
    let outside = || failure!("the external data '{location}' lies outside the model's folder");
    if location.starts_with(['/', '\\']) || location.get(1..2) == Some(":") {
        return Err(outside());
    }
    let mut parts = Vec::new();
    for part in location.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    ensure!(!parts.is_empty(), "the external data has no location");
    Ok(parts.join("/"))
}

/// The real path of a file beside the model. A link may lead only to where the model's own files are kept.
fn resolve(model: &Path, name: &str) -> Result<PathBuf> {
    let real = |path: &Path| fs::canonicalize(path).map_err(Error::failed);
    let folder = real(model.parent().unwrap_or(model))?;
    let (path, real_model) = (real(&folder.join(name))?, real(model)?);
    let is_kept_with_model = path.starts_with(&folder)
        || path.parent() == real_model.parent()
        || hub_blob_folders(&folder).any(|blobs| path.starts_with(blobs));
    ensure!(is_kept_with_model, "it is a link that leads out of the model's folder");
    Ok(path)
}

/// In the hub's cache, the files of `models--*/snapshots` are links to the repository's blobs or the whole cache's.
fn hub_blob_folders(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_repository =
        |path: &&Path| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("models--"));
    let snapshots = folder.ancestors().filter(|path| path.ends_with("snapshots"));
    let repository = snapshots.filter_map(Path::parent).find(is_repository);
    repository
        .into_iter()
        .flat_map(|repository| repository.ancestors().take(2))
        .map(|path| path.join("blobs"))
}
