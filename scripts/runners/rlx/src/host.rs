//! The update on the host, by RLX's optimisers.

use rlx::optim::{AdamW, Optimizer, Sgd};
use samestep_kit::{Optimizer as Rule, Setup, Slot};

use crate::tensors;

pub struct HostUpdate {
    tensors: Vec<(String, Slot)>,
    /// One for the tensors that do not decay, and one for those that do.
    optimizers: [Box<dyn Optimizer>; 2],
}

fn optimizer(setup: &Setup, decays: bool) -> Box<dyn Optimizer> {
    let rate = setup.learning_rate as f32;
    match setup.optimizer {
        Rule::AdamW { betas, epsilon, weight_decay } => {
            let adam = AdamW::new(rate).with_betas(betas[0] as f32, betas[1] as f32).with_eps(epsilon as f32);
            Box::new(adam.with_weight_decay(if decays { weight_decay as f32 } else { 0.0 }).with_f32_math(true))
        }
        _ => Box::new(Sgd::new(rate).with_momentum(setup.momentum as f32, false)),
    }
}

impl HostUpdate {
    pub fn new(setup: &Setup) -> Self {
        let tensors = setup.tensors().into_iter().map(|slot| (tensors::name(slot), slot.clone())).collect();
        Self { tensors, optimizers: [false, true].map(|decays| optimizer(setup, decays)) }
    }

    /// Takes what `step::gradients` gives after the loss.
    pub fn apply(&mut self, values: &mut [Vec<f32>], outputs: &[impl AsRef<[f32]>]) {
        for (((name, slot), value), output) in self.tensors.iter().zip(values).zip(outputs) {
            if slot.trained {
                self.optimizers[usize::from(slot.decays)].step(name, &[value.len()], value, output.as_ref());
            } else {
                value.copy_from_slice(output.as_ref());
            }
        }
        self.optimizers.iter_mut().for_each(|optimizer| optimizer.end_iteration());
    }
}
