//! The forward pass as a graph.

mod attention;

use rlx::ir::op::PadMode;
use rlx::prelude::*;
use samestep_kit::{Node as Layer, Op as Kind, Result, Setup, Slot, unsupported};

use crate::batch_norm::BatchNorm;
use crate::tensors::{self, floats};

pub struct Network<'a> {
    setup: &'a Setup,
    pub graph: Graph,
    /// What a training step makes of each running statistic, in the order of the tensors.
    pub statistics: Vec<NodeId>,
    /// How many places of each sequence a run has.
    places: usize,
    /// The embedding's table of tokens, once there is one.
    table: Option<NodeId>,
    /// In generating: each attention layer's new keys and values.
    cached: Vec<NodeId>,
    /// In a step after the prompt: its position, and which of the places before it count.
    step: Option<(NodeId, NodeId)>,
}

impl<'a> Network<'a> {
    fn empty(setup: &'a Setup, places: usize) -> Self {
        let graph = Graph::new("network");
        Self { setup, graph, statistics: Vec::new(), places, table: None, cached: Vec::new(), step: None }
    }

    /// The graph's output is the logits.
    pub fn new(setup: &'a Setup) -> Result<Self> {
        let mut network = Self::empty(setup, setup.context);
        let batch = network.batch();
        let logits = network.sequence(&setup.network, batch)?;
        network.graph.set_outputs(vec![logits]);
        Ok(network)
    }

    /// The graph that reads a prompt, or else one more token. It gives the last logits, and the new keys and values.
    pub fn decoder(setup: &'a Setup, of_the_prompt: bool) -> Result<Graph> {
        let (batch, places) = (setup.batch, if of_the_prompt { setup.prompt } else { 1 });
        let mut network = Self::empty(setup, places);
        let tokens = network.graph.input("tokens", floats(&[batch * places]));
        if !of_the_prompt {
            let position = network.graph.input("position", floats(&[1]));
            network.step = Some((position, network.graph.input("visible", floats(&[batch, setup.context + 1]))));
        }
        let (trunk, head) = setup.network.split_at(setup.network.len() - 1);
        let (rows, width) = (network.sequence(trunk, tokens)?, head[0].input[1]);
        let windows = network.reshape(rows, &[batch, places, width]);
        let last = network.graph.narrow_(windows, 1, places - 1, 1);
        let last = network.reshape(last, &[batch, width]);
        let logits = network.sequence(head, last)?;
        network.graph.set_outputs([&[logits], &network.cached[..]].concat());
        Ok(network.graph)
    }

    /// The rows of a table by place that belong to this run.
    fn rows_of(&mut self, table: NodeId) -> NodeId {
        match self.step {
            Some((position, _)) => self.graph.gather_(table, position, 0),
            None if self.places < self.setup.context => self.graph.narrow_(table, 0, 0, self.places),
            None => table,
        }
    }

    /// Repeats each run of so many values.
    fn repeated(&mut self, x: NodeId, run: usize, times: usize) -> NodeId {
        let runs = self.graph.shape(x).num_elements().expect("shapes are static") / run;
        let x = self.reshape(x, &[runs, run]);
        self.graph.concat_(vec![x; times], 1)
    }

    fn reshape(&mut self, x: NodeId, dims: &[usize]) -> NodeId {
        self.graph.reshape_(x, dims.iter().map(|&dim| dim as i64).collect())
    }

    /// The shape of a batch of such samples. Sequences are stacked into one matrix, since the gradient of a batched
    /// product holds a copy of the weight for each sample.
    fn batched(&self, sample: &[usize]) -> Vec<usize> {
        match *sample {
            [_, width] => vec![self.setup.batch * self.places, width],
            _ => [&[self.setup.batch], sample].concat(),
        }
    }

    fn tensor(&mut self, slot: &Slot, dims: &[usize]) -> NodeId {
        tensors::declare(&mut self.graph, self.setup, &tensors::name(slot), floats(dims))
    }

    /// The layer's tensor of this name, if it has one.
    fn optional(&mut self, layer: &Layer, name: &str) -> Option<NodeId> {
        layer.tensor(name).map(|slot| self.tensor(slot, &tensors::dims(slot)))
    }

    fn required(&mut self, layer: &Layer, name: &str) -> NodeId {
        self.optional(layer, name).expect("the protocol gives a layer its tensors")
    }

    fn batch(&mut self) -> NodeId {
        let Setup { batch, count, shape, .. } = *self.setup;
        let size = shape.iter().product();
        let flat = if self.setup.option("batches") == "graph" {
            let all = self.graph.param("data", floats(&[count, size]));
            let indices = self.graph.input("batch", floats(&[batch]));
            self.graph.gather_(all, indices, 0)
        } else {
            self.graph.input("batch", floats(&[batch, size]))
        };
        self.reshape(flat, &self.batched(&self.setup.network[0].input))
    }

    fn sequence(&mut self, layers: &[Layer], x: NodeId) -> Result<NodeId> {
        layers.iter().try_fold(x, |x, layer| self.layer(layer, x))
    }

