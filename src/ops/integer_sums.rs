//! Products and convolutions of 8-bit integers, whose sums are exact.

use crate::ops::Op;
use crate::ops::nn::Conv;
use crate::ops::prelude::*;
use crate::ops::tensor::Arithmetic;

/// The inputs are data, a weight, and the zero points that they have. The result is int32.
///
/// A device that has no kernel for it lowers it, to floats that hold the sums exactly.
pub struct IntegerSums {
    /// A [`Conv`] without a bias, or a matrix product.
    pub layer: Op,
    pub has_zeros: [bool; 2],
}

/// Integers and their zero points.
pub type Factor = (ValueId, Option<ValueId>);

impl IntegerSums {
    pub fn factors(&self, inputs: &[ValueId]) -> [Factor; 2] {
        let mut zeros = inputs[2..].iter().copied();
        [0, 1].map(|side| (inputs[side], self.has_zeros[side].then(|| zeros.next()).flatten()))
    }
}

impl Operator for IntegerSums {
    composite!();

    fn refine(
        &self,
        inputs: &mut [PartialShape],
        outputs: &mut [PartialShape],
        mode: ShapeMode,
    ) -> Result<()> {
        self.layer.refine(&mut inputs[..2], outputs, mode)
    }

    fn dtypes(&self, _: &[DType]) -> Result<DTypes> {
        Ok(smallvec![DType::I32])
    }

    fn lower(&self, builder: &mut dyn Builder, inputs: &[ValueId]) -> Result<ValueIds> {
        let [data, weight] = self.factors(inputs);
        let axes = if self.layer.downcast::<Conv>().is_some() { [1, 0] } else { [-2, -1] };
        // The tuned kernels for float32 round even small integers.
        let factors =
            [builder.centred(data, axes[0], DType::F64)?, builder.centred(weight, axes[1], DType::F64)?];
        let sums = builder.emit_all(self.layer.clone(), &factors)?[0];
        Ok(smallvec![builder.cast(sums, DType::I32)?])
    }
}

/// The dtype of quantised data, and of its zero point if that follows.
pub(crate) fn check_bytes(dtypes: &[DType]) -> Result<DType> {
    let stored = common_dtype(dtypes)?;
    ensure!(
        matches!(stored, DType::U8 | DType::I8),
        "the quantised data must be uint8 or int8, not {stored}"
    );
    Ok(stored)
}

impl dyn Builder + '_ {
    pub fn integer_sums(&mut self, layer: impl Operator, data: Factor, weight: Factor) -> Result<ValueId> {
        let operator = IntegerSums {
            layer: std::sync::Arc::new(layer),
            has_zeros: [data.1.is_some(), weight.1.is_some()],
        };
        self.emit(
            operator,
            &ValueIds::from_iter([data.0, weight.0].into_iter().chain(data.1).chain(weight.1)),
        )
    }

    /// Integers of 8 bits less their zero points, as floats. A vector of zero points lies along `axis`.
    pub fn centred(&mut self, (data, zero): Factor, axis: i32, dtype: DType) -> Result<ValueId> {
        self.deferred(&ValueIds::from_iter([data].into_iter().chain(zero)), move |builder, inputs| {
            check_bytes(&inputs.iter().map(|&input| builder.dtype(input)).collect::<Result<DTypes>>()?)?;
            let data = builder.cast(inputs[0], dtype)?;
            let Some(&zero) = inputs.get(1) else { return Ok(data) };
            let (zero, shape) = (builder.cast(zero, dtype)?, builder.shape(zero)?);
            let zero = match shape[..] {
                [count] if count > 1 => {
                    let rank = builder.rank(data)?;
                    let mut shape: Shape = smallvec![1; rank];
                    shape[resolve_axis(axis, rank)?] = count;
                    builder.reshape(zero, &shape)?
                }
                _ => zero,
            };
            builder.binary(Arithmetic::Subtract, data, zero)
        })
    }
}
