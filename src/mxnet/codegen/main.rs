//! Writes what derives from the operator registry: the Scala and Java functions, and the table in the docs.

mod function;
mod java;
mod scala;
mod table;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

const USAGE: &str = "usage: codegen FOLDER     writes the Scala and Java sources under FOLDER
       codegen --table    prints docs/operators.md";

const NOTICE: &str = "// Generated from the operator registry by src/bin/codegen.\n";

/// The text of each source file of one package, by file name.
type Sources = BTreeMap<String, String>;

fn main() -> ExitCode {
    match env::args().skip(1).collect::<Vec<_>>().as_slice() {
        [flag] if flag == "--table" => print!("{}{}", table::markdown(), remx::onnx::operator_table()),
        [folder] if !folder.starts_with('-') => {
            if let Err(error) = write_sources(Path::new(folder)) {
                eprintln!("cannot write to {folder}: {error}");
                return ExitCode::FAILURE;
            }
        }
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

fn write_sources(root: &Path) -> io::Result<()> {
    update(&root.join("org/apache/mxnet"), &scala::sources())?;
    update(&root.join("org/apache/mxnet/javaapi"), &java::sources())
}

/// Leaves unchanged files untouched, so that incremental builds skip them, and removes generated files that
/// are no longer wanted.
fn update(folder: &Path, sources: &Sources) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_wanted = sources.contains_key(&*entry.file_name().to_string_lossy());
        if !is_wanted && fs::read_to_string(entry.path()).is_ok_and(|text| text.starts_with(NOTICE)) {
            fs::remove_file(entry.path())?;
        }
    }
    for (name, source) in sources {
        let (path, text) = (folder.join(name), format!("{NOTICE}{source}"));
        if !fs::read_to_string(&path).is_ok_and(|former| former == text) {
            fs::write(path, text)?;
        }
    }
    Ok(())
}
