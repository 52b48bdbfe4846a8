//! Params and symbol files: every version reads, what is written reads back, and damage is only ever an error.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use remx::cpu::Cpu;
use remx::mxnet::params::{self, Params};
use remx::mxnet::{Survey, Symbol};
use remx::tensor::files::replace_file;
use remx::tensor::{Array, DType, ShapeMode, SparseFormat, SparseTensor, Tensor};
use serde::Deserialize;

use crate::networks::{Network, settled};
use crate::support::{shared, values};

#[test]
#[ignore = "needs ../shared"]
fn mxnet_files_read_as_recorded() {
    #[derive(Deserialize)]
    struct Recorded {
        name: Option<String>,
        dtype: String,
        shape: Vec<usize>,
        values: Vec<serde_json::Value>,
    }

    let folder = shared("checkpoints/formats");
    let files: BTreeMap<String, Vec<Recorded>> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    for (file, recorded) in files {
        let Params { arrays, names } = params::load(&folder.join(&file)).unwrap();
        assert_eq!(arrays.len(), recorded.len(), "{file}");
        for (index, (array, recorded)) in arrays.iter().zip(recorded).enumerate() {
            let tensor = array.to_dense().unwrap();
            assert_eq!(names.get(index), recorded.name.as_ref(), "{file}");
            assert_eq!(
                (tensor.dtype().name(), tensor.shape()),
                (&*recorded.dtype, &*recorded.shape),
                "{file}"
            );
            let number =
                |value: &serde_json::Value| value.as_bool().map(f64::from).or(value.as_f64()).unwrap();
            assert_eq!(values(&tensor), Vec::from_iter(recorded.values.iter().map(number)), "{file}");
        }
    }
}

/// A file of one unnamed array, from the bytes before its context and its dtype and elements.
fn file_of(header: &[&[u8]], dtype: i32, elements: &[u8]) -> Vec<u8> {
    let counts: &[u8] = bytemuck::bytes_of(&[0x112_u64, 0, 1]);
    [counts, &header.concat(), bytemuck::bytes_of(&[2, 3, dtype]), elements, &[0; 8]].concat()
}

#[test]
fn each_record_version_reads() {
    let shape: &[u8] = &[&1_i32.to_le_bytes()[..], &2_i64.to_le_bytes()].concat();
    let headers: [&[&[u8]]; 4] = [
        &[bytemuck::bytes_of(&[1_u32, 2])],
        &[&0xF993_FAC8_u32.to_le_bytes(), shape],
        &[&0xF993_FAC9_u32.to_le_bytes(), &[0; 4], shape],
        &[&0xF993_FACA_u32.to_le_bytes(), &[0; 4], shape],
    ];
    let bfloat16 = [0x3FC0_u16, 0xC000];
    for header in headers {
        for (dtype, elements) in
            [(0, bytemuck::bytes_of(&[1.5_f32, -2.0])), (12, bytemuck::bytes_of(&bfloat16))]
        {
            let read = params::parse(&file_of(header, dtype, elements)).unwrap();
            assert_eq!(values(&read.arrays[0].to_dense().unwrap()), [1.5, -2.0]);
        }
    }
}

#[test]
fn a_size_beyond_the_file_is_refused_before_it_is_allocated() {
    let error =
        params::parse(&file_of(&[bytemuck::bytes_of(&[2_u32, 1 << 20, 1 << 20])], 0, &[0; 16])).unwrap_err();
    assert!(error.to_string().contains("truncated or corrupt: 4398046511104 bytes are needed"), "{error}");
}

#[test]
fn a_save_removes_abandoned_drafts_and_spares_those_in_use() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name);
    std::fs::write(file(".remx-killed.tmp"), "half").unwrap();
    std::fs::write(file("notes.tmp"), "the user's").unwrap();
    replace_file(&file("outer"), |sink| {
        replace_file(&file("inner"), |sink| sink.write_all(b"inner")).unwrap();
        sink.write_all(b"outer")
    })
    .unwrap();
    let mut names: Vec<_> =
        folder.path().read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["inner", "notes.tmp", "outer"]);
    assert_eq!(std::fs::read(file("outer")).unwrap(), b"outer");
    let permissions = |name| file(name).metadata().unwrap().permissions();
    assert_eq!(permissions("outer"), permissions("notes.tmp"));
}

#[test]
fn a_failed_save_leaves_the_former_file() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("former.params");
    let arrays = vec![Tensor::from_slice(&[1], &[7.0_f32]).unwrap().into()];
    params::save(&path, &Params { arrays: arrays.clone(), names: vec!["a".into()] }, ShapeMode::Legacy)
        .unwrap();
    params::save(&path, &Params { arrays, names: vec!["a".into(), "b".into()] }, ShapeMode::Legacy)
        .unwrap_err();
    assert_eq!(params::load(&path).unwrap().names, ["a"]);
}

