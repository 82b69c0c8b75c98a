//! Makes burn's layers from the harness's weights, and gives the weights back.

use crate::attention::SelfAttention;
use crate::network::{Branches, Embeddings, ErfGelu, Flatten, Layer, ScaledBatchNorm, Silu, Upsample};
use burn::module::{Param, ParamId, RunningState};
use burn::nn::attention::{MultiHeadAttention, MultiHeadAttentionConfig};
use burn::nn::conv::{Conv2d, Conv2dConfig};
use burn::nn::pool::{AdaptiveAvgPool2dConfig, AvgPool2dConfig, MaxPool2dConfig};
use burn::nn::{
    BatchNorm, BatchNormConfig, Embedding, Gelu, LayerNormConfig, Linear, PaddingConfig2d, Relu, RmsNorm, Tanh,
};
use burn::prelude::*;
use samestep_kit::{Form, Node, Op, Setup, Slot};

pub struct Loader<'a> {
    pub setup: &'a Setup,
    pub device: &'a Device,
    pub weights: Vec<Vec<f32>>,
    /// The parameters so far to which weight decay applies.
    pub decaying: Vec<ParamId>,
    /// The embedding's table of tokens, once there is one.
    pub table: Option<Tensor<2>>,
}

impl Loader<'_> {
    fn take(&mut self, slot: &Slot) -> TensorData {
        TensorData::new(std::mem::take(&mut self.weights[slot.index]), slot.shape.clone())
    }

    fn param<const D: usize>(&mut self, slot: &Slot) -> Param<Tensor<D>> {
        let param = Param::from_data(self.take(slot), self.device);
        self.decaying.extend(slot.decays.then_some(param.id));
        param
    }

    /// The dense layer whose tensors' names start with `prefix`. burn holds its weight as (in, out).
    fn linear(&mut self, node: &Node, prefix: &str) -> Linear {
        let slot = node.tensor(&format!("{prefix}weight")).expect("a dense layer has a weight");
        let (matrix, inputs) = (&mut self.weights[slot.index], slot.shape[1]);
        *matrix = (0..inputs).flat_map(|column| matrix[column..].iter().step_by(inputs).copied()).collect();
        Linear {
            weight: self.param(&Slot { shape: vec![inputs, slot.shape[0]], ..slot.clone() }),
            bias: node.tensor(&format!("{prefix}bias")).map(|slot| self.param(slot)),
        }
    }

    pub fn layers(&mut self, nodes: &[Node]) -> Vec<Layer> {
        nodes.iter().map(|node| self.layer(node)).collect()
    }

    fn branches(&mut self, body: &[Node], shortcut: &[Node]) -> Branches {
        Branches { body: self.layers(body), shortcut: self.layers(shortcut) }
    }

    fn layer(&mut self, node: &Node) -> Layer {
        let (device, slots) = (self.device, &node.tensors);
        let Form { stride, padding, groups, head_width, causal, .. } = node.form;
        let (strides, margins) = ([stride; 2], PaddingConfig2d::Explicit(padding, padding, padding, padding));
        match node.op {
            Op::Dense { .. } => Layer::Dense(self.linear(node, "")),
            Op::Conv { kernel, bias, .. } => {
                let config = Conv2dConfig::new([node.input[0], node.output[0]], [kernel; 2])
                    .with_stride(strides)
                    .with_groups(groups)
                    .with_padding(margins);
                let (weight, bias) = (self.param(&slots[0]), bias.then(|| self.param(&slots[1])));
                Layer::Conv(Conv2d { weight, bias, ..config.init(device) })
            }
            Op::MaxPool { kernel } => {
                Layer::MaxPool(MaxPool2dConfig::new([kernel; 2]).with_strides(strides).with_padding(margins).init())
            }
            Op::AvgPool { kernel: 0 } => Layer::GlobalAvgPool(AdaptiveAvgPool2dConfig::new([1, 1]).init()),
            Op::AvgPool { kernel } => {
                Layer::AvgPool(AvgPool2dConfig::new([kernel; 2]).with_strides(strides).with_padding(margins).init())
            }
            Op::Relu => Layer::Relu(Relu),
            Op::Tanh => Layer::Tanh(Tanh),
            Op::Gelu if self.setup.option("gelu") == "erf" => Layer::ErfGelu(ErfGelu),
            Op::Gelu => Layer::Gelu(Gelu::new()),
            Op::GeluTanh => Layer::Gelu(Gelu::new_approximate()),
            Op::Silu => Layer::Silu(Silu),
            Op::Upsample { stride } => Layer::Upsample(Upsample { factor: stride }),
            Op::RmsNorm { epsilon } => Layer::RmsNorm(RmsNorm { gamma: self.param(&slots[0]), epsilon }),
            Op::Flatten => Layer::Flatten(Flatten),
            Op::BatchNorm { epsilon, momentum } => {
                let norm = BatchNorm {
                    gamma: self.param(&slots[0]),
                    beta: self.param(&slots[1]),
                    running_mean: RunningState::new(Tensor::from_data(self.take(&slots[2]), device)),
                    running_var: RunningState::new(Tensor::from_data(self.take(&slots[3]), device)),
                    ..BatchNormConfig::new(node.input[0]).with_epsilon(epsilon).with_momentum(momentum).init(device)
                };
                Layer::BatchNorm(ScaledBatchNorm { norm, places: node.input[1..].iter().product(), scale: 1.0 })
            }
            Op::LayerNorm { epsilon, bias } => {
                let mut norm = LayerNormConfig::new(slots[0].shape[0]).with_epsilon(epsilon).init(device);
                (norm.gamma, norm.beta) = (self.param(&slots[0]), bias.then(|| self.param(&slots[1])));
                Layer::LayerNorm(norm)
            }
            Op::Embedding { .. } => {
                let token = Embedding { weight: self.param(&slots[0]) };
                let position = node.tensor("position").map(|slot| Embedding { weight: self.param(slot) });
                self.table = Some(token.weight.val());
                Layer::Embedding(Embeddings { token, position })
            }
            Op::Unembedding => {
                let table = self.table.clone().expect("an embedding comes first");
                Layer::Unembedding(Linear { weight: Param::from_tensor(table.transpose()), bias: None })
            }
            Op::Attention { heads, .. } => {
                let [query, key, value, output] = ["query.", "key.", "value.", "output."].map(|x| self.linear(node, x));
                let is_square = node.form.key_heads == heads && heads * head_width == node.input[1];
                if is_square && causal && node.form.rotary == 0.0 && self.setup.prompt == 0 {
                    let config = MultiHeadAttentionConfig::new(node.input[1], heads).with_dropout(0.0);
                    return Layer::Attention(MultiHeadAttention { query, key, value, output, ..config.init(device) });
                }
                let table =
                    |values| Tensor::from_data(TensorData::new(values, [node.input[0], head_width / 2]), device);
                let rotations = if node.form.rotary > 0.0 { node.rotations().map(table).into() } else { Vec::new() };
                let index = slots[0].index;
                Layer::SelfAttention(SelfAttention { query, key, value, output, rotations, head_width, causal, index })
            }
            Op::Residual { ref body, ref shortcut } => Layer::Residual(self.branches(body, shortcut)),
            Op::Gated { ref body, ref shortcut } => Layer::Gated(self.branches(body, shortcut)),
            Op::Concat { ref body, ref shortcut } => Layer::Concat(self.branches(body, shortcut)),
            ref other => panic!("this runner has no layer {other:?}"),
        }
    }
}

