//! The source keeps its layers apart.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use remx::mxnet::declarations;

/// Each may use only those of earlier rows.
const LAYERS: [&[&str]; 10] = [
    &["memory"],
    &["cpu"],
    &["cuda"],
    &["image"],
    &["tensor"],
    &["ops"],
    &["graph"],
    &["plan"],
    &["mxnet", "onnx", "networks"],
    &["jni"],
];
/// Formats share some names, such as `Reshape`.
const FORMATS: [&str; 3] = ["mxnet", "onnx", "networks"];

/// Each source file with the folder of `src` that it is in, and its text.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut files) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path
            .extension()
            .is_some_and(|extension| ["rs", "cu", "cuh"].contains(&extension.to_str().unwrap()))
        {
            let folder =
                path.strip_prefix(&root).unwrap().iter().next().unwrap().to_string_lossy().into_owned();
            let text = fs::read_to_string(&path).unwrap();
            files.push((folder, path, text));
        }
    }
    assert!(files.len() > 100);
    files
}

/// The operators that `line` names: in quotes, or anywhere if only MXNet would spell a word so.
fn operators_named<'a>(line: &'a str, names: &HashSet<&str>) -> Vec<&'a str> {
    let pieces: Vec<_> = line.split('"').collect();
    // A C string is the name of one of our own GPU kernels.
    let quoted = pieces.chunks_exact(2).filter(|pair| !pair[0].ends_with('c')).map(|pair| pair[1]);
    let is_mxnets_own = |word: &&str| ["_", "elemwise_"].iter().any(|prefix| word.starts_with(prefix));
    let words = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(is_mxnets_own);
    quoted.chain(words).filter(|word| names.contains(word)).collect()
}

#[test]
fn only_a_format_names_its_operators_or_parses_attributes() {
    let names: HashSet<_> = declarations().iter().flat_map(|declaration| declaration.names()).collect();
    assert_eq!(operators_named(r#"kind == "Concat" // or _plus_scalar"#, &names), ["Concat", "_plus_scalar"]);
    let mut faults = Vec::new();
    for (_, path, text) in sources().iter().filter(|(folder, ..)| !FORMATS.contains(&&**folder)) {
        for (number, line) in (1..).zip(text.lines()) {
            let parsing =
                ["AttributeValue", "attributes!", "choices!"].into_iter().filter(|word| line.contains(word));
            let found = operators_named(line, &names).into_iter().chain(parsing);
            faults.extend(found.map(|word| format!("{}:{number}: {word}", path.display())));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_module_uses_only_those_above_it() {
    let mut faults = Vec::new();
    for (folder, path, text) in sources() {
        let Some(row) = LAYERS.iter().position(|row| row.contains(&&*folder)) else { continue };
        let forbidden = LAYERS[row..].concat().into_iter().filter(|other| *other != folder);
        let used = forbidden.filter(|other| text.contains(&format!("crate::{other}")));
        faults.extend(used.map(|other| format!("{} uses {other}", path.display())));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
