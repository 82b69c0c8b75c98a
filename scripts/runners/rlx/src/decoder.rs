//! Generating: one graph for the prompt and one for a token, with the keys and values kept on the host between them.

use rlx::CompiledGraph;
use samestep_kit::{About, Batches, Result, Runner, Setup, unsupported};

use crate::{backend, network::Network, tensors};

pub struct Decoder {
    setup: Setup,
    of_the_prompt: CompiledGraph,
    of_a_token: CompiledGraph,
    /// Each input that holds keys or values, as (batch, context, features).
    past: Vec<(String, Vec<f32>)>,
}

impl Decoder {
    pub fn new(setup: Setup) -> Result<Self> {
        let [of_the_prompt, of_a_token] =
            [true, false].map(|first| backend::compile(&setup, Network::decoder(&setup, first)?));
        Ok(Self { of_the_prompt: of_the_prompt?, of_a_token: of_a_token?, past: Vec::new(), setup })
    }

    fn remember(&mut self, news: &[Vec<f32>], position: usize, count: usize) {
        let Setup { batch, context, .. } = self.setup;
        for (number, new) in news.iter().enumerate() {
            let width = new.len() / (batch * count);
            if self.past.len() == number {
                self.past.push((format!("past{number}"), vec![0.0; batch * context * width]));
            }
            for (all, new) in self.past[number].1.chunks_mut(context * width).zip(new.chunks(count * width)) {
                all[position * width..][..new.len()].copy_from_slice(new);
            }
        }
    }
}

impl Runner for Decoder {
    fn about(&self) -> About {
        backend::about(&self.of_a_token)
    }

    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()> {
        for (slot, values) in self.setup.tensors().into_iter().zip(tensors::turn(&self.setup, weights, 1)) {
            self.of_the_prompt.set_param(&tensors::name(slot), &values);
            self.of_a_token.set_param(&tensors::name(slot), &values);
        }
        Ok(())
    }

    fn decode(&mut self, tokens: &[i32], position: usize) -> Result<Vec<f32>> {
        let Setup { batch, context, .. } = self.setup;
        let tokens: Vec<f32> = tokens.iter().map(|&token| token as f32).collect();
        let mut outputs = if position == 0 {
            self.of_the_prompt.run(&[("tokens", &tokens)])
        } else {
            // The new token's own key stands behind the whole cache.
            let visible: Vec<f32> = (0..=context).map(|at| f32::from(at < position || at == context)).collect();
            let (visible, place) = (visible.repeat(batch), [position as f32]);
            let mut inputs = vec![("tokens", &tokens[..]), ("position", &place[..]), ("visible", &visible[..])];
            inputs.extend(self.past.iter().map(|(name, values)| (&name[..], &values[..])));
            self.of_a_token.run(&inputs)
        };
        self.remember(&outputs[1..], position, tokens.len() / batch);
        Ok(outputs.swap_remove(0))
    }

    fn train(&mut self, _: &Batches) -> Result<()> {
        unsupported("it was set up to generate")
    }

    fn infer(&mut self, _: &Batches) -> Result<Vec<f32>> {
        unsupported("it was set up to generate")
    }

    fn save(&mut self) -> Result<Vec<Vec<f32>>> {
        unsupported("it was set up to generate")
    }

    fn device_memory(&self) -> Option<u64> {
        backend::peak_memory(self.of_a_token.device())
    }
}
