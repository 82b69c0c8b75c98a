//! The forward pass, in libtorch's operations.

use samestep_kit::{Node, Op, Setup, walk};
use std::collections::HashMap;
use tch::{Device, Kind, Tensor};

#[derive(Default)]
pub struct Network {
    /// In the order of a weights file.
    pub weights: Vec<Tensor>,
    /// The format of products, if it is not float32. As under PyTorch's autocast, norms stay in float32.
    pub narrow: Option<Kind>,
    pub training: bool,
    /// The cosines and sines of each layer with rotary positions, by the index of its first tensor.
    pub rotations: HashMap<usize, [Tensor; 2]>,
    /// In generating: each attention layer's keys and values, likewise, and where a call's tokens begin.
    pub caches: HashMap<usize, [Tensor; 2]>,
    pub position: i64,
}

impl Network {
    pub fn new(setup: &Setup, narrow: Option<Kind>, device: Device) -> Self {
        let mut network = Self { narrow, training: setup.task == "train", ..Self::default() };
        for node in walk(&setup.network).into_iter().filter(|node| matches!(node.op, Op::Attention { .. })) {
            let (index, places) = (node.tensors[0].index, node.input[0] as i64);
            if node.form.rotary > 0.0 {
                let tables = node.rotations().map(|table| Tensor::from_slice(&table).view([places, -1]).to(device));
                network.rotations.insert(index, tables.map(|table| table.to_kind(network.kind())));
            }
            if setup.prompt > 0 {
                let shape = [setup.batch as i64, node.form.key_heads as i64, places, node.form.head_width as i64];
                network.caches.insert(index, [(); 2].map(|()| Tensor::zeros(shape, (network.kind(), device))));
            }
        }
        network
    }

    fn kind(&self) -> Kind {
        self.narrow.unwrap_or(Kind::Float)
    }

    pub fn forward(&self, nodes: &[Node], x: &Tensor) -> Tensor {
        nodes.iter().fold(x.shallow_clone(), |x, node| self.layer(node, &x))
    }

    fn layer(&self, node: &Node, x: &Tensor) -> Tensor {
        let tensor = |name| self.tensor(node, name);
        let square = |size: usize| [size as i64; 2];
        let (stride, padding) = (square(node.form.stride), square(node.form.padding));
        match node.op {
            Op::Dense { .. } => self.linear(node, "weight", "bias", x),
            Op::Conv { .. } => {
                let (weight, bias) = self.operands(node, "weight", "bias");
                x.to_kind(self.kind()).conv2d(&weight, bias, stride, padding, [1, 1], node.form.groups as i64)
            }
            Op::MaxPool { kernel } => x.max_pool2d(square(kernel), stride, padding, [1, 1], false),
            Op::AvgPool { kernel: 0 } => x.adaptive_avg_pool2d([1, 1]),
            Op::AvgPool { kernel } => x.avg_pool2d(square(kernel), stride, padding, false, true, None),
            Op::Upsample { .. } => x.upsample_nearest2d([node.output[1] as i64, node.output[2] as i64], None, None),
            Op::GeluTanh => x.gelu("tanh"),
            Op::Silu => x.silu(),
            Op::RmsNorm { epsilon } => {
                x.to_kind(Kind::Float).rms_norm([node.input[node.input.len() - 1] as i64], tensor("weight"), epsilon)
            }
            Op::Relu => x.relu(),
            Op::Tanh => x.tanh(),
            Op::Gelu => x.gelu("none"),
            Op::Flatten => x.flatten(1, -1),
            Op::BatchNorm { epsilon, momentum } => {
                let [weight, bias, mean, variance] = ["weight", "bias", "running_mean", "running_var"].map(tensor);
                x.batch_norm(weight, bias, mean, variance, self.training, momentum, epsilon, true)
            }
            Op::LayerNorm { epsilon, .. } => {
                let width = node.input[node.input.len() - 1] as i64;
                x.to_kind(Kind::Float).layer_norm([width], tensor("weight"), tensor("bias"), epsilon, true)
            }
            Op::Embedding { .. } => {
                let rows = Tensor::embedding(&self.weights[0], x, -1, false, false);
                match tensor("position") {
                    Some(table) => rows + table.narrow(0, self.position, x.size()[1]),
                    None => rows,
                }
            }
            Op::Unembedding => x.to_kind(self.kind()).linear(&self.weights[0].to_kind(self.kind()), None::<Tensor>),
            Op::Attention { heads, .. } => self.attention(node, heads, &x.to_kind(self.kind())),
            Op::Residual { ref body, ref shortcut } => self.forward(body, x) + self.forward(shortcut, x),
            Op::Gated { ref body, ref shortcut } => self.forward(body, x) * self.forward(shortcut, x),
            Op::Concat { ref body, ref shortcut } => {
                let axis = if node.output.len() == 3 { 1 } else { -1 };
                Tensor::cat(&[self.forward(body, x), self.forward(shortcut, x)], axis)
            }
            _ => unimplemented!("the manifest does not list {:?}", node.op),
        }
    }

    fn attention(&self, node: &Node, heads: usize, x: &Tensor) -> Tensor {
        let (batch, places, index) = (x.size()[0], x.size()[1], node.tensors[0].index);
        let apart = [batch, places, -1, node.form.head_width as i64];
        let project = |weight, bias| self.linear(node, weight, bias, x).view(apart).transpose(1, 2);
        let mut query = project("query.weight", "query.bias");
        let mut pair = [project("key.weight", "key.bias"), project("value.weight", "value.bias")];
        if let Some(tables) = self.rotations.get(&index) {
            let [cos, sin] = tables.each_ref().map(|table| table.narrow(0, self.position, places));
            for part in [&mut query, &mut pair[0]] {
                let halves = part.chunk(2, -1);
                *part =
                    Tensor::cat(&[&halves[0] * &cos - &halves[1] * &sin, &halves[1] * &cos + &halves[0] * &sin], -1);
            }
        }
        for (cache, new) in self.caches.get(&index).into_iter().flatten().zip(&mut pair) {
            cache.narrow(2, self.position, places).copy_(new);
            *new = cache.narrow(2, 0, self.position + places);
        }
        let ([key, value], causal, grouped) = (pair, node.form.causal && places > 1, node.form.key_heads < heads);
        let mixed =
            Tensor::scaled_dot_product_attention(&query, &key, &value, None::<Tensor>, 0.0, causal, None, grouped);
        self.linear(node, "output.weight", "output.bias", &mixed.transpose(1, 2).reshape([batch, places, -1]))
    }

    fn linear(&self, node: &Node, weight: &str, bias: &str, x: &Tensor) -> Tensor {
        let (weight, bias) = self.operands(node, weight, bias);
        x.to_kind(self.kind()).linear(&weight, bias)
    }

    /// A product's weight and its bias, if it has one, in the format of products.
    fn operands(&self, node: &Node, weight: &str, bias: &str) -> (Tensor, Option<Tensor>) {
        let cast = |name| self.tensor(node, name).map(|tensor| tensor.to_kind(self.kind()));
        (cast(weight).expect("a product has a weight"), cast(bias))
    }

    fn tensor(&self, node: &Node, name: &str) -> Option<&Tensor> {
        node.tensor(name).map(|slot| &self.weights[slot.index])
    }
}
