//! The network as a burn module, and its forward pass.

use crate::attention::{Past, SelfAttention};
use burn::module::{ModuleMapper, Param};
use burn::nn::attention::{MhaInput, MultiHeadAttention, generate_autoregressive_mask};
use burn::nn::conv::Conv2d;
use burn::nn::pool::{AdaptiveAvgPool2d, AvgPool2d, MaxPool2d};
use burn::nn::{BatchNorm, Embedding, Gelu, LayerNorm, Linear, Relu, RmsNorm, Tanh};
use burn::prelude::*;
use burn::tensor::{FloatDType, activation};
use std::borrow::Cow;
use std::f64::consts::FRAC_1_SQRT_2;

#[derive(Module, Debug)]
pub enum Layer {
    Dense(Linear),
    Conv(Conv2d),
    MaxPool(MaxPool2d),
    AvgPool(AvgPool2d),
    GlobalAvgPool(AdaptiveAvgPool2d),
    Relu(Relu),
    Tanh(Tanh),
    Gelu(Gelu),
    ErfGelu(ErfGelu),
    Flatten(Flatten),
    BatchNorm(ScaledBatchNorm),
    LayerNorm(LayerNorm),
    Embedding(Embeddings),
    Attention(MultiHeadAttention),
    Residual(Branches),
    Gated(Branches),
    Concat(Branches),
    RmsNorm(RmsNorm),
    Silu(Silu),
    Upsample(Upsample),
    Unembedding(Linear),
    SelfAttention(SelfAttention),
}

#[derive(Module, Debug)]
pub struct Silu;

#[derive(Module, Debug)]
pub struct Upsample {
    pub factor: usize,
}

/// GELU written with `erf`. On CubeCL's backends, the gradient of `Gelu` is that of the tanh approximation.
#[derive(Module, Debug)]
pub struct ErfGelu;

#[derive(Module, Debug)]
pub struct Flatten;

/// burn's running variance is the biased one, so in training it is held as `scale` times the unbiased one.
#[derive(Module, Debug)]
pub struct ScaledBatchNorm {
    pub norm: BatchNorm,
    /// How many values of a channel each sample has.
    pub places: usize,
    pub scale: f64,
}

#[derive(Module, Debug)]
pub struct Embeddings {
    pub token: Embedding,
    pub position: Option<Embedding>,
}

#[derive(Module, Debug)]
pub struct Branches {
    pub body: Vec<Layer>,
    pub shortcut: Vec<Layer>,
}

/// What passes between layers. A tensor's rank is part of its type.
#[derive(Clone)]
pub enum Batch {
    Tokens(Tensor<2, Int>),
    Flat(Tensor<2>),
    Sequences(Tensor<3>),
    Images(Tensor<4>),
}

use Batch::{Flat, Images, Sequences, Tokens};

/// Applies an expression that suits any rank.
macro_rules! at_any_rank {
    ($batch:expr, |$x:ident| $result:expr) => {
        match $batch {
            Flat($x) => Flat($result),
            Sequences($x) => Sequences($result),
            Images($x) => Images($result),
            Tokens(_) => panic!("tokens need an embedding"),
        }
    };
}

struct Cast(FloatDType);

impl ModuleMapper for Cast {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<D>>) -> Param<Tensor<D>> {
        param.map(|tensor| tensor.cast(self.0))
    }
}

/// The module with its weights in `dtype`. Their gradients still reach the fp32 ones.
fn cast<M: Module>(module: &M, dtype: FloatDType) -> Cow<'_, M> {
    match dtype {
        FloatDType::F32 => Cow::Borrowed(module),
        _ => Cow::Owned(module.clone().map(&mut Cast(dtype))),
    }
}

impl Layer {
    fn join<const D: usize>(&self, body: Tensor<D>, shortcut: Tensor<D>, axis: usize) -> Tensor<D> {
        match self {
            Self::Gated(_) => body * shortcut,
            Self::Concat(_) => Tensor::cat(vec![body, shortcut], axis),
            _ => body + shortcut,
        }
    }

