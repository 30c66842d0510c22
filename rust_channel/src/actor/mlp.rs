//! The ReLU multilayer perceptrons (MLPs) of an actor, packed into cache lines for the forward pass.

use fearless_simd::{dispatch, f32x16, prelude::*};

use crate::ensure;
use crate::error::Result;
use crate::runtime::array::{StridedArray, format_shape};
use crate::runtime::memory::allocate_filled;
use crate::runtime::simd::get_level;

/// The largest number of inputs or units of a layer.
pub const MAX_LAYER_WIDTH: usize = 512;
const LINE_LEN: usize = 16;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct CacheLine([f32; LINE_LEN]);

type LayerValues<const R: usize> = [[f32; MAX_LAYER_WIDTH]; R];

/// The buffers of a forward pass on `R` rows. The caller fills `input`, and the pass overwrites both.
pub struct Activations<const R: usize> {
    pub input: LayerValues<R>,
    hidden: LayerValues<R>,
}

impl<const R: usize> Default for Activations<R> {
    #[inline(always)]
    fn default() -> Self {
        Self { input: [[0.0; MAX_LAYER_WIDTH]; R], hidden: [[0.0; MAX_LAYER_WIDTH]; R] }
    }
}

/// A dense layer, whose lines begin at `offset`.
///
/// A hidden layer is `[input and then bias, line of outputs]`. The output layer holds, for each used output,
/// the lines of its kernel and then one line with its bias.
#[derive(Clone, Copy, PartialEq)]
struct Layer {
    input_count: usize,
    output_count: usize,
    offset: usize,
}

/// Iterate over the outputs that inference uses: the logit of the action, and the score if there is one.
fn iter_used_outputs(output_count: usize) -> impl Iterator<Item = usize> {
    [0, 2].into_iter().filter(move |&output| output < output_count)
}

/// One MLP for each agent.
#[derive(Clone)]
pub struct Mlp {
    pub agent_count: usize,
    pub lines_per_agent: usize,
    layers: Vec<Layer>,
    lines: Vec<CacheLine>,
}

impl Mlp {
    /// `weights` alternates kernels `[agent, in, out]` and biases `[agent, out]`.
    pub fn new(weights: &[StridedArray<f32>], mut input_count: usize) -> Result<Self> {
        let (pairs, remainder) = weights.as_chunks();
        ensure!(
            !pairs.is_empty() && remainder.is_empty(),
            "weights must alternate kernels and biases; got {} arrays",
            weights.len()
        );
        let agent_count = weights[0].shape.first().copied().unwrap_or(0);
        let (mut layers, mut offset) = (Vec::new(), 0);
        for (index, [kernel, bias]) in pairs.iter().enumerate() {
            let output_count = bias.shape.last().copied().unwrap_or(0);
            ensure!(
                agent_count > 0
                    && kernel.shape == [agent_count, input_count, output_count]
                    && bias.shape == [agent_count, output_count]
                    && (1..=MAX_LAYER_WIDTH).contains(&output_count),
                "weights of layer {index} must be [{agent_count}, {input_count}, units] and \
                 [{agent_count}, units], with at most {MAX_LAYER_WIDTH} units; got shapes {} and {}",
                format_shape(kernel.shape),
                format_shape(bias.shape)
            );
            kernel.validate_finite()?;
            bias.validate_finite()?;
            layers.push(Layer { input_count, output_count, offset });
            offset += match index + 1 == pairs.len() {
                true => iter_used_outputs(output_count).count() * (input_count.div_ceil(LINE_LEN) + 1),
                false => (input_count + 1) * output_count.div_ceil(LINE_LEN),
            };
            input_count = output_count;
        }
        let lines = allocate_filled(CacheLine([0.0; LINE_LEN]), &[agent_count, offset], "the actor")?;
        let mut mlp = Self { agent_count, lines_per_agent: offset, layers, lines };
        for (index, [kernel, bias]) in pairs.iter().enumerate() {
            mlp.pack_layer(
                index,
                &kernel.broadcast_to_vec(kernel.shape)?,
                &bias.broadcast_to_vec(bias.shape)?,
            );
        }
        Ok(mlp)
    }

    fn pack_layer(&mut self, index: usize, kernels: &[f32], biases: &[f32]) {
        let Layer { input_count, output_count, offset } = self.layers[index];
        let agents = kernels.chunks(input_count * output_count).zip(biases.chunks(output_count));
        for (lines, (kernel, bias)) in self.lines.chunks_mut(self.lines_per_agent).zip(agents) {
            let mut lines = lines[offset..].iter_mut();
            let mut write_row = |row: &[f32]| {
                for (values, line) in row.chunks(LINE_LEN).zip(&mut lines) {
                    line.0[..values.len()].copy_from_slice(values);
                }
            };
            if index + 1 < self.layers.len() {
                kernel.chunks(output_count).chain([bias]).for_each(write_row);
                continue;
            }
            for output in iter_used_outputs(output_count) {
                write_row(&kernel[output..].iter().step_by(output_count).copied().collect::<Vec<_>>());
                write_row(&bias[output..=output]);
            }
        }
    }

