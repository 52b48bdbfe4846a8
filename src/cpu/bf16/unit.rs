//! What multiplies in bfloat16: the choice of it, and its proof.

use std::sync::OnceLock;

use super::Bf16Weights;
use super::kernels::{Work, multiply_in_registers, multiply_in_tiles, narrow};
use super::model::{ModelRegister, ModelTiles};
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::Result;
use crate::cpu::{Cpu, Isa, Tail};
use crate::memory::Block;

/// A way to multiply in bfloat16 that can be run here.
pub struct Bf16Unit {
    pub(super) name: &'static str,
    pub(super) has_tiles: bool,
    pub(super) narrow: fn(&[f32], &mut [u16]),
    pub(super) multiply: fn(&Work),
}

impl Bf16Unit {
    /// AVX-512 BF16 and AMX in software, on any processor and very slowly.
    pub const MODELS: [&'static Self; 2] = [
        &Self {
            name: "modelled AVX-512 BF16",
            has_tiles: false,
            narrow: narrow::<ModelRegister>,
            multiply: multiply_in_registers::<ModelRegister>,
        },
        &Self {
            name: "modelled AMX",
            has_tiles: true,
            narrow: narrow::<ModelRegister>,
            multiply: multiply_in_tiles::<ModelTiles>,
        },
    ];

    /// Those of this processor, the fastest first, and not yet proven.
    pub(in crate::cpu) fn detected() -> Vec<&'static Self> {
        #[cfg(target_arch = "x86_64")]
        {
            const REGISTERS: Bf16Unit = Bf16Unit {
                name: "AVX-512 BF16",
                has_tiles: false,
                narrow: narrow::<x86::Register>,
                multiply: multiply_in_registers::<x86::Register>,
            };
            const TILES: Bf16Unit = Bf16Unit {
                name: "AMX",
                has_tiles: true,
                multiply: multiply_in_tiles::<x86::Amx>,
                ..REGISTERS
            };
            [x86::has_tiles().then_some(&TILES), x86::has_registers().then_some(&REGISTERS)]
                .into_iter()
                .flatten()
                .collect()
        }
        #[cfg(not(target_arch = "x86_64"))]
        Vec::new()
    }

    /// The fastest that gives the same answer as its model.
    pub(in crate::cpu) fn best(cpu: &Cpu) -> Result<&'static Self> {
        static PROVEN: OnceLock<&Bf16Unit> = OnceLock::new();
        let (isa, units) = (cpu.isa(), Self::detected());
        ensure!(
            !units.is_empty(),
            "bfloat16 needs a processor with AVX-512 BF16 (with or without AMX), and this one lacks it"
        );
        ensure!(
            isa == Isa::Avx512,
            "bfloat16 needs the instruction set avx512, but remx.isa is {}",
            isa.name()
        );
        if let Some(unit) = PROVEN.get() {
            return Ok(unit);
        }
        for unit in units {
            if unit.agrees_with_model(cpu)? {
                log::debug!("bfloat16 runs on {}", unit.name);
                return Ok(PROVEN.get_or_init(|| unit));
            }
            log::warn!("{} got a trial product wrong, and is not used", unit.name);
        }
        bail!("bfloat16 cannot be used: this processor got a trial product wrong")
    }

    /// The trial has partial squares and steps, and inputs that must be rounded, ties included. Its sums are
    /// exact in any order.
    pub(in crate::cpu) fn agrees_with_model(&'static self, cpu: &Cpu) -> Result<bool> {
        let (rows, inputs, outputs) = (59, 77, 50);
        let scattered = |len: usize, most: usize| {
            Block::collect(
                (0..len).map(move |at| (at * at % 8191 * 31 % (2 * most + 1)) as f32 - most as f32),
            )
        };
        let (input, weights) = (scattered(rows * inputs, 2000)?, scattered(outputs * inputs, 9)?);
        let product = |unit| -> Result<Block<f32>> {
            let (cpu, mut output) = (cpu.serial().with_bf16_unit(unit), Block::zeroed(rows * outputs)?);
            let layer = Bf16Weights::of_dense(&cpu, outputs, inputs, &weights, None)?;
            layer.run_dense(&cpu, &input, rows, Tail::default(), &mut output).map(|()| output)
        };
        Ok(*product(self)? == *product(Self::MODELS[usize::from(self.has_tiles)])?)
    }
}

#[test]
fn a_unit_that_truncates_fails_its_trial() {
    fn truncate(source: &[f32], target: &mut [u16]) {
        target.iter_mut().zip(source).for_each(|(target, value)| *target = (value.to_bits() >> 16) as u16);
    }
    static FAULTY: Bf16Unit = Bf16Unit { narrow: truncate, ..*Bf16Unit::MODELS[0] };
    assert!(!FAULTY.agrees_with_model(&Cpu::new(Isa::best(), 1).unwrap()).unwrap());
}
