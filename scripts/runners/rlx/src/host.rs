//! The update on the host.

use rlx::optim::{AdamW, Optimizer};
use samestep_kit::{Optimizer as Rule, Setup, Slot};

use crate::tensors;

/// How one tensor is updated.
enum Update {
    /// A running statistic takes the graph's output.
    Replace,
    /// A plain loop, since RLX's `Sgd` also applies a decay of zero.
    Sgd {
        rate: f32,
        momentum: f32,
        velocity: Vec<f32>,
    },
    AdamW(String, Box<AdamW>),
}

impl Update {
    fn new(setup: &Setup, slot: &Slot) -> Self {
        let (rate, momentum) = (setup.learning_rate as f32, setup.momentum as f32);
        match setup.optimizer {
            _ if !slot.trained => Self::Replace,
            Rule::AdamW { betas, epsilon, weight_decay } => {
                let adam = AdamW::new(rate).with_betas(betas[0] as f32, betas[1] as f32).with_eps(epsilon as f32);
                let adam = adam.with_weight_decay(if slot.decays { weight_decay as f32 } else { 0.0 });
                Self::AdamW(tensors::name(slot), Box::new(adam.with_f32_math(true)))
            }
            _ => Self::Sgd { rate, momentum, velocity: vec![0.0; slot.shape.iter().product()] },
        }
    }

    fn apply(&mut self, value: &mut [f32], output: &[f32]) {
        match *self {
            Self::Replace => value.copy_from_slice(output),
            Self::Sgd { rate, momentum, ref mut velocity } => {
                for ((weight, velocity), gradient) in value.iter_mut().zip(velocity).zip(output) {
                    *velocity = momentum * *velocity + gradient;
                    *weight -= rate * *velocity;
                }
            }
            Self::AdamW(ref name, ref mut adam) => {
                adam.step(name, &[value.len()], value, output);
                adam.end_iteration();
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
