//! The update on the host.

use rlx::optim::{AdamW, Optimizer, Sgd};
use samestep_kit::{Optimizer as Rule, Setup, Slot};

use crate::tensors;

/// How one tensor is updated.
enum Update {
    /// A running statistic takes the graph's output.
    Replace,
    /// A weight, by its name, has an optimiser of its own, since RLX's decay every tensor alike.
    Train(String, Box<dyn Optimizer>),
}

fn optimizer(setup: &Setup, slot: &Slot) -> Box<dyn Optimizer> {
    let rate = setup.learning_rate as f32;
    let Rule::AdamW { betas, epsilon, weight_decay } = setup.optimizer else {
        return Box::new(Sgd::new(rate).with_momentum(setup.momentum as f32, false));
    };
    let adam = AdamW::new(rate).with_betas(betas[0] as f32, betas[1] as f32).with_eps(epsilon as f32);
    Box::new(adam.with_weight_decay(if slot.decays { weight_decay as f32 } else { 0.0 }).with_f32_math(true))
}

impl Update {
    fn new(setup: &Setup, slot: &Slot) -> Self {
        if slot.trained { Self::Train(tensors::name(slot), optimizer(setup, slot)) } else { Self::Replace }
    }

    fn apply(&mut self, value: &mut [f32], output: &[f32]) {
        match self {
            Self::Replace => value.copy_from_slice(output),
            Self::Train(name, optimizer) => {
                optimizer.step(name, &[value.len()], value, output);
                optimizer.end_iteration();
            }
        }
    }
}

pub struct HostUpdate(Vec<Update>);

impl HostUpdate {
    pub fn new(setup: &Setup) -> Self {
        Self(setup.tensors().into_iter().map(|slot| Update::new(setup, slot)).collect())
    }

    /// Takes what `step::gradients` gives after the loss.
    pub fn apply(&mut self, values: &mut [Vec<f32>], outputs: &[impl AsRef<[f32]>]) {
        for ((update, value), output) in self.0.iter_mut().zip(values).zip(outputs) {
            update.apply(value, output.as_ref());
        }
    }
}