    fn forward(&self, batch: Batch, dtype: FloatDType, past: &mut Past) -> Batch {
        let fp32 = FloatDType::F32;
        match (self, batch) {
            (Self::Dense(dense) | Self::Unembedding(dense), batch) => {
                at_any_rank!(batch, |x| cast(dense, dtype).forward(x))
            }
            (Self::Conv(conv), Images(x)) => Images(cast(conv, dtype).forward(x)),
            (Self::MaxPool(pool), Images(x)) => Images(pool.forward(x)),
            (Self::AvgPool(pool), Images(x)) => Images(pool.forward(x)),
            (Self::GlobalAvgPool(pool), Images(x)) => Images(pool.forward(x)),
            (Self::Relu(relu), batch) => at_any_rank!(batch, |x| relu.forward(x)),
            (Self::Tanh(tanh), batch) => at_any_rank!(batch, |x| tanh.forward(x)),
            (Self::Gelu(gelu), batch) => at_any_rank!(batch, |x| gelu.forward(x)),
            (Self::ErfGelu(_), batch) => at_any_rank!(batch, |x| x.clone() * ((x * FRAC_1_SQRT_2).erf() + 1.0) * 0.5),
            (Self::Flatten(_), Images(x)) => Flat(x.flatten(1, 3)),
            (Self::Flatten(_), Flat(x)) => Flat(x),
            (Self::BatchNorm(layer), batch) => at_any_rank!(batch, |x| layer.norm.forward(x.cast(fp32)).cast(dtype)),
            (Self::LayerNorm(norm), batch) => at_any_rank!(batch, |x| norm.forward(x.cast(fp32)).cast(dtype)),
            (Self::Embedding(Embeddings { token, position }), Tokens(x)) => {
                let (count, rows) = (x.dims()[1], token.forward(x));
                let places =
                    position.as_ref().map(|table| table.weight.val().narrow(0, past.position, count).unsqueeze());
                Sequences(places.into_iter().fold(rows, |rows, places| rows + places).cast(dtype))
            }
            (Self::RmsNorm(norm), batch) => at_any_rank!(batch, |x| norm.forward(x.cast(fp32)).cast(dtype)),
            (Self::Silu(_), batch) => at_any_rank!(batch, |x| activation::silu(x)),
            (Self::Upsample(Upsample { factor }), Images(x)) => {
                let [size, channels, rows, columns] = x.dims();
                let pixels = x.reshape([size * channels, rows, 1, columns, 1]).repeat(&[1, 1, *factor, 1, *factor]);
                Images(pixels.reshape([size, channels, rows * factor, columns * factor]))
            }
            (Self::SelfAttention(attention), Sequences(x)) => Sequences(cast(attention, dtype).forward(x, past)),
            (Self::Attention(attention), Sequences(x)) => {
                let [size, places, _] = x.dims();
                let mask = generate_autoregressive_mask(size, places, &x.device());
                Sequences(cast(attention, dtype).forward(MhaInput::self_attn(x).mask_attn(mask)).context)
            }
            (Self::Residual(branches) | Self::Gated(branches) | Self::Concat(branches), batch) => {
                let body = forward(&branches.body, batch.clone(), dtype, past);
                match (body, forward(&branches.shortcut, batch, dtype, past)) {
                    (Flat(x), Flat(y)) => Flat(self.join(x, y, 1)),
                    (Sequences(x), Sequences(y)) => Sequences(self.join(x, y, 2)),
                    (Images(x), Images(y)) => Images(self.join(x, y, 1)),
                    _ => panic!("a body and its shortcut differ in rank"),
                }
            }
            (layer, _) => panic!("the input does not suit {layer}"),
        }
    }
}

fn forward(layers: &[Layer], batch: Batch, dtype: FloatDType, past: &mut Past) -> Batch {
    layers.iter().fold(batch, |batch, layer| layer.forward(batch, dtype, past))
}

/// The logits of the last of these tokens.
pub fn last_logits(layers: &[Layer], tokens: Tensor<2, Int>, dtype: FloatDType, past: &mut Past) -> Tensor<2> {
    let ((trunk, head), count) = (layers.split_at(layers.len() - 1), tokens.dims()[1]);
    let Sequences(x) = forward(trunk, Tokens(tokens), dtype, past) else { panic!("tokens give a sequence") };
    logits(head, Sequences(x.narrow(1, count - 1, 1)), dtype)
}

/// A row of logits for each prediction. Products and activations are in `dtype`; norms and embeddings in fp32.
pub fn logits(layers: &[Layer], batch: Batch, dtype: FloatDType) -> Tensor<2> {
    let batch = if let Images(x) = batch { Images(x.cast(dtype)) } else { batch };
    let logits = match forward(layers, batch, dtype, &mut Past::default()) {
        Flat(x) => x,
        Sequences(x) => x.flatten(0, 1),
        _ => panic!("the output is neither flat nor a sequence"),
    };
    logits.cast(FloatDType::F32)
}
