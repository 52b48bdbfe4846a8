//! Where a model's bytes may come from.

use std::collections::HashMap;
use std::fs;
use std::io::{Seek, SeekFrom, Write};
use std::os::unix::fs::symlink;
use std::path::Path;

use remx::onnx::OnnxFile;

use super::writing::*;
use super::{fixtures, recorded};
use crate::support::values;

fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

/// A model whose output is one float from external data.
fn reading(entries: &[(&str, &str)]) -> Bytes {
    model(&[weight(FLOAT, 1, &[external(entries)]), output("w")])
}

fn weight_of(path: &Path) -> remx::Result<Vec<f64>> {
    let graph = OnnxFile::open(path)?.graph()?;
    Ok(values(graph.constant(graph.outputs[0]).unwrap()))
}

#[test]
fn a_model_and_its_external_data_can_be_in_memory() {
    let [bytes, data] =
        ["external.onnx", "external.data"].map(|name| fs::read(fixtures::path(name)).unwrap());
    let alone = OnnxFile::from_bytes("alone", &bytes, HashMap::new()).unwrap();
    assert_eq!(Vec::from_iter(alone.external_files().unwrap()), ["external.data"]);
    assert_refused(alone.graph(), "alone: weight 'w': the external data 'external.data': it was not given");
    let whole = OnnxFile::from_bytes("whole", &bytes, HashMap::from([("external.data", &*data)])).unwrap();
    recorded::check(&whole, &fixtures::runs()["external.onnx"]).unwrap();
}

#[test]
fn external_data_must_lie_in_the_models_folder() {
    let root = tempfile::tempdir().unwrap();
    let (outside, model) = (root.path().join("private/secret"), root.path().join("model/model.onnx"));
    write(&outside, &7_f32.to_le_bytes());
    write(&model.with_file_name("parts/data"), bytemuck::bytes_of(&[1_f32, 2.]));
    symlink(&outside, model.with_file_name("link")).unwrap();
    symlink(outside.parent().unwrap(), model.with_file_name("door")).unwrap();
    symlink("parts/data", model.with_file_name("alias")).unwrap();
    let read = |location: &str, offset: &str| {
        write(&model, &reading(&[("location", location), ("offset", offset)]));
        weight_of(&model)
    };
    for location in ["parts/data", "./parts\\data", "parts/../alias"] {
        assert_eq!(read(location, "4").unwrap(), [2.]);
    }
    for location in
        ["../private/secret", "parts/../../private/secret", outside.to_str().unwrap(), "C:\\secret"]
    {
        assert_refused(read(location, "0"), "lies outside the model's folder");
    }
    for location in ["link", "door/secret"] {
        assert_refused(read(location, "0"), "a link that leads out of the model's folder");
    }
    assert_refused(read("parts", "0"), "'parts': it is not a file");
    assert_refused(read("absent", "0"), "the external data 'absent'");
    assert_refused(read("parts/data", "5"), "truncated or another model's");
    assert_refused(read("parts/data", &u64::MAX.to_string()), "truncated or another model's");
    assert_refused(read("parts/data", "-4"), "offset is '-4'");
}

#[test]
fn the_links_of_the_hubs_cache_are_followed() {
    let cache = tempfile::tempdir().unwrap();
    let (repository, shared_blob) = (cache.path().join("models--a--b"), cache.path().join("blobs/ab/abcd"));
    let snapshot = repository.join("snapshots/123/onnx");
    fs::create_dir_all(&snapshot).unwrap();
    write(&repository.join("blobs/graph"), &reading(&[("location", "model.onnx_data")]));
    write(&repository.join("blobs/data"), &1_f32.to_le_bytes());
    symlink("../../../blobs/graph", snapshot.join("model.onnx")).unwrap();
    symlink("../../../blobs/data", snapshot.join("model.onnx_data")).unwrap();
    assert_eq!(weight_of(&snapshot.join("model.onnx")).unwrap(), [1.]);

    let relink = |target: &Path| {
        write(target, &2_f32.to_le_bytes());
        fs::remove_file(repository.join("blobs/data")).unwrap();
        symlink(target, repository.join("blobs/data")).unwrap();
        weight_of(&snapshot.join("model.onnx"))
    };
    assert_eq!(relink(&shared_blob).unwrap(), [2.]);
    assert_refused(relink(&cache.path().join("token")), "leads out of the model's folder");
}

#[test]
fn files_may_be_larger_than_four_gigabytes() {
    const HOLE: u64 = 5 << 30;
    let folder = tempfile::tempdir().unwrap();
    let with_hole = |name: &str, before: &[u8], after: &[u8]| {
        let mut file = fs::File::create(folder.path().join(name)).unwrap();
        file.write_all(before).and_then(|()| file.seek(SeekFrom::Current(HOLE as i64))).unwrap();
        file.write_all(after).unwrap();
        folder.path().join(name)
    };
    // The hole is the model's doc_string.
    let inline = model(&[weight(FLOAT, 1, &[field(9, 3_f32.to_le_bytes())]), output("w")]);
    assert_eq!(weight_of(&with_hole("inline.onnx", &heading(6, HOLE), &inline)).unwrap(), [3.]);

    let model = with_hole("data", &[], &4_f32.to_le_bytes()).with_file_name("model.onnx");
    write(&model, &reading(&[("location", "data"), ("offset", &HOLE.to_string())]));
    assert_eq!(weight_of(&model).unwrap(), [4.]);
}
