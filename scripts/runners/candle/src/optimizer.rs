//! The update. Momentum is written out, since candle's own SGD has none.

use candle_core::{Result, Tensor, Var, backprop::GradStore, bail};
use candle_nn::{AdamW, Optimizer as _, ParamsAdamW};
use samestep_kit::{Optimizer, Setup};

pub enum Update {
    /// Each weight with its velocity.
    Momentum(Vec<(Var, Tensor)>),
    /// One for the weights that decay, and one for the rest.
    AdamW(Vec<AdamW>),
}

impl Update {
    pub fn new(setup: &Setup, weights: &[Var]) -> Result<Self> {
        let trained = || setup.tensors().into_iter().zip(weights).filter(|(slot, _)| slot.trained);
        match setup.optimizer {
            Optimizer::Sgd => {
                let at_rest = trained().map(|(_, weight)| Ok((weight.clone(), weight.zeros_like()?)));
                at_rest.collect::<Result<_>>().map(Self::Momentum)
            }
            Optimizer::AdamW { betas: [beta1, beta2], epsilon, weight_decay } => {
                let groups = [(true, weight_decay), (false, 0.0)].into_iter().map(|(decays, weight_decay)| {
                    let group = trained().filter(|(slot, _)| slot.decays == decays).map(|(_, weight)| weight.clone());
                    let params = ParamsAdamW { lr: setup.learning_rate, beta1, beta2, eps: epsilon, weight_decay };
                    AdamW::new(group.collect(), params)
                });
                groups.collect::<Result<_>>().map(Self::AdamW)
            }
            other => bail!("this runner has no optimiser {other:?}"),
        }
    }

    /// As in candle's own optimisers, a weight that got no gradient stays as it is.
    pub fn step(&mut self, setup: &Setup, gradients: &GradStore) -> Result<()> {
        match self {
            Self::Momentum(weights) => weights.iter_mut().try_for_each(|(weight, velocity)| {
                let Some(gradient) = gradients.get(weight) else { return Ok(()) };
                *velocity = ((&*velocity * setup.momentum)? + gradient.detach())?;
                weight.set(&(weight.detach() - (&*velocity * setup.learning_rate)?)?)
            }),
            Self::AdamW(groups) => groups.iter_mut().try_for_each(|group| group.step(gradients)),
        }
    }
}
