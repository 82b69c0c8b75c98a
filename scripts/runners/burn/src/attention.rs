//! Attention with rotary positions, grouped heads or a key-value cache, which burn's own layer lacks.

use burn::nn::Linear;
use burn::prelude::*;
use burn::tensor::module::attention;
use burn::tensor::ops::AttentionModuleOptions;
use std::collections::HashMap;

/// What generating keeps between calls.
#[derive(Default)]
pub struct Past {
    /// Where in the sequence a call's tokens begin.
    pub position: usize,
    /// Each layer's keys and values so far, by its `index`.
    caches: HashMap<usize, [Tensor<4>; 2]>,
}

#[derive(Module, Debug)]
pub struct SelfAttention {
    pub query: Linear,
    pub key: Linear,
    pub value: Linear,
    pub output: Linear,
    /// The cosines and sines of the rotary positions. burn's `RotaryEncoding` pairs neighbours, and not halves.
    pub rotations: Vec<Tensor<2>>,
    pub head_width: usize,
    pub causal: bool,
    pub index: usize,
}

impl SelfAttention {
    fn rotated(&self, x: Tensor<4>, position: usize) -> Tensor<4> {
        let [cos, sin] = &self.rotations[..] else { return x };
        let [cos, sin] =
            [cos, sin].map(|table| table.clone().narrow(0, position, x.dims()[2]).cast(x.dtype()).unsqueeze::<4>());
        let half = self.head_width / 2;
        let (first, second) = (x.clone().narrow(3, 0, half), x.narrow(3, half, half));
        Tensor::cat(vec![first.clone() * cos.clone() - second.clone() * sin.clone(), second * cos + first * sin], 3)
    }

    pub fn forward(&self, x: Tensor<3>, past: &mut Past) -> Tensor<3> {
        let [size, places, _] = x.dims();
        let apart = |linear: &Linear| {
            let rows = linear.forward(x.clone());
            let heads = rows.dims()[2] / self.head_width;
            rows.reshape([size, places, heads, self.head_width]).swap_dims(1, 2)
        };
        let query = self.rotated(apart(&self.query), past.position);
        let mut pair = [self.rotated(apart(&self.key), past.position), apart(&self.value)];
        if let Some([keys, values]) = past.caches.remove(&self.index).filter(|_| past.position > 0) {
            let [key, value] = pair;
            pair = [Tensor::cat(vec![keys, key], 2), Tensor::cat(vec![values, value], 2)];
        }
        past.caches.insert(self.index, pair.clone());
        let heads = query.dims()[1];
        let [key, value] = pair.map(|part| match part.dims() {
            [_, own, _, _] if own == heads => part,
            [_, own, seen, width] => {
                part.unsqueeze_dim::<5>(2).repeat_dim(2, heads / own).reshape([size, heads, seen, width])
            }
        });
        let options = AttentionModuleOptions { is_causal: self.causal && places > 1, ..Default::default() };
        let mixed = attention(query, key, value, None, None, options);
        self.output.forward(mixed.swap_dims(1, 2).reshape([size, places, heads * self.head_width]))
    }
}
