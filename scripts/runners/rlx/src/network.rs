//! The forward pass as a graph.

use rlx::prelude::*;
use samestep_kit::{Node as Layer, Op as Kind, Result, Setup, Slot, unsupported};

use crate::batch_norm::BatchNorm;
use crate::tensors::{self, floats};

pub struct Network<'a> {
    setup: &'a Setup,
    pub graph: Graph,
    /// What a training step makes of each running statistic, in the order of the tensors.
    pub statistics: Vec<NodeId>,
}

impl<'a> Network<'a> {
    /// The graph's output is the logits.
    pub fn new(setup: &'a Setup) -> Result<Self> {
        let mut network = Self { setup, graph: Graph::new("network"), statistics: Vec::new() };
        let batch = network.batch();
        let logits = network.sequence(&setup.network, batch)?;
        network.graph.set_outputs(vec![logits]);
        Ok(network)
    }

    fn reshape(&mut self, x: NodeId, dims: &[usize]) -> NodeId {
        self.graph.reshape_(x, dims.iter().map(|&dim| dim as i64).collect())
    }

    /// The shape of a batch of such samples. Sequences are stacked into one matrix, since the gradient of a batched
    /// product holds a copy of the weight for each sample.
    fn batched(&self, sample: &[usize]) -> Vec<usize> {
        match *sample {
            [places, width] => vec![self.setup.batch * places, width],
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
                let maps = self.graph.conv2d(x, filters, [kernel; 2], [stride; 2], [padding; 2], [1, 1], 1);
                layer.tensor("bias").map_or(maps, |bias| self.add_channels(maps, bias, &output))
            }
            Kind::AvgPool { kernel: 0 } => {
                let rows = self.reshape(x, &[output[0], output[1], layer.input[1] * layer.input[2]]);
                let means = self.graph.mean(rows, vec![2], true);
                self.reshape(means, &output)
            }
            Kind::AvgPool { kernel } => self.pool(x, ReduceOp::Mean, kernel, &output),
            Kind::MaxPool { kernel } => self.pool(x, ReduceOp::Max, kernel, &output),
            Kind::Relu => self.graph.relu(x),
            Kind::Tanh => self.graph.tanh(x),
            Kind::Gelu => self.graph.gelu(x),
            Kind::Flatten => self.reshape(x, &output),
            Kind::BatchNorm { epsilon, momentum } => self.batch_norm(layer, x, epsilon, momentum),
            Kind::LayerNorm { epsilon, .. } => {
                let (weight, bias) = (self.required(layer, "weight"), self.optional(layer, "bias"));
                let bias = bias.unwrap_or_else(|| self.graph.zeros(&output[1..], DType::F32));
                self.graph.ln(x, weight, bias, epsilon as f32)
            }
            Kind::Embedding { .. } => {
                let (token, position) = (self.required(layer, "token"), self.required(layer, "position"));
                let indices = self.reshape(x, &output[..1]);
                let rows = self.graph.gather_(token, indices, 0);
                let windows = self.reshape(rows, &[&[self.setup.batch], &layer.output[..]].concat());
                let placed = self.graph.add(windows, position);
                self.reshape(placed, &output)
            }
            Kind::Attention { heads, .. } => self.attention(layer, x, heads),
            Kind::Residual { ref body, ref shortcut } => {
                let (body, shortcut) = (self.sequence(body, x)?, self.sequence(shortcut, x)?);
                self.graph.add(body, shortcut)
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
    fn pool(&mut self, x: NodeId, kind: ReduceOp, kernel: usize, output: &[usize]) -> NodeId {
        let pool = Op::Pool { kind, kernel_size: vec![kernel; 2], stride: vec![kernel; 2], padding: vec![0; 2] };
        self.graph.add_node(pool, vec![x], floats(output))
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

    fn attention(&mut self, layer: &Layer, x: NodeId, heads: usize) -> NodeId {
        let (batch, places, width) = (self.setup.batch, layer.input[0], layer.input[1]);
        let apart = self.setup.option("heads") == "apart";
        let [query, key, value] = ["query.", "key.", "value."].map(|prefix| {
            let rows = self.linear(layer, prefix, x);
            if !apart {
                return self.reshape(rows, &[batch, places, width]);
            }
            let split = self.reshape(rows, &[batch, places, heads, width / heads]);
            self.graph.transpose_(split, vec![0, 2, 1, 3])
        });
        let shape = self.graph.shape(query).clone();
        let mixed = self.graph.attention_kind(query, key, value, heads, width / heads, MaskKind::Causal, shape);
        let mixed = if apart { self.graph.transpose_(mixed, vec![0, 2, 1, 3]) } else { mixed };
        let rows = self.reshape(mixed, &[batch * places, width]);
        self.linear(layer, "output.", rows)
    }
}