    pub fn has_score(&self) -> bool {
        self.layers.last().is_some_and(|layer| iter_used_outputs(layer.output_count).count() == 2)
    }

    /// The length of `iter_weights`.
    pub fn weight_count(&self) -> usize {
        self.lines.len() * LINE_LEN
    }

    /// Iterate over the packed weights, with their padding. Checkpoints store them in this order.
    pub fn iter_weights(&self) -> impl Iterator<Item = &f32> {
        self.lines.iter().flat_map(|line| &line.0)
    }

    pub fn iter_weights_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.lines.iter_mut().flat_map(|line| &mut line.0)
    }

    /// Move the weights a fraction `tau` of the way to those of `target`.
    pub(super) fn interpolate_weights(&mut self, target: &Self, tau: f32) -> Result<()> {
        ensure!(
            self.layers == target.layers && self.agent_count == target.agent_count,
            "target must have the same agent count and layer sizes as the actor"
        );
        ensure!((0.0..=1.0).contains(&tau), "tau must be from 0 to 1; got {tau}");
        dispatch!(get_level(), simd => for (line, target) in self.lines.iter_mut().zip(&target.lines) {
            let current = f32x16::load_array_ref(simd, &line.0);
            (f32x16::load_array_ref(simd, &target.0) - current).mul_add(tau, current).store_array(&mut line.0);
        });
        Ok(())
    }

    /// Return `[logit, score]` of `agent` for each row of `activations.input`. A row's result has the same
    /// bits for any `R`.
    #[inline(always)]
    pub fn compute_outputs<S: Simd, const R: usize>(
        &self,
        simd: S,
        agent: usize,
        activations: &mut Activations<R>,
    ) -> [[f32; 2]; R] {
        let lines = &self.lines[agent * self.lines_per_agent..][..self.lines_per_agent];
        let (mut input, mut output) = (&mut activations.input, &mut activations.hidden);
        let (last, hidden) = self.layers.split_last().expect("an MLP has at least one layer");
        for layer in hidden {
            let (stride, mut first) = (layer.output_count.div_ceil(LINE_LEN), 0);
            let lines = &lines[layer.offset..][..(layer.input_count + 1) * stride];
            // Four accumulators fill the registers: one line of four rows, or four lines of one row.
            while first < stride {
                first += match stride - first {
                    4.. if R == 1 || S::f32s::LEN == LINE_LEN => {
                        compute_relu_lines::<S, R, 4>(simd, lines, stride, first, input, output)
                    }
                    2.. if R == 1 => compute_relu_lines::<S, R, 2>(simd, lines, stride, first, input, output),
                    _ => compute_relu_lines::<S, R, 1>(simd, lines, stride, first, input, output),
                };
            }
            std::mem::swap(&mut input, &mut output);
        }
        let mut results = [[0.0; 2]; R];
        let used_outputs = lines[last.offset..].chunks_exact(last.input_count.div_ceil(LINE_LEN) + 1);
        for (index, lines) in used_outputs.enumerate() {
            let (bias, kernel) = lines.split_last().expect("an output has a bias");
            for (result, row) in results.iter_mut().zip(&*input) {
                let mut sum = f32x16::load_array_ref(simd, &bias.0);
                for (line, values) in kernel.iter().zip(row.as_chunks().0) {
                    let values = f32x16::load_array_ref(simd, values);
                    sum = f32x16::load_array_ref(simd, &line.0).mul_add(values, sum);
                }
                result[index] = sum.reduce_sum();
            }
        }
        results
    }
}

/// Compute `B` of the `stride` output lines of a hidden layer, from line `first`. Return `B`.
#[inline(always)]
fn compute_relu_lines<S: Simd, const R: usize, const B: usize>(
    simd: S,
    lines: &[CacheLine],
    stride: usize,
    first: usize,
    input: &LayerValues<R>,
    output: &mut LayerValues<R>,
) -> usize {
    let (kernel, biases) = lines.split_at(lines.len() - stride);
    let mut initial = [f32x16::splat(simd, 0.0); B];
    for (sum, bias) in initial.iter_mut().zip(&biases[first..][..B]) {
        *sum = f32x16::load_array_ref(simd, &bias.0);
    }
    let mut sums = [initial; R];
    for (unit, weights) in (0..MAX_LAYER_WIDTH).zip(kernel.chunks_exact(stride)) {
        for (index, line) in weights[first..][..B].iter().enumerate() {
            let line = f32x16::load_array_ref(simd, &line.0);
            for row in 0..R {
                sums[row][index] = line.mul_add(input[row][unit], sums[row][index]);
            }
        }
    }
    for (sums, output) in sums.iter().zip(output) {
        for (sum, out) in sums.iter().zip(&mut output.as_chunks_mut().0[first..]) {
            sum.max(0.0).store_array(out);
        }
    }
    B
}
