//! Bad attributes, shapes and indices give errors, never panics.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rand::seq::IndexedRandom;
use remx::mxnet::{Attribute, AttributeKind, Declaration, Operation, declarations};
use remx::tensor::PartialShape;

use super::*;

const LEAST_ACCEPTED: usize = 10;
/// Larger outputs are only inferred, so that the test needs little memory.
const MOST_ELEMENTS: usize = 1 << 12;

const PLAIN_INTEGERS: &str = "1 2 2";
const INTEGERS: &str = "0 0 1 1 1 2 2 3 -1 -1 -2 -3 -4 7 None 2147483647 -2147483648";
const LONGS: &str = "9223372036854775807 -9223372036854775808 4294967296";
const NUMBERS: &str = "0 1 -1 0.5 3 -2.5 1e30 -1e300 1e-300 inf -inf nan";
const WORDS: &str = "float32 float16 float64 uint8 int32 int64 bool clip wrap raise both mask value";
const ELEMENTS: [f64; 8] = [0.0, 1.0, 2.0, -1.0, 0.5, 1e19, -1e19, f64::NAN];

fn word(words: &str, generator: &mut Pcg64) -> String {
    (*Vec::from_iter(words.split(' ')).choose(generator).unwrap()).to_owned()
}

fn odd_value(attribute: &Attribute, list_len: usize, generator: &mut Pcg64) -> String {
    let integers = *[PLAIN_INTEGERS, INTEGERS].choose(generator).unwrap();
    let integer =
        |generator: &mut Pcg64| word(if generator.random_bool(0.05) { LONGS } else { integers }, generator);
    match attribute.kind {
        AttributeKind::Boolean => word("true false", generator),
        AttributeKind::Int | AttributeKind::Long => integer(generator),
        AttributeKind::Float | AttributeKind::Double => word(NUMBERS, generator),
        AttributeKind::Text => word(WORDS, generator),
        AttributeKind::Shape => {
            remx::tensor::show(&Vec::from_iter((0..list_len).map(|_| integer(generator))))
        }
        AttributeKind::Tuple => format!("({},{})", word(NUMBERS, generator), word(NUMBERS, generator)),
    }
}

fn odd_shape(generator: &mut Pcg64) -> Vec<usize> {
    (0..generator.random_range(0..5)).map(|_| *[0, 1, 1, 2, 2, 2, 3, 4].choose(generator).unwrap()).collect()
}

/// Gives whether the call was accepted, and an error if it panicked.
fn odd_call(declaration: &Declaration, generator: &mut Pcg64) -> Result<bool, String> {
    let (mut text, list_len) = (declaration.name.to_owned(), generator.random_range(0..4));
    for attribute in declaration.attributes.iter().filter(|attribute| attribute.name != "num_args") {
        if attribute.default.is_none() || generator.random_bool(0.5) {
            text += &format!(" {}={}", attribute.name, odd_value(attribute, list_len, generator));
        }
    }
    let Ok(operation) = Operation::new(declaration.name, &parse(&text).1, generator.random_range(1..4))
    else {
        return Ok(false);
    };
    let (mut shape, mut dtype, mut inputs) = (odd_shape(generator), DType::F32, Vec::new());
    for _ in 0..operation.input_count() {
        match generator.random_range(0..4) {
            0 => shape = odd_shape(generator),
            1 if !inputs.is_empty() => shape.truncate(1),
            _ => {}
        }
        if generator.random_bool(0.4) {
            dtype = DType::from_id(generator.random_range(0..8)).unwrap();
        }
        let elements = &ELEMENTS[..*[2, ELEMENTS.len()].choose(generator).unwrap()];
        inputs.push(Plain::from_fn(&shape, |_| *elements.choose(generator).unwrap()).tensor(dtype));
    }
    let mode = *[ShapeMode::Legacy, ShapeMode::NumPy].choose(generator).unwrap();
    let mut blurred =
        |shape: &[usize]| PartialShape::new(shape.iter().map(|&n| generator.random_bool(0.7).then_some(n)));
    let mut partial_inputs: Vec<_> = inputs.iter().map(|input| blurred(input.shape())).collect();
    let mut partial_outputs = vec![blurred(&shape); operation.output_count()];
    let attempt = AssertUnwindSafe(|| {
        operation.refine(&mut partial_inputs, &mut partial_outputs, mode).ok();
        let shapes =
            operation.shapes(&Vec::from_iter(inputs.iter().map(Tensor::shape)), mode).unwrap_or_default();
        let is_large =
            |shape: &[usize]| remx::tensor::element_count(shape).is_ok_and(|count| count > MOST_ELEMENTS);
        !shapes.iter().any(|shape| is_large(shape)) && try_call(&text, &inputs, mode).is_ok()
    });
    catch_unwind(attempt)
        .map_err(|_| format!("panic in {text} on {:?}", Vec::from_iter(inputs.iter().map(Tensor::spec))))
}

/// Goes on until some calls have got past the operator's checks, too.
fn odd_calls(declaration: &Declaration, calls_per_argument: usize) -> Result<(), String> {
    let least = calls_per_argument * (declaration.attributes.len() + declaration.inputs.len());
    let (mut generator, mut accepted) = (Pcg64::seed_from_u64(0), 0);
    for made in 0..100 * least {
        accepted += usize::from(odd_call(declaration, &mut generator)?);
        if made >= least && accepted >= LEAST_ACCEPTED {
            return Ok(());
        }
    }
    Err(format!("only {accepted} calls of {} were accepted", declaration.name))
}

fn check_family(name: &str, calls_per_argument: usize) {
    let family = declarations().iter().filter(|declaration| declaration.family == name);
    let failures: Vec<_> =
        family.filter_map(|declaration| odd_calls(declaration, calls_per_argument).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn odd_calls_never_panic() {
    check_family("tensor", 150);
}

#[test]
fn odd_numpy_calls_never_panic() {
    check_family("numpy", 50);
}

#[test]
fn errors_name_the_operator_and_the_value() {
    let matrix = Plain::random(&[2, 3], 0).tensor(DType::I32);
    let pair = |values: [f64; 2]| Plain::vector(&values).tensor(DType::I32);
    let refused = [
        ("transpose axes=(1,1)", None, "(1,1)"),
        ("Reshape shape=(4,-1)", None, "(4,-1)"),
        ("slice_axis axis=1 begin=1 end=9", None, "1 to 9"),
        ("topk k=5", None, "k is 5"),
        ("_div_scalar scalar=0", None, "division by zero"),
        ("take mode=raise", Some(pair([0.0, 7.0])), "index 7"),
        ("gather_nd", Some(pair([1.0, -4.0]).reshaped(&[2, 1]).unwrap()), "index -4"),
        ("SequenceLast use_sequence_length=1 axis=1", Some(pair([1.0, 8.0])), "not 8"),
    ];
    for (text, second, value) in refused {
        let inputs: Vec<_> = [matrix.clone()].into_iter().chain(second).collect();
        let message = try_call(text, &inputs, ShapeMode::Legacy).unwrap_err().to_string();
        assert!(message.contains(parse(text).0) && message.contains(value), "{text}: {message}");
    }
}
