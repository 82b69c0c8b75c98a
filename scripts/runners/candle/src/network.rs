//! The network in candle's layers.

use crate::attention::Memory;
use crate::workarounds::{gather_pool, product_conv, whole_windows};
use candle_core::{D, DType, IndexOp, Module, ModuleT, Result, Tensor, Var, bail};
use candle_nn::{BatchNorm, Conv2d, Conv2dConfig, Embedding, LayerNorm, Linear, RmsNorm, ops};
use samestep_kit::{Form, Node, Op, Setup};

/// A view of the weights as a network. Products and activations are in `dtype`; norms, softmax and embeddings in fp32.
pub struct Network<'a> {
    setup: &'a Setup,
    weights: Vec<Tensor>,
    dtype: DType,
    training: bool,
    memory: &'a Memory,
}

impl<'a> Network<'a> {
    pub fn new(setup: &'a Setup, weights: &[Var], dtype: DType, memory: &'a Memory) -> Self {
        let training = setup.task == "train";
        let view = |weight: &Var| if training { weight.as_tensor().clone() } else { weight.as_detached_tensor() };
        Self { setup, weights: weights.iter().map(view).collect(), dtype, training, memory }
    }

    /// The logits of the last of these tokens.
    pub fn last_logits(&self, tokens: &Tensor) -> Result<Tensor> {
        let (trunk, head) = self.setup.network.split_at(self.setup.network.len() - 1);
        let last = self.sequence(trunk, tokens)?.i((.., tokens.dim(1)? - 1))?.contiguous()?;
        self.sequence(head, &last)?.to_dtype(DType::F32)
    }

    /// The logits of a batch of images or of tokens, with a row for each prediction.
    pub fn logits(&self, batch: &Tensor) -> Result<Tensor> {
        let x = if batch.dtype().is_int() { batch.clone() } else { batch.to_dtype(self.dtype)? };
        self.sequence(&self.setup.network, &x)?.flatten_to(D::Minus2)?.to_dtype(DType::F32)
    }

    fn sequence(&self, layers: &[Node], x: &Tensor) -> Result<Tensor> {
        layers.iter().try_fold(x.clone(), |x, layer| self.layer(layer, &x))
    }

    fn layer(&self, layer: &Node, x: &Tensor) -> Result<Tensor> {
        let tensor = |at: usize| self.weights[layer.tensors[at].index].clone();
        let exact_pooling = self.setup.option("pool") == "gather";
        let Form { stride, padding, .. } = layer.form;
        match layer.op {
            Op::Dense { .. } => self.linear(layer, "weight", "bias")?.forward(x),
            Op::Conv { .. } => self.conv(layer, x, stride, padding),
            // candle's pools have no padding. A repeated edge changes no window's maximum.
            Op::MaxPool { kernel } if padding > 0 || stride != kernel => x
                .pad_with_same(2, padding, padding)?
                .pad_with_same(3, padding, padding)?
                .max_pool2d_with_stride(kernel, stride),
            Op::AvgPool { kernel } if padding > 0 || stride != kernel => x
                .pad_with_zeros(2, padding, padding)?
                .pad_with_zeros(3, padding, padding)?
                .avg_pool2d_with_stride(kernel, stride),
            Op::Upsample { .. } => x.upsample_nearest2d(layer.output[1], layer.output[2]),
            Op::MaxPool { kernel } if exact_pooling => gather_pool(x, kernel),
            Op::MaxPool { kernel } => x.max_pool2d(kernel),
            Op::AvgPool { kernel: 0 } => x.mean_keepdim((2, 3)),
            Op::AvgPool { kernel } if exact_pooling => whole_windows(x, kernel)?.avg_pool2d(kernel),
            Op::AvgPool { kernel } => x.avg_pool2d(kernel),
            Op::Relu => x.relu(),
            Op::Tanh => x.tanh(),
            Op::Gelu => x.gelu_erf(),
            Op::GeluTanh => x.gelu(),
            Op::Silu => x.silu(),
            Op::RmsNorm { epsilon } => {
                RmsNorm::new(tensor(0), epsilon).forward(&x.to_dtype(DType::F32)?)?.to_dtype(self.dtype)
            }
            Op::Flatten => x.flatten_from(1),
            Op::BatchNorm { epsilon, momentum } => {
                // The layer shares the variables that it is given, and so updates the running statistics in place.
                let [weight, bias, mean, variance] = [0, 1, 2, 3].map(tensor);
                let norm =
                    BatchNorm::new_with_momentum(layer.input[0], mean, variance, weight, bias, epsilon, momentum)?;
                norm.forward_t(&x.to_dtype(DType::F32)?, self.training)?.to_dtype(self.dtype)
            }
            Op::LayerNorm { epsilon, bias } => {
                let x = x.to_dtype(DType::F32)?;
                let normalised = if !bias {
                    LayerNorm::new_no_bias(tensor(0), epsilon).forward(&x)
                } else if self.training && self.setup.option("norm") == "slow" {
                    ops::layer_norm_slow(&x, &tensor(0), &tensor(1), epsilon as f32)
                } else {
                    LayerNorm::new(tensor(0), tensor(1), epsilon).forward(&x)
                };
                normalised?.to_dtype(self.dtype)
            }
            Op::Embedding { .. } => {
                let tokens = Embedding::new(tensor(0), layer.output[1]).forward(x)?;
                if layer.tensor("position").is_none() {
                    return tokens.to_dtype(self.dtype);
                }
                tokens.broadcast_add(&tensor(1).narrow(0, self.memory.position, x.dim(1)?)?)?.to_dtype(self.dtype)
            }
            Op::Unembedding => Linear::new(self.weights[0].to_dtype(self.dtype)?, None).forward(x),
            Op::Attention { heads, .. } => self.attention(layer, x, heads),
            Op::Residual { ref body, ref shortcut } => self.sequence(body, x)? + self.sequence(shortcut, x)?,
            Op::Gated { ref body, ref shortcut } => self.sequence(body, x)? * self.sequence(shortcut, x)?,
            Op::Concat { ref body, ref shortcut } => {
                let axis = if layer.output.len() == 2 { 2 } else { 1 };
                Tensor::cat(&[self.sequence(body, x)?, self.sequence(shortcut, x)?], axis)?.contiguous()
            }
            ref other => bail!("this runner has no layer {other:?}"),
        }
    }

