//! The network as a tree of layers, and its optimiser.

use serde::Deserialize;

/// One tensor of a layer.
#[derive(Clone, Debug, Deserialize)]
pub struct Slot {
    /// Within its layer, such as `weight`, `running_var` or `query.bias`.
    pub name: String,
    pub shape: Vec<usize>,
    /// Its place among the weights that `load` takes and `save` gives.
    pub index: usize,
    /// False for running statistics.
    pub trained: bool,
    /// AdamW's weight decay applies to it.
    pub decays: bool,
}

/// What a layer computes. A runner is sent only the layers that its manifest lists.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Op {
    Dense { bias: bool },
    Conv { kernel: usize, stride: usize, padding: usize, bias: bool },
    MaxPool { kernel: usize },
    AvgPool { kernel: usize },
    Relu,
    Tanh,
    Gelu,
    Flatten,
    BatchNorm { epsilon: f64, momentum: f64 },
    LayerNorm { epsilon: f64, bias: bool },
    Embedding { vocabulary: usize },
    Attention { heads: usize, bias: bool },
    Residual { body: Vec<Node>, shortcut: Vec<Node> },
}

/// A layer, with its shapes for one sample.
#[derive(Clone, Debug, Deserialize)]
pub struct Node {
    #[serde(flatten)]
    pub op: Op,
    pub input: Vec<usize>,
    pub output: Vec<usize>,
    pub tensors: Vec<Slot>,
}

impl Node {
    /// The layer's tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&Slot> {
        self.tensors.iter().find(|slot| slot.name == name)
    }
}

/// Every layer, those inside a residual too, in the order of their tensors.
pub fn walk(nodes: &[Node]) -> Vec<&Node> {
    let mut all = Vec::new();
    for node in nodes {
        all.push(node);
        if let Op::Residual { body, shortcut } = &node.op {
            all.extend(walk(body).into_iter().chain(walk(shortcut)));
        }
    }
    all
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(tag = "name", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Optimizer {
    /// With `Setup::momentum`.
    #[default]
    Sgd,
    AdamW {
        betas: [f64; 2],
        epsilon: f64,
        weight_decay: f64,
    },
}
