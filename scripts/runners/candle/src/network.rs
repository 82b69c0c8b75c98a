//! The network in candle's layers.

use crate::workarounds::{gather_pool, product_conv, whole_windows};
use candle_core::{D, DType, Module, ModuleT, Result, Tensor, Var, bail};
use candle_nn::{BatchNorm, Conv2d, Conv2dConfig, Embedding, LayerNorm, Linear, ops};
use samestep_kit::{Node, Op, Setup};

/// A view of the weights as a network. Products and activations are in `dtype`; norms, softmax and embeddings in fp32.
pub struct Network<'a> {
    setup: &'a Setup,
    weights: Vec<Tensor>,
    dtype: DType,
    training: bool,
    /// Added to attention's scores: minus infinity where a place would see a later one.
    causal_mask: Option<Tensor>,
}

impl<'a> Network<'a> {
    pub fn new(setup: &'a Setup, weights: &[Var], dtype: DType) -> Result<Self> {
        let (training, places) = (setup.task == "train", setup.context);
        let mask = (0..places * places).map(|at| if at % places > at / places { f32::NEG_INFINITY } else { 0.0 });
        let causal_mask = match places {
            0 => None,
            _ => Some(Tensor::from_vec(mask.collect(), (places, places), weights[0].device())?),
        };
        let view = |weight: &Var| if training { weight.as_tensor().clone() } else { weight.as_detached_tensor() };
        Ok(Self { setup, weights: weights.iter().map(view).collect(), dtype, training, causal_mask })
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
        match layer.op {
            Op::Dense { .. } => self.linear(layer, "weight", "bias")?.forward(x),
            Op::Conv { stride, padding, .. } => self.conv(layer, x, stride, padding),
            Op::MaxPool { kernel } if exact_pooling => gather_pool(x, kernel),
            Op::MaxPool { kernel } => x.max_pool2d(kernel),
            Op::AvgPool { kernel: 0 } => x.mean_keepdim((2, 3)),
            Op::AvgPool { kernel } if exact_pooling => whole_windows(x, kernel)?.avg_pool2d(kernel),
            Op::AvgPool { kernel } => x.avg_pool2d(kernel),
            Op::Relu => x.relu(),
            Op::Tanh => x.tanh(),
            Op::Gelu => x.gelu_erf(),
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
                tokens.broadcast_add(&tensor(1))?.to_dtype(self.dtype)
            }
            Op::Attention { heads, .. } => self.attention(layer, x, heads),
            Op::Residual { ref body, ref shortcut } => self.sequence(body, x)? + self.sequence(shortcut, x)?,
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
        Conv2d::new(weight, bias, Conv2dConfig { stride, padding, ..Default::default() }).forward(x)
    }

    /// Causal self-attention. candle has no such layer, and its fused kernels have no backward pass.
    fn attention(&self, layer: &Node, x: &Tensor, heads: usize) -> Result<Tensor> {
        let Some(mask) = &self.causal_mask else { bail!("attention needs a text") };
        let (batch, places, width) = x.dims3()?;
        let project = |weight, bias| {
            let y = self.linear(layer, weight, bias)?.forward(x)?;
            y.reshape((batch, places, heads, width / heads))?.transpose(1, 2)?.contiguous()
        };
        let query = project("query.weight", "query.bias")?;
        let key = project("key.weight", "key.bias")?;
        let value = project("value.weight", "value.bias")?;
        let scores = (query.matmul(&key.t()?)? / ((width / heads) as f64).sqrt())?;
        let scores = scores.to_dtype(DType::F32)?.broadcast_add(mask)?;
        let shares = if self.training { ops::softmax(&scores, D::Minus1) } else { ops::softmax_last_dim(&scores) }?;
        let mixed = shares.to_dtype(self.dtype)?.matmul(&value)?.transpose(1, 2)?.reshape((batch, places, width))?;
        self.linear(layer, "output.weight", "output.bias")?.forward(&mixed)
    }
}
