//! What is kept on disk between processes: compiled kernels, and the outcomes of trials.
//!
//! An entry is a file, named by a hash of its key. It starts with a hash of the key and the contents, so one that is
//! damaged, or was cut short by a crash, counts as absent. Nothing fails for want of the cache.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::Once;

use super::Settings;

const EXTENSION: &str = "remx";
/// Beyond this, the oldest entries go.
const MOST_BYTES: u64 = 256 << 20;
/// What even a small file takes on disk.
const BLOCK_BYTES: u64 = 4096;

pub(super) struct Cache {
    folder: Option<PathBuf>,
    /// The GPU and the versions of the libraries, which are part of every key.
    machine: String,
    pruned: Once,
    warned: Once,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Cache {
    pub fn new(machine: String) -> Self {
        let folder = Settings::configured().cache.clone();
        let machine = format!("remx {}, {machine}", env!("CARGO_PKG_VERSION"));
        Self { folder, machine, pruned: Once::new(), warned: Once::new() }
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        fs::File::open(self.file(key)?).ok()?.take(MOST_BYTES).read_to_end(&mut bytes).ok()?;
        let (seal, contents) = bytes.split_first_chunk()?;
        (*seal == self.seal(key, contents)).then(|| contents.to_vec())
    }

    pub fn put(&self, key: &str, contents: &[u8]) {
        let Some((folder, file)) = self.folder.as_ref().zip(self.file(key)) else { return };
        let write = || -> io::Result<()> {
            fs::create_dir_all(folder)?;
            self.pruned.call_once(|| self.prune());
            let mut draft = tempfile::Builder::new().suffix(&format!(".{EXTENSION}")).tempfile_in(folder)?;
            draft.write_all(&[&self.seal(key, contents), contents].concat())?;
            draft.persist(&file)?;
            Ok(())
        };
        if let Err(error) = write() {
            self.warned.call_once(|| {
                log::warn!(
                    "cannot write to {}, so the next process compiles and times its GPU kernels again: {error}. \
                     REMX_CUDA_CACHE or remx.cuda.cache names another folder",
                    folder.display()
                );
            });
        }
    }

    fn file(&self, key: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(format!("{:016x}.{EXTENSION}", digest((&self.machine, key)))))
    }

    fn seal(&self, key: &str, contents: &[u8]) -> [u8; 8] {
        digest((contents, key, &self.machine)).to_le_bytes()
    }

    fn prune(&self) {
        let entry = |entry: fs::DirEntry| {
            let (path, metadata) = (entry.path(), entry.metadata().ok()?);
            (path.extension()? == EXTENSION).then_some((metadata.modified().ok()?, metadata.len(), path))
        };
        let listing = self.folder.iter().flat_map(fs::read_dir).flatten().flatten();
        let mut entries = Vec::from_iter(listing.filter_map(entry));
        entries.sort();
        let mut total = 0;
        for (_, len, path) in entries.iter().rev() {
            total += len.next_multiple_of(BLOCK_BYTES);
            if total > MOST_BYTES {
                let _ = fs::remove_file(path);
            }
        }
    }
}
