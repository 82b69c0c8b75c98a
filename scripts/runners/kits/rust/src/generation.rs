//! Greedy generation, on top of a runner's `decode`.

use crate::{Data, Result, Runner, Setup};

/// Where a generation stands.
pub struct Sequence {
    /// The start of each window of the data.
    prompts: Vec<Vec<i32>>,
    tokens: Vec<i32>,
    position: usize,
}

fn likeliest(logits: &[f32]) -> i32 {
    let higher = |best: (i32, f32), next: (i32, f32)| if next.1 > best.1 { next } else { best };
    (0..).zip(logits.iter().copied()).fold((0, f32::NEG_INFINITY), higher).0
}

impl Sequence {
    pub fn new(setup: &Setup, data: &Data) -> Self {
        let prompt = |window: &[f32]| window[..setup.prompt].iter().map(|&token| token as i32).collect();
        let prompts =
            if setup.prompt > 0 { data.images.chunks(setup.context).map(prompt).collect() } else { Vec::new() };
        Self { prompts, tokens: Vec::new(), position: 0 }
    }

    pub fn start(&mut self, batch: &[i32]) {
        self.tokens = batch.iter().flat_map(|&index| &self.prompts[index as usize]).copied().collect();
        self.position = 0;
    }

    /// Gives each step's tokens, and all logits.
    pub fn go_on(&mut self, runner: &mut dyn Runner, setup: &Setup, steps: usize) -> Result<(Vec<Vec<i32>>, Vec<f32>)> {
        let (mut chosen, mut all_logits) = (Vec::new(), Vec::new());
        for _ in 0..steps {
            let logits = runner.decode(&self.tokens, self.position)?;
            self.position += self.tokens.len() / setup.batch;
            self.tokens = logits.chunks(setup.classes).map(likeliest).collect();
            chosen.push(self.tokens.clone());
            all_logits.extend(logits);
        }
        Ok((chosen, all_logits))
    }
}
