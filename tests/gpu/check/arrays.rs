//! Arrays on a device, against the same steps on the host.

use remx::ErrorKind;
use remx::cuda::{Device, device_count, live_bytes};
use remx::mxnet::params;
use remx::mxnet::{Operation, invoke};
use remx::tensor::{Array, DType, DeviceTensor, Spec, Tensor};

use crate::support::values;
use crate::{Gpu, context};

fn rows(array: &Array, range: std::ops::Range<usize>) -> Array {
    match array.on_device() {
        Some(tensor) => Array::Device(tensor.rows(range).unwrap()),
        None => array.to_dense().unwrap().rows(range).unwrap().into(),
    }
}

fn counting(device: Option<Gpu>) -> Array {
    let numbers = Vec::from_iter((0..15_u8).map(f32::from));
    Array::from(Tensor::from_slice(&[5, 3], &numbers).unwrap()).placed(device).unwrap()
}

/// The views overlap and start at odd addresses, and the operands are dropped while work on them is queued.
fn overwrite_views(device: Option<Gpu>) -> Array {
    let (all, add) = (counting(device), Operation::new("elemwise_add", &[], 2).unwrap());
    rows(&all, 1..4).copy_from(&rows(&all, 0..3)).unwrap();
    add.call_into(&[&rows(&all, 0..4), &rows(&all, 1..5)], &[&rows(&all, 1..5)], &context()).unwrap();
    rows(&all, 0..1).copy_from(&Tensor::from_slice(&[1, 3], &[7_u8, 8, 9]).unwrap().into()).unwrap();
    let operands = [&rows(&all, 1..4), &rows(&counting(device), 1..4)];
    invoke("dot", &[], &operands, &context()).unwrap().remove(0)
}

pub fn convert_as_the_host_does(gpu: Gpu) -> String {
    let numbers = [0.0, -1.0, 1.5, 257.0, 259.0, -40000.0, 3e9, 1e19, 1e30];
    let numbers = Tensor::from_slice::<f64>(&[numbers.len()], &numbers).unwrap();
    let bytes = |tensor: Tensor| tensor.read(|view| view.bytes.to_vec());
    for from in DType::ALL {
        let source = numbers.cast(from).unwrap();
        for to in DType::ALL {
            let got = DeviceTensor::uploaded(gpu, &source).unwrap().converted(to).unwrap();
            assert_eq!(bytes(got.download().unwrap()), bytes(source.cast(to).unwrap()), "{from} to {to}");
        }
    }
    format!("every pair of {} dtypes", DType::ALL.len())
}

pub fn keep_their_values(gpu: Gpu) -> String {
    let before = live_bytes();
    let (got, want) = (overwrite_views(Some(gpu)), values(&overwrite_views(None).to_dense().unwrap()));
    assert_eq!(live_bytes(), before + 9 * size_of::<f32>());
    let mut saved = Vec::new();
    let params = params::Params { arrays: vec![got.clone()], names: Vec::new() };
    params::write(&mut saved, &params, context().mode).unwrap();
    let loaded = params::parse(&saved).unwrap().arrays.remove(0);
    let last = Device::get(device_count() - 1).unwrap();
    for copy in [loaded, got.placed(Some(last)).unwrap(), got] {
        assert_eq!(values(&copy.to_dense().unwrap()), want);
    }
    format!("also saved, and copied to {last}")
}

pub fn refuse_misuse(gpu: Gpu) -> String {
    let mixed =
        invoke("elemwise_add", &[], &[&counting(None), &counting(Some(gpu))], &context()).unwrap_err();
    assert!(mixed.to_string().contains("the cpu and gpu(0)"), "{mixed}");

    let absent = Device::get(device_count()).err().unwrap();
    assert!(absent.to_string().contains("the number of GPUs"), "{absent}");

    let huge =
        DeviceTensor::filled(gpu, Spec::new(&[1 << 20, 1 << 20], DType::F32).unwrap(), 0.0).unwrap_err();
    assert!(matches!(huge.kind(), ErrorKind::OutOfMemory { .. }), "{huge}");
    assert_eq!(values(&counting(Some(gpu)).to_dense().unwrap())[14], 14.0);
    "mixed devices, an absent one, and too much memory".into()
}
