//! What NVIDIA's real libraries can say of our calls with no device.

use std::collections::BTreeMap;

use remx::cuda::Precision;
use remx::plan::rehearse;

use crate::networks::Network;
use crate::{context, vision};

/// An H100, as cuDNN describes a device.
const H100: &str = r#"{
    "deviceName": "NVIDIA H100", "deviceVer": 900, "driverVer": 12090, "cudaDeviceId": 0, "pciDeviceId": 0,
    "multiProcessorCount": 132, "smCountOrigin": 0, "warpSize": 32, "isTccDriver": 0, "supportCoopLaunch": 1,
    "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448, "oversizedSharedMemoryPerBlock": 0,
    "reservedSharedMemoryPerBlock": 1024, "maxRegistersPerSM": 65536, "regsPerBlock": 65536, "maxCtasPerSM": 32,
    "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048, "maxBlockSize": [1024, 1024, 64],
    "maxGridSize": [2147483647, 65535, 65535], "totalGlobalMem": 85899345920, "l2CacheSize": 52428800,
    "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "memoryBusWidth": 5120
}"#;

/// For each layer, whether cuDNN builds an engine for each of its ways. A library's complaint is a panic.
fn engines(network: &Network, precision: Precision) -> BTreeMap<String, BTreeMap<&'static str, bool>> {
    let graph = network.graph(&network.symbol()).unwrap();
    let found = rehearse(graph, &[network.data.shape()], precision, H100, context().cpu);
    let mut layers = BTreeMap::<_, BTreeMap<_, _>>::new();
    for call in found.unwrap_or_else(|error| panic!("{error}")) {
        if let Some(has_engine) = call.has_engine {
            layers.entry(call.layer).or_default().insert(call.way, has_engine);
        }
    }
    layers
}

/// The engines that fuse other tails are compiled at run time, and cuDNN offers them only where there is a driver.
pub fn every_layer_has_engines() -> String {
    let (resnet, variety, mut counts) = (vision::resnet50(224), vision::variety(), Vec::new());
    for precision in [Precision::Float32, Precision::Tf32, Precision::Float16, Precision::BFloat16] {
        let [common, rare] = [&resnet, &variety].map(|network| engines(network, precision));
        for (layer, ways) in &common {
            assert!(ways["cuDNN"], "{layer} is not one call in {precision:?}");
        }
        for (layer, ways) in &rare {
            assert!(ways.values().any(|&has_engine| has_engine), "{layer} has no engine in {precision:?}");
        }
        let fused = common.values().chain(rare.values()).filter(|ways| ways["cuDNN"]).count();
        counts.push(format!("{fused} of {} in {}", common.len() + rare.len(), precision.name()));
    }
    format!("all convolutions have engines, and are one call: {}", counts.join(", "))
}