    fn layer(&mut self, layer: &Layer, x: NodeId) -> Result<NodeId> {
        let output = self.batched(&layer.output);
        Ok(match layer.op {
            Kind::Dense { .. } => self.linear(layer, "", x),
            Kind::Conv { kernel, stride, padding, .. } => {
                let filters = self.required(layer, "weight");
                let maps =
                    self.graph.conv2d(x, filters, [kernel; 2], [stride; 2], [padding; 2], [1, 1], layer.form.groups);
                layer.tensor("bias").map_or(maps, |bias| self.add_channels(maps, bias, &output))
            }
            Kind::AvgPool { kernel: 0 } => {
                let rows = self.reshape(x, &[output[0], output[1], layer.input[1] * layer.input[2]]);
                let means = self.graph.mean(rows, vec![2], true);
                self.reshape(means, &output)
            }
            Kind::AvgPool { kernel } => self.pool(layer, x, ReduceOp::Mean, kernel),
            Kind::MaxPool { kernel } => self.pool(layer, x, ReduceOp::Max, kernel),
            Kind::Relu => self.graph.relu(x),
            Kind::Tanh => self.graph.tanh(x),
            Kind::Gelu => self.graph.gelu(x),
            Kind::GeluTanh => self.graph.gelu_approx(x),
            Kind::Silu => self.graph.silu(x),
            Kind::Upsample { stride } => {
                let wider = self.repeated(x, 1, stride);
                let taller = self.repeated(wider, output[3], stride);
                self.reshape(taller, &output)
            }
            Kind::RmsNorm { epsilon } => {
                let (weight, bias) = (self.required(layer, "weight"), self.graph.zeros(&output[1..], DType::F32));
                self.graph.rms_norm(x, weight, bias, epsilon as f32)
            }
            Kind::Flatten => self.reshape(x, &output),
            Kind::BatchNorm { epsilon, momentum } => self.batch_norm(layer, x, epsilon, momentum),
            Kind::LayerNorm { epsilon, .. } => {
                let (weight, bias) = (self.required(layer, "weight"), self.optional(layer, "bias"));
                let bias = bias.unwrap_or_else(|| self.graph.zeros(&output[1..], DType::F32));
                self.graph.ln(x, weight, bias, epsilon as f32)
            }
            Kind::Embedding { .. } => {
                let token = self.required(layer, "token");
                self.table = Some(token);
                let indices = self.reshape(x, &output[..1]);
                let rows = self.graph.gather_(token, indices, 0);
                let Some(position) = self.optional(layer, "position") else { return Ok(rows) };
                let windows = self.reshape(rows, &[self.setup.batch, self.places, output[1]]);
                let position = self.rows_of(position);
                let placed = self.graph.add(windows, position);
                self.reshape(placed, &output)
            }
            Kind::Unembedding => {
                let turned = self.graph.transpose_(self.table.ok_or("an embedding must come first")?, vec![1, 0]);
                self.graph.mm(x, turned)
            }
            Kind::Attention { heads, .. } => self.attention(layer, x, heads),
            Kind::Residual { ref body, ref shortcut } => {
                let (body, shortcut) = (self.sequence(body, x)?, self.sequence(shortcut, x)?);
                self.graph.add(body, shortcut)
            }
            Kind::Gated { ref body, ref shortcut } => {
                let (body, shortcut) = (self.sequence(body, x)?, self.sequence(shortcut, x)?);
                self.graph.mul(body, shortcut)
            }
            Kind::Concat { ref body, ref shortcut } => {
                let branches = vec![self.sequence(body, x)?, self.sequence(shortcut, x)?];
                self.graph.concat_(branches, 1)
            }
            ref other => return unsupported(format!("{other:?} is not written yet")),
        })
    }

    fn linear(&mut self, layer: &Layer, prefix: &str, x: NodeId) -> NodeId {
        let weight = self.required(layer, &format!("{prefix}weight"));
        let bias = self.optional(layer, &format!("{prefix}bias"));
        self.graph.linear_bias(x, weight, bias)
    }

    fn add_channels(&mut self, maps: NodeId, bias: &Slot, dims: &[usize]) -> NodeId {
        if self.setup.option("bias") != "rows" {
            let bias = self.tensor(bias, &[1, dims[1], 1, 1]);
            return self.graph.add(maps, bias);
        }
        let bias = self.tensor(bias, &[1, dims[1], 1]);
        let rows = self.reshape(maps, &[dims[0], dims[1], dims[2] * dims[3]]);
        let biased = self.graph.add(rows, bias);
        self.reshape(biased, dims)
    }

    /// What `Graph::pool2d` makes, which older releases of RLX lack.
    fn pool(&mut self, layer: &Layer, mut x: NodeId, kind: ReduceOp, kernel: usize) -> NodeId {
        let (stride, mut padding) = (vec![layer.form.stride; 2], layer.form.padding);
        if padding > 0 && matches!(kind, ReduceOp::Mean) {
            // RLX's mean leaves its own padding out of the count, as ONNX's does by default.
            x = self.graph.pad_(x, vec![[0; 2], [0; 2], [padding; 2], [padding; 2]], PadMode::Constant(0.0));
            padding = 0;
        }
        let pool = Op::Pool { kind, kernel_size: vec![kernel; 2], stride, padding: vec![padding; 2] };
        self.graph.add_node(pool, vec![x], floats(&self.batched(&layer.output)))
    }

    fn batch_norm(&mut self, layer: &Layer, x: NodeId, epsilon: f64, momentum: f64) -> NodeId {
        let tensors = ["weight", "bias", "running_mean", "running_var"].map(|name| self.required(layer, name));
        let norm = BatchNorm { tensors, epsilon, momentum, composed: self.setup.option("batchnorm") == "composed" };
        let dims = self.batched(&layer.input);
        let images = self.reshape(x, &[&dims[..], &[1, 1]].concat()[..4]);
        let normalised = if self.setup.task == "train" {
            let (normalised, next) = norm.training(&mut self.graph, images, dims.iter().product::<usize>() / dims[1]);
            self.statistics.extend(next);
            normalised
        } else {
            norm.inference(&mut self.graph, images)
        };
        self.reshape(normalised, &dims)
    }
}
