//! NumPy's `.npz`: a ZIP archive with a member `NAME.npy` for each array.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Write};

use flate2::read::DeflateDecoder;
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{CompressionMethod, FileReader, ZipArchive, ZipArchiveWriter, ZipFileHeaderRecord};

use super::{Contents, Source, npy};
use crate::tensor::Tensor;
use crate::{Error, Result};

const EXTENSION: &str = ".npy";
const DEFLATE_BEST_RATIO: u64 = 1032;

pub(super) fn read(file: File) -> Result<Contents> {
    let damaged = |error: rawzip::Error| failure!("not a whole npz file: {error}");
    let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
    let archive = ZipArchive::from_file(file, &mut buffer).map_err(damaged)?;
    let (mut names, mut tensors, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut members = archive.entries(&mut buffer);
    let mut count = 0;
    while let Some(member) = members.next_entry().map_err(damaged)? {
        count += 1;
        if member.is_dir() {
            continue;
        }
        let path = str::from_utf8(member.file_path().as_bytes())
            .map_err(|_| failure!("the name of member {count} is not UTF-8"))?;
        let name = path.strip_suffix(EXTENSION).unwrap_or(path);
        ensure!(seen.insert(name.to_owned()), "several arrays are called '{name}'");
        tensors.push(read_member(&archive, &member).map_err(|error| error.within(path))?);
        names.push(name.to_owned());
    }
    let listed = archive.entries_hint();
    ensure!(count == listed, "not a whole npz file: it has {count} members of {listed}");
    Ok((names, tensors))
}

fn read_member(archive: &ZipArchive<FileReader>, member: &ZipFileHeaderRecord<'_>) -> Result<Tensor> {
    let entry = archive.get_entry(member.wayfinder()).map_err(Error::failed)?;
    let (mut contents, ratio): (Box<dyn Read>, _) = match member.compression_method() {
        CompressionMethod::STORE => (Box::new(entry.reader()), 1),
        CompressionMethod::DEFLATE => (Box::new(DeflateDecoder::new(entry.reader())), DEFLATE_BEST_RATIO),
        method => bail!("the compression {method} is not supported"),
    };
    let (len, packed) = (member.uncompressed_size_hint(), member.compressed_size_hint());
    ensure!(
        packed <= archive.directory_offset() && len <= packed.saturating_mul(ratio),
        "the file is truncated or corrupt: it cannot hold {len} bytes"
    );
    // The checksum is compared on reading the last byte.
    let mut verified = entry.verifying_reader(&mut contents);
    let mut source = Source::new(&mut verified, len);
    let tensor = npy::read(&mut source)?;
    ensure!(source.remaining() == 0, "the file is corrupt: {} bytes follow the array", source.remaining());
    Ok(tensor)
}

/// Arrays without names are numbered, as by `numpy.savez`.
pub(super) fn write(sink: &mut dyn Write, names: &[String], tensors: &[Tensor]) -> io::Result<()> {
    let mut archive = ZipArchiveWriter::new(sink);
    for (index, tensor) in tensors.iter().enumerate() {
        let name = names.get(index).cloned().unwrap_or_else(|| format!("arr_{index}"));
        let path = format!("{name}{EXTENSION}");
        let unfit = || io::Error::other(format!("{name:?} cannot name a member of a ZIP archive"));
        let path = member_path(&path).ok_or_else(unfit)?;
        let (mut member, checksum) = archive.new_file(path).start().map_err(io::Error::other)?;
        let mut contents = checksum.wrap(&mut member);
        npy::write(&mut contents, tensor).map_err(|error| io::Error::other(format!("{name}: {error}")))?;
        let (_, descriptor) = contents.finish().map_err(io::Error::other)?;
        member.finish(descriptor).map_err(io::Error::other)?;
    }
    archive.finish().map(drop).map_err(io::Error::other)
}

/// `None` if NumPy would read another name. Only a path that is already normal can be marked as UTF-8.
fn member_path(path: &str) -> Option<EntryPath<'_>> {
    if path.contains('\0') {
        None
    } else if ZipFilePath::from_str(path).as_str() == path {
        Some(EntryPath::conformant(path))
    } else {
        path.is_ascii().then(|| EntryPath::verbatim(path.as_bytes()))
    }
}