    /// The layer's weight and optional bias of these names, in `dtype`.
    fn cast(&self, layer: &Node, weight: &str, bias: &str) -> Result<(Tensor, Option<Tensor>)> {
        let find = |name| layer.tensor(name).map(|slot| self.weights[slot.index].to_dtype(self.dtype)).transpose();
        let Some(found) = find(weight)? else { bail!("a layer has no {weight}") };
        Ok((found, find(bias)?))
    }

    fn linear(&self, layer: &Node, weight: &str, bias: &str) -> Result<Linear> {
        self.cast(layer, weight, bias).map(|(weight, bias)| Linear::new(weight, bias))
    }

    fn conv(&self, layer: &Node, x: &Tensor, stride: usize, padding: usize) -> Result<Tensor> {
        let (weight, bias) = self.cast(layer, "weight", "bias")?;
        if self.training && self.setup.option("conv") == "product" {
            return product_conv(x, &weight, bias, stride, padding);
        }
        Conv2d::new(weight, bias, Conv2dConfig { stride, padding, groups: layer.form.groups, ..Default::default() })
            .forward(x)
    }

    /// Self-attention. candle has no such layer, and its fused kernels have no backward pass.
    fn attention(&self, layer: &Node, x: &Tensor, heads: usize) -> Result<Tensor> {
        let ((batch, places, _), Form { head_width, key_heads, causal, .. }) = (x.dims3()?, layer.form);
        let project = |weight, bias| {
            let y = self.linear(layer, weight, bias)?.forward(x)?;
            y.reshape((batch, places, (), head_width))?.transpose(1, 2)?.contiguous()
        };
        let query = self.memory.rotated(layer, project("query.weight", "query.bias")?)?;
        let key = self.memory.rotated(layer, project("key.weight", "key.bias")?)?;
        let (key, value) = self.memory.with_the_past(layer, key, project("value.weight", "value.bias")?)?;
        let (key, value) = (repeated(key, heads / key_heads)?, repeated(value, heads / key_heads)?);
        let mut scores = (query.matmul(&key.t()?)? / (head_width as f64).sqrt())?.to_dtype(DType::F32)?;
        if causal && places > 1 {
            scores = scores.broadcast_add(&self.memory.causal_mask(places)?)?;
        }
        let shares = if self.training { ops::softmax(&scores, D::Minus1) } else { ops::softmax_last_dim(&scores) }?;
        let mixed = shares.to_dtype(self.dtype)?.matmul(&value)?.transpose(1, 2)?.reshape((batch, places, ()))?;
        self.linear(layer, "output.weight", "output.bias")?.forward(&mixed)
    }
}

/// Repeats each key head for the query heads that it serves.
fn repeated(heads: Tensor, times: usize) -> Result<Tensor> {
    let (batch, count, places, width) = heads.dims4()?;
    if times == 1 {
        return heads.contiguous();
    }
    Tensor::cat(&vec![&heads; times], 2)?.reshape((batch, count * times, places, width))
}
