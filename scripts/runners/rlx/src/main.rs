//! RLX: one compiled graph for the gradients, or for the whole step.

mod backend;
mod batch_norm;
mod decoder;
mod feed;
mod host;
mod network;
#[cfg(feature = "ane")]
mod placement;
mod profile;
mod rewrite;
mod state;
mod step;
mod tensors;

use rlx::{CompiledGraph, Graph};
use samestep_kit::{About, Batches, Data, Result, Runner, Setup, serve};
use std::collections::BTreeMap;

use crate::{feed::Feed, network::Network, state::State};

struct Rlx {
    setup: Setup,
    graph: CompiledGraph,
    /// Several steps in one graph, for the profiler.
    copies: Option<CompiledGraph>,
    feed: Feed,
    state: State,
}

fn step_graph(setup: &Setup) -> Result<Graph> {
    match (setup.task.as_str(), setup.option("update")) {
        ("infer", _) => Ok(Network::new(setup)?.graph),
        (_, "graph") => step::whole(setup),
        _ => step::gradients(setup),
    }
}

impl Rlx {
    fn start(setup: Setup, data: Data) -> Result<Box<dyn Runner>> {
        backend::configure(&setup)?;
        if setup.prompt > 0 {
            return Ok(Box::new(decoder::Decoder::new(setup)?));
        }
        let mut graph = backend::compile(&setup, step_graph(&setup)?)?;
        let (feed, state) = (Feed::new(&setup, data), State::new(&setup, Vec::new()));
        feed.upload(&mut graph);
        Ok(Box::new(Self { setup, graph, copies: None, feed, state }))
    }
}

impl Runner for Rlx {
    fn about(&self) -> About {
        backend::about(&self.graph)
    }

    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()> {
        self.state = State::new(&self.setup, tensors::turn(&self.setup, weights, 1));
        self.state.upload(&mut self.graph)
    }

    fn train(&mut self, batches: &Batches) -> Result<()> {
        for indices in batches.iter() {
            self.state.step(&mut self.graph, self.feed.inputs(indices))?;
        }
        Ok(())
    }

    fn infer(&mut self, batches: &Batches) -> Result<Vec<f32>> {
        let mut logits = Vec::with_capacity(batches.indices.len() * self.setup.context.max(1) * self.setup.classes);
        for indices in batches.iter() {
            logits.extend_from_slice(&self.graph.run(&self.feed.inputs(indices))[0]);
        }
        Ok(logits)
    }

    fn save(&mut self) -> Result<Vec<Vec<f32>>> {
        Ok(tensors::turn(&self.setup, self.state.weights(&self.graph)?, 0))
    }

    fn profile(&mut self, batches: &Batches) -> Result<BTreeMap<String, f64>> {
        let copies = match &mut self.copies {
            Some(copies) => copies,
            none => {
                let copies = none.insert(profile::compile_copies(&self.setup, &step_graph(&self.setup)?)?);
                self.feed.upload(copies);
                copies
            }
        };
        profile::operations(copies, &self.state, &mut self.feed, batches)
    }

    fn device_memory(&self) -> Option<u64> {
        backend::peak_memory(self.graph.device())
    }
}

fn main() -> Result<()> {
    serve(Rlx::start)
}
