//! What attention keeps between calls: its mask, its rotary positions, and in generating its keys and values.

use candle_core::{DType, Device, Result, Tensor};
use candle_nn::{kv_cache::KvCache, rotary_emb};
use samestep_kit::{Node, Op, Setup, walk};
use std::{cell::RefCell, collections::HashMap};

/// Each layer is known by the index of its first tensor.
pub struct Memory {
    /// Where in the sequence a call's tokens begin.
    pub position: usize,
    /// Added to the scores: minus infinity where a place would see a later one.
    mask: Tensor,
    rotations: HashMap<usize, [Tensor; 2]>,
    caches: HashMap<usize, RefCell<KvCache>>,
}

impl Memory {
    pub fn new(setup: &Setup, dtype: DType, device: &Device) -> Result<Self> {
        let places = setup.context.max(1);
        let mask = (0..places * places).map(|at| if at % places > at / places { f32::NEG_INFINITY } else { 0.0 });
        let mask = Tensor::from_vec(mask.collect(), (places, places), device)?;
        let (mut rotations, mut caches) = (HashMap::new(), HashMap::new());
        for layer in walk(&setup.network).into_iter().filter(|layer| matches!(layer.op, Op::Attention { .. })) {
            if layer.form.rotary > 0.0 {
                let [cos, sin] =
                    layer.rotations().map(|table| Tensor::from_vec(table, (places, ()), device)?.to_dtype(dtype));
                rotations.insert(layer.tensors[0].index, [cos?, sin?]);
            }
            if setup.prompt > 0 {
                caches.insert(layer.tensors[0].index, RefCell::new(KvCache::new(2, places)));
            }
        }
        Ok(Self { position: 0, mask, rotations, caches })
    }

    pub fn move_to(&mut self, position: usize) {
        self.position = position;
        if position == 0 {
            self.caches.values_mut().for_each(|cache| cache.get_mut().reset());
        }
    }

    pub fn causal_mask(&self, places: usize) -> Result<Tensor> {
        self.mask.narrow(0, 0, places)?.narrow(1, 0, places)
    }

    pub fn rotated(&self, layer: &Node, x: Tensor) -> Result<Tensor> {
        let Some([cos, sin]) = self.rotations.get(&layer.tensors[0].index) else { return Ok(x) };
        let places = x.dim(2)?;
        rotary_emb::rope(&x, &cos.narrow(0, self.position, places)?, &sin.narrow(0, self.position, places)?)
    }

    pub fn with_the_past(&self, layer: &Node, key: Tensor, value: Tensor) -> Result<(Tensor, Tensor)> {
        match self.caches.get(&layer.tensors[0].index) {
            Some(cache) => cache.borrow_mut().append(&key, &value),
            None => Ok((key, value)),
        }
    }
}