#[test]
fn a_graph_of_2015_gains_its_auxiliary_states() {
    let json = r#"{"nodes": [
        {"op": "null", "param": {}, "name": "data", "inputs": [], "backward_source_id": -1},
        {"op": "null", "param": {}, "name": "bn_gamma", "inputs": [], "backward_source_id": -1},
        {"op": "null", "param": {}, "name": "bn_beta", "inputs": [], "backward_source_id": -1},
        {"op": "BatchNorm", "param": {"eps": "0.001"}, "attr": {"gamma_lr_mult": "0"}, "name": "bn",
         "inputs": [[0, 0], [1, 0], [2, 0]], "backward_source_id": -1}],
        "arg_nodes": [0, 1, 2], "heads": [[3, 0]]}"#;
    let symbol = Symbol::from_json(json.as_bytes()).unwrap();
    let states: Vec<_> = symbol.variables().1.iter().map(|state| state.name().to_string()).collect();
    assert_eq!(states, ["bn_moving_mean", "bn_moving_var"]);
}

#[test]
fn unsupported_operators_are_all_named() {
    let json = br#"{"nodes": [{"op": "null", "name": "data", "inputs": []},
        {"op": "WarpCTC", "name": "a", "inputs": [[0, 0]]}, {"op": "Custom", "name": "b", "inputs": [[1, 0]]}],
        "heads": [[2, 0]]}"#;
    assert_eq!(Survey::from_json(json).unwrap().unsupported, ["Custom", "WarpCTC"]);
    assert!(Symbol::from_json(json).err().unwrap().to_string().ends_with("Custom, WarpCTC"));
}

fn array() -> impl Strategy<Value = Array> {
    (vec(0..4_usize, 0..4), 0..13, vec(-2..3_i64, 27), 0..3_usize).prop_map(
        |(shape, dtype, elements, storage)| {
            let tensor = Tensor::from_slice(&shape, &elements[..shape.iter().product()]).unwrap();
            let tensor = tensor.cast(DType::from_id(dtype).unwrap()).unwrap();
            let format = [SparseFormat::RowSparse, SparseFormat::Csr].get(storage);
            format
                .and_then(|&format| SparseTensor::from_dense(format, &tensor).ok())
                .map_or(tensor.into(), Array::Sparse)
        },
    )
}

fn written(named: &[(String, Array)], is_numpy: bool) -> Vec<u8> {
    let (names, arrays) = named.iter().cloned().unzip();
    let mut bytes = Vec::new();
    params::write(
        &mut bytes,
        &Params { arrays, names },
        if is_numpy { ShapeMode::NumPy } else { ShapeMode::Legacy },
    )
    .unwrap();
    bytes
}

fn altered(mut bytes: Vec<u8>, changes: &[(usize, u8)]) -> Vec<u8> {
    let len = bytes.len();
    changes.iter().for_each(|&(at, byte)| bytes[at % len] = byte);
    bytes
}

proptest! {
    #![proptest_config(settled(300))]

    #[test]
    fn saved_arrays_load_unchanged(named in vec((".{0,6}", array()), 0..4), is_numpy: bool) {
        let loaded: Vec<_> = params::parse(&written(&named, is_numpy)).unwrap().into_named().collect();
        let facts = |(name, array): &(String, Array)| {
            (name.clone(), array.spec().clone(), array.is_sparse(), values(&array.to_dense().unwrap()))
        };
        prop_assert_eq!(Vec::from_iter(loaded.iter().map(facts)), Vec::from_iter(named.iter().map(facts)));
    }

    #[test]
    fn every_truncated_params_file_is_an_error(named in vec(("[a-z]", array()), 0..3)) {
        let bytes = written(&named, false);
        prop_assert!((0..bytes.len()).all(|len| params::parse(&bytes[..len]).is_err()));
    }

    #[test]
    fn an_altered_params_file_holds_little_more_than_its_size(
        named in vec(("[a-z]", array()), 1..3),
        changes in vec(vec(any::<(usize, u8)>(), 1..3), 20),
    ) {
        for bytes in changes.iter().map(|changes| altered(written(&named, false), changes)) {
            let held = |array: &Array| match array {
                Array::Sparse(tensor) => {
                    let stored = tensor.stored();
                    stored.values.spec().byte_len() + 8 * (stored.indices.len() + stored.row_starts.len())
                }
                dense => dense.spec().byte_len(),
            };
            let held: usize = params::parse(&bytes).map_or(0, |read| read.arrays.iter().map(held).sum());
            prop_assert!(held <= 8 * bytes.len());
        }
    }

    #[test]
    fn an_altered_symbol_is_refused_or_runs(seed: u64, changes in vec((any::<usize>(), b'0'..=b'9'), 1..4)) {
        let network = Network::random(seed);
        let json = network.symbol().to_json().into_bytes();
        prop_assert_eq!(&Symbol::from_json(&json).unwrap().to_json().into_bytes(), &json);
        prop_assert!(Symbol::from_json(&json[..changes[0].0 % json.len()]).is_err());

        let digits: Vec<_> = (0..json.len()).filter(|&at| json[at].is_ascii_digit()).collect();
        let changes: Vec<_> = changes.iter().map(|&(at, digit)| (digits[at % digits.len()], digit)).collect();
        let outputs = Symbol::from_json(&altered(json, &changes)).and_then(|symbol| {
            let model = network.open(&symbol, Cpu::configured())?;
            Ok((model.run(&[&network.data])?.len(), symbol.outputs().len()))
        });
        prop_assert!(outputs.is_err() || outputs.is_ok_and(|(got, declared)| got == declared));
    }
}
