//! Shapes that are only partly known pass through operators in both directions.

use remx::mxnet::Operation;
use remx::tensor::PartialShape;

use super::*;

/// A call, what is known of its inputs and outputs, and what follows. `_` is a shape of unknown rank.
const CASES: [(&str, &str, &str); 23] = [
    ("_zeros shape=(2,0,200)", " -> _", " -> 2,?,200"),
    ("_arange start=0 infer_range=1", " -> 7", " -> 7"),
    ("elemwise_add", "2,? _ -> ?,3", "2,3 2,3 -> 2,3"),
    ("broadcast_mul", "?,1,4 5,? -> _", "?,1,4 5,? -> ?,5,4"),
    ("broadcast_mul", "?,4 1,4 -> 8,4", "8,4 1,4 -> 8,4"),
    ("transpose axes=(1,2,0)", "_ -> 3,?,2", "2,3,? -> 3,?,2"),
    ("expand_dims axis=1", "_ -> 2,1,3", "2,3 -> 2,1,3"),
    ("Reshape shape=(0,-3)", "?,3,4 -> _", "?,3,4 -> ?,12"),
    ("Reshape shape=(-1,6)", "?,3,4 -> 10,6", "5,3,4 -> 10,6"),
    ("Flatten", "?,3,4 -> 7,?", "7,3,4 -> 7,12"),
    ("squeeze", "?,1,4 -> _", "?,1,4 -> _"),
    ("slice_axis axis=1 begin=0 end=2", "?,5 -> 8,?", "8,5 -> 8,2"),
    ("_slice_assign begin=(1,) end=(3,)", "4,5 _ -> _", "4,5 2,5 -> 4,5"),
    ("Concat dim=1", "2,3 _ -> ?,7", "2,3 2,4 -> 2,7"),
    ("_rnn_param_concat dim=0", "_ 4 _ -> 10", "3 4 3 -> 10"),
    ("stack axis=0", "?,3 2,? -> _", "2,3 2,3 -> 2,2,3"),
    ("SliceChannel num_outputs=2", "?,? -> 8,? ?,3", "8,6 -> 8,3 8,3"),
    ("SliceChannel num_outputs=2 axis=0 squeeze_axis=1", "_ -> 8,3 _", "2,8,3 -> 8,3 8,3"),
    ("SliceChannel num_outputs=2 axis=0 squeeze_axis=1", "2 -> _ _", "2 -> 1 1"),
    ("where", "_ ?,3 2,? -> _", "2,3 2,3 2,3 -> 2,3"),
    ("sum axis=1", "?,3,4 -> _", "?,3,4 -> ?,4"),
    ("pick axis=1", "5,3 _ -> _", "5,3 5 -> 5"),
    ("SequenceMask use_sequence_length=1", "_ _ -> 9,2,4", "9,2,4 2 -> 9,2,4"),
];

fn sides(text: &str) -> [Vec<PartialShape>; 2] {
    let shape = |text: &str| match text {
        "_" => PartialShape::default(),
        _ => PartialShape::new(text.split(',').map(|extent| extent.parse().ok())),
    };
    <[&str; 2]>::from(text.split_once("->").unwrap()).map(|side| side.split_whitespace().map(shape).collect())
}

#[test]
fn partial_shapes_are_refined() {
    for (text, given, wanted) in CASES {
        let ((name, settings), [mut inputs, mut outputs]) = (parse(text), sides(given));
        let operation = Operation::new(name, &settings, inputs.len()).unwrap();
        operation.refine(&mut inputs, &mut outputs, ShapeMode::Legacy).unwrap();
        assert_eq!([inputs, outputs], sides(wanted), "{text}");
    }
}

#[test]
fn zero_is_an_unknown_extent_only_in_the_legacy_mode() {
    assert!(try_call("_zeros shape=(2,0)", &[], ShapeMode::Legacy).is_err());
    assert_eq!(call("_zeros shape=(2,0)", &[])[0].shape(), [2, 0]);
}
