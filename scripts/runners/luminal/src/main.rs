//! Luminal: inference by a static graph.

mod network;

use luminal::prelude::{CPUCompiler, GenericCompiler, Graph, Tensor};
use samestep_kit::{About, Batches, Data, Result, Runner, Setup, serve, unsupported};

use crate::network::{Matrix, Network, Parameter};

const NO_TRAINING: &str = "Luminal's published crate has no autodiff";

struct Luminal {
    /// Its tensors point to it, so it must not move.
    graph: Box<Graph>,
    parameters: Vec<Parameter>,
    batch: Matrix,
    logits: Matrix,
    images: Vec<f32>,
    pixels: usize,
}

impl Luminal {
    fn start(setup: Setup, data: Data) -> Result<Box<dyn Runner>> {
        let mut graph = Box::new(Graph::new());
        let mut network = Network { graph: &mut graph, batch: setup.batch, parameters: Vec::new() };
        let (batch, logits) = network.build(&setup.network, setup.shape)?;
        let (parameters, mut logits) = (network.parameters, logits.retrieve());
        graph.compile(<(GenericCompiler, CPUCompiler)>::default(), &mut logits);
        let pixels = setup.shape.iter().product();
        Ok(Box::new(Self { graph, parameters, batch, logits, images: data.images, pixels }))
    }
}

impl Runner for Luminal {
    fn about(&self) -> About {
        About::new(include_str!("../Cargo.lock"), "luminal", "cpu")
    }

    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()> {
        for &Parameter { tensor, index, tap, taps } in &self.parameters {
            let values: Vec<f32> = weights[index][tap..].iter().step_by(taps).copied().collect();
            self.graph.set_tensor(tensor.id, 0, Tensor::new(values));
        }
        Ok(())
    }

    fn infer(&mut self, batches: &Batches) -> Result<Vec<f32>> {
        let mut logits = Vec::new();
        for indices in batches.iter() {
            let image = |&index: &i32| &self.images[index as usize * self.pixels..][..self.pixels];
            let batch: Vec<f32> = indices.iter().flat_map(image).copied().collect();
            self.graph.set_tensor(self.batch.id, 0, Tensor::new(batch));
            self.graph.execute();
            logits.extend(self.logits.data());
            self.logits.drop();
        }
        Ok(logits)
    }

    fn train(&mut self, _: &Batches) -> Result<()> {
        unsupported(NO_TRAINING)
    }

    fn save(&mut self) -> Result<Vec<Vec<f32>>> {
        unsupported(NO_TRAINING)
    }
}

fn main() -> Result<()> {
    serve(Luminal::start)
}
