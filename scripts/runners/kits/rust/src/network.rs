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
    Dense {
        bias: bool,
    },
    Conv {
        kernel: usize,
        stride: usize,
        padding: usize,
        bias: bool,
    },
    MaxPool {
        kernel: usize,
    },
    AvgPool {
        kernel: usize,
    },
    Relu,
    Tanh,
    Gelu,
    Flatten,
    BatchNorm {
        epsilon: f64,
        momentum: f64,
    },
    LayerNorm {
        epsilon: f64,
        bias: bool,
    },
    Embedding {
        vocabulary: usize,
    },
    Attention {
        heads: usize,
        bias: bool,
    },
    Residual {
        body: Vec<Node>,
        shortcut: Vec<Node>,
    },
    Gated {
        body: Vec<Node>,
        shortcut: Vec<Node>,
    },
    Concat {
        body: Vec<Node>,
        shortcut: Vec<Node>,
    },
    RmsNorm {
        epsilon: f64,
    },
    #[serde(rename = "gelu-tanh")]
    GeluTanh,
    Silu,
    Upsample {
        stride: usize,
    },
    Unembedding,
}

/// The sizes of a layer's special forms. A field that does not concern its type is zero.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Form {
    pub stride: usize,
    pub padding: usize,
    pub groups: usize,
    pub key_heads: usize,
    pub head_width: usize,
    pub causal: bool,
    /// The base of attention's rotary positions, or 0 for none.
    pub rotary: f64,
}

/// A layer, with its shapes for one sample.
#[derive(Clone, Debug, Deserialize)]
pub struct Node {
    #[serde(flatten)]
    pub op: Op,
    #[serde(flatten)]
    pub form: Form,
    pub input: Vec<usize>,
    pub output: Vec<usize>,
    pub tensors: Vec<Slot>,
}

impl Node {
    /// The layer's tensor of this name.
    pub fn tensor(&self, name: &str) -> Option<&Slot> {
        self.tensors.iter().find(|slot| slot.name == name)
    }

    /// The cosines and sines of attention's rotary positions, as (place, half a head's width).
    pub fn rotations(&self) -> [Vec<f32>; 2] {
        let Form { rotary, head_width, .. } = self.form;
        let speeds = || (0..head_width).step_by(2).map(move |at| rotary.powf(-(at as f64) / head_width as f64));
        let angles = || (0..self.input[0]).flat_map(|place| speeds().map(move |speed| place as f64 * speed));
        [f64::cos, f64::sin].map(|wave| angles().map(|angle| wave(angle) as f32).collect())
    }
}

/// Every layer, those inside branches too, in the order of their tensors.
pub fn walk(nodes: &[Node]) -> Vec<&Node> {
    let mut all = Vec::new();
    for node in nodes {
        all.push(node);
        if let Op::Residual { body, shortcut } | Op::Gated { body, shortcut } | Op::Concat { body, shortcut } = &node.op
        {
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
