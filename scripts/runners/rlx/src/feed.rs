//! The inputs of a step.

use rlx::CompiledGraph;
use samestep_kit::{Data, Setup};

pub type Inputs<'a> = Vec<(&'a str, &'a [f32])>;

pub struct Feed {
    setup: Setup,
    data: Data,
    batch: Vec<f32>,
    labels: Vec<f32>,
}

impl Feed {
    pub fn new(setup: &Setup, data: Data) -> Self {
        Self { setup: setup.clone(), data, batch: Vec::new(), labels: Vec::new() }
    }

    /// Gives the data set to a graph that gathers its own batches.
    pub fn upload(&self, graph: &mut CompiledGraph) {
        if self.setup.option("batches") == "graph" {
            graph.set_param("data", &self.data.images);
        }
    }

    pub fn inputs(&mut self, indices: &[i32]) -> Inputs<'_> {
        let pixels: usize = self.setup.shape.iter().product();
        let images = |first: i32, count| &self.data.images[first as usize * pixels..][..count * pixels];
        self.batch.clear();
        let batch = if self.setup.option("batches") == "graph" {
            self.batch.extend(indices.iter().map(|&index| index as f32));
            &self.batch
        } else if self.setup.shuffle {
            for &index in indices {
                self.batch.extend_from_slice(images(index, 1));
            }
            &self.batch
        } else {
            images(indices[0], indices.len())
        };
        if self.setup.task == "infer" {
            return vec![("batch", batch)];
        }
        let places = self.setup.context.max(1);
        let labels = |&index: &i32| &self.data.labels[index as usize * places..][..places];
        self.labels.clear();
        self.labels.extend(indices.iter().flat_map(labels).map(|&label| label as f32));
        // `d_output` is the seed of the backward pass.
        vec![("batch", batch), ("labels", &self.labels), ("d_output", &[1.0])]
    }
}
