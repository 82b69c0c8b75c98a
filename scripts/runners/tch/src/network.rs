//! The forward pass, in libtorch's operations.

use samestep_kit::{Node, Op};
use tch::{Kind, Tensor};

pub struct Network {
    /// In the order of a weights file.
    pub weights: Vec<Tensor>,
    /// The format of products. As under PyTorch's autocast, layer norm stays in float32.
    pub kind: Kind,
    pub training: bool,
}

impl Network {
    pub fn forward(&self, nodes: &[Node], x: &Tensor) -> Tensor {
        nodes.iter().fold(x.shallow_clone(), |x, node| self.layer(node, &x))
    }

    fn layer(&self, node: &Node, x: &Tensor) -> Tensor {
        let tensor = |name| self.tensor(node, name);
        let square = |size: usize| [size as i64; 2];
        match node.op {
            Op::Dense { .. } => self.linear(node, "weight", "bias", x),
            Op::Conv { stride, padding, .. } => {
                let (weight, bias) = self.operands(node, "weight", "bias");
                x.to_kind(self.kind).conv2d(&weight, bias, square(stride), square(padding), [1, 1], 1)
            }
            Op::MaxPool { kernel } => x.max_pool2d(square(kernel), square(kernel), [0, 0], [1, 1], false),
            Op::AvgPool { kernel: 0 } => x.adaptive_avg_pool2d([1, 1]),
            Op::AvgPool { kernel } => x.avg_pool2d(square(kernel), square(kernel), [0, 0], false, true, None),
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
                let [token, position] = ["token", "position"].map(|name| tensor(name).expect("an embedding has both"));
                Tensor::embedding(token, x, -1, false, false) + position
            }
            Op::Attention { heads, .. } => self.attention(node, heads as i64, &x.to_kind(self.kind)),
            Op::Residual { ref body, ref shortcut } => self.forward(body, x) + self.forward(shortcut, x),
            _ => unimplemented!("the manifest does not list {:?}", node.op),
        }
    }

    fn attention(&self, node: &Node, heads: i64, x: &Tensor) -> Tensor {
        let (places, width) = (node.input[0] as i64, node.input[1] as i64);
        let project =
            |weight, bias| self.linear(node, weight, bias, x).view([-1, places, heads, width / heads]).transpose(1, 2);
        let query = project("query.weight", "query.bias");
        let key = project("key.weight", "key.bias");
        let value = project("value.weight", "value.bias");
        let mixed = Tensor::scaled_dot_product_attention(&query, &key, &value, None::<Tensor>, 0.0, true, None, false);
        self.linear(node, "output.weight", "output.bias", &mixed.transpose(1, 2).reshape([-1, places, width]))
    }

    fn linear(&self, node: &Node, weight: &str, bias: &str, x: &Tensor) -> Tensor {
        let (weight, bias) = self.operands(node, weight, bias);
        x.to_kind(self.kind).linear(&weight, bias)
    }

    /// A product's weight and its bias, if it has one, in the format of products.
    fn operands(&self, node: &Node, weight: &str, bias: &str) -> (Tensor, Option<Tensor>) {
        let cast = |name| self.tensor(node, name).map(|tensor| tensor.to_kind(self.kind));
        (cast(weight).expect("a product has a weight"), cast(bias))
    }

    fn tensor(&self, node: &Node, name: &str) -> Option<&Tensor> {
        node.tensor(name).map(|slot| &self.weights[slot.index])
    }
}
