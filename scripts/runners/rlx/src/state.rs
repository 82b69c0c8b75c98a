//! The weights and the optimiser's state, and how they get from one step to the next.

use rlx::CompiledGraph;
use samestep_kit::{Result, Setup};
use std::slice;

use crate::feed::Inputs;
use crate::host::HostUpdate;
use crate::{step, tensors};

/// Where the state is between steps.
#[derive(Clone, Copy)]
enum Place {
    /// In parameters of the graph.
    Arena,
    /// In handles that the graph's outputs feed.
    Handles,
    /// On the host, to be sent with every batch.
    Host,
}

pub struct State {
    setup: Setup,
    place: Place,
    /// What the graph reads: the tensors, and then their moments if it holds the update.
    names: Vec<String>,
    /// Their values. A resident state moves on without them.
    values: Vec<Vec<f32>>,
    host: Option<HostUpdate>,
    steps: i32,
}

impl State {
    pub fn new(setup: &Setup, mut values: Vec<Vec<f32>>) -> Self {
        let in_graph = setup.task == "train" && setup.option("update") == "graph";
        let place = match (tensors::are_inputs(setup), setup.option("state")) {
            (false, _) => Place::Arena,
            (true, "resident") if in_graph => Place::Handles,
            (true, _) => Place::Host,
        };
        let mut names: Vec<_> = setup.tensors().into_iter().map(tensors::name).collect();
        for slot in setup.tensors().into_iter().filter(|_| in_graph) {
            for name in tensors::moment_names(setup, slot) {
                names.push(name);
                values.push(vec![0.0; slot.shape.iter().product()]);
            }
        }
        let host = (!in_graph).then(|| HostUpdate::new(setup));
        Self { setup: setup.clone(), place, names, values, host, steps: 0 }
    }

    fn named(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.names.iter().map(String::as_str).zip(self.values.iter().map(Vec::as_slice))
    }

    /// The inputs that an update in the graph needs for the next step.
    pub fn rates(&self) -> Vec<(&'static str, [f32; 1])> {
        if self.host.is_some() { Vec::new() } else { step::corrected(&self.setup, self.steps + 1) }
    }

    pub fn upload(&self, graph: &mut CompiledGraph) -> Result<()> {
        for (index, (name, value)) in self.named().enumerate() {
            match self.place {
                Place::Arena => graph.set_param(name, value),
                Place::Handles => {
                    if !(graph.bind_gpu_handle(name, value) && graph.set_gpu_handle_feed(name, 1 + index)) {
                        return Err(format!("RLX does not keep {name} on the device").into());
                    }
                }
                Place::Host => {}
            }
        }
        Ok(())
    }

    pub fn step(&mut self, graph: &mut CompiledGraph, inputs: Inputs) -> Result<()> {
        let rates = self.rates();
        let inputs: Inputs = inputs.into_iter().chain(rates.iter().map(|(name, value)| (*name, &value[..]))).collect();
        self.steps += 1;
        match self.place {
            Place::Arena => {
                // SAFETY: only the CPU trains from its arena. There, outputs last until the next run, and share no
                // bytes with the parameters that are written meanwhile.
                let view = |&(start, length)| unsafe { slice::from_raw_parts(start, length) };
                let outputs: Vec<&[f32]> = graph.run_raw(&inputs)[1..].iter().map(view).collect();
                if let Some(host) = &mut self.host {
                    host.apply(&mut self.values, &outputs);
                    return self.upload(graph);
                }
                for (name, value) in self.names.iter().zip(outputs) {
                    graph.set_param(name, value);
                }
            }
            Place::Handles => {
                // Reading the loss waits for the step.
                graph.run_read_outputs(&inputs, Some(&[0]));
            }
            Place::Host => {
                let inputs: Inputs = inputs.into_iter().chain(self.named()).collect();
                let outputs = graph.run(&inputs).split_off(1);
                match &mut self.host {
                    Some(host) => host.apply(&mut self.values, &outputs),
                    None => self.values = outputs,
                }
            }
        }
        Ok(())
    }

    pub fn weights(&self, graph: &CompiledGraph) -> Result<Vec<Vec<f32>>> {
        let outdated = self.host.is_none() && self.steps > 0;
        let read = |(index, (name, value)): (usize, (&str, &[f32]))| match self.place {
            Place::Arena if outdated => graph.read_output_row(1 + index, 0, value.len()),
            Place::Handles if outdated => graph.read_gpu_handle(name),
            _ => Some(value.to_vec()),
        };
        let weights = self.named().take(self.setup.parameters.len()).enumerate().map(read);
        Ok(weights.collect::<Option<_>>().ok_or("RLX does not give a weight back")?)
    }
}