/// Rescales each running variance to the biased one of a batch of this size, which is what training adds to it.
pub fn bias_variances(layers: &mut [Layer], batch: usize) {
    for layer in layers {
        match layer {
            Layer::BatchNorm(ScaledBatchNorm { norm, places, scale }) => {
                let wanted = 1.0 - 1.0 / (batch * *places) as f64;
                if wanted != *scale {
                    norm.running_var = RunningState::new(norm.running_var.value_sync() * (wanted / *scale));
                    *scale = wanted;
                }
            }
            Layer::Residual(Branches { body, shortcut }) => {
                bias_variances(body, batch);
                bias_variances(shortcut, batch);
            }
            _ => {}
        }
    }
}

fn with_bias<const D: usize>(weight: Tensor<D>, bias: Option<&Param<Tensor<1>>>) -> Vec<TensorData> {
    [weight.into_data()].into_iter().chain(bias.map(|bias| bias.val().into_data())).collect()
}

/// All tensors, in the order and layout in which they were loaded.
pub fn tensors(layers: &[Layer]) -> Vec<TensorData> {
    let linear = |linear: &Linear| with_bias(linear.weight.val().transpose(), linear.bias.as_ref());
    let own = |layer: &Layer| match layer {
        Layer::Dense(dense) => linear(dense),
        Layer::Conv(conv) => with_bias(conv.weight.val(), conv.bias.as_ref()),
        Layer::BatchNorm(ScaledBatchNorm { norm, scale, .. }) => {
            let (mean, variance) = (norm.running_mean.value_sync(), norm.running_var.value_sync() / *scale);
            [norm.gamma.val(), norm.beta.val(), mean, variance].map(Tensor::into_data).into()
        }
        Layer::LayerNorm(norm) => with_bias(norm.gamma.val(), norm.beta.as_ref()),
        Layer::Embedding(Embeddings { token, position }) => {
            [token].into_iter().chain(position).map(|x| x.weight.val().into_data()).collect()
        }
        Layer::Attention(MultiHeadAttention { query, key, value, output, .. }) => {
            [query, key, value, output].into_iter().flat_map(linear).collect()
        }
        Layer::Residual(Branches { body, shortcut }) => tensors(body).into_iter().chain(tensors(shortcut)).collect(),
        _ => Vec::new(),
    };
    layers.iter().flat_map(own).collect()
}
