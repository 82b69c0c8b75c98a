//! What the harness asks for.

use crate::{Node, Optimizer, Result, Slot, walk};
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Dense,
    Conv,
    MaxPool,
    Relu,
    Tanh,
    Flatten,
}

/// A layer of protocol 1.
#[derive(Clone, Debug, Deserialize)]
pub struct Layer {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub input: Vec<usize>,
    pub output: Vec<usize>,
    pub kernel: usize,
    pub stride: usize,
    pub padding: usize,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Setup {
    pub runner: String,
    pub options: BTreeMap<String, String>,
    pub device: String,
    pub precision: String,
    pub threads: usize,
    pub task: String,
    pub batch: usize,
    pub batch_varies: bool,
    pub shuffle: bool,
    pub learning_rate: f64,
    pub momentum: f64,
    pub count: usize,
    /// Channels, rows and columns; for text, `[1, 1, context]`.
    pub shape: [usize; 3],
    pub classes: usize,
    /// The network under protocol 1, and empty under later ones.
    pub layers: Vec<Layer>,
    /// The network under any protocol.
    pub network: Vec<Node>,
    pub parameters: Vec<Vec<usize>>,
    #[serde(default)]
    pub optimizer: Optimizer,
    /// The length of a window of text; 0 for images.
    #[serde(default)]
    pub context: usize,
}

/// The layers of protocol 1 as protocol 2 would give them.
fn with_tensors(request: &Value) -> Value {
    let mut layers = request["layers"].clone();
    let mut shapes = request["parameters"].as_array().into_iter().flatten().enumerate();
    for layer in layers.as_array_mut().into_iter().flatten() {
        let weighted = layer["type"] == "dense" || layer["type"] == "conv";
        let slots = ["weight", "bias"].iter().filter(|_| weighted).zip(&mut shapes).map(|(name, (index, shape))| {
            json!({"name": name, "shape": shape, "index": index, "trained": true, "decays": false})
        });
        layer["tensors"] = slots.collect();
        layer["bias"] = weighted.into();
    }
    layers
}

impl Setup {
    pub(crate) fn read(request: &Value) -> Result<Self> {
        let mut request = request.clone();
        request["network"] = match request["protocol"].as_u64() {
            Some(1) => with_tensors(&request),
            _ => std::mem::replace(&mut request["layers"], json!([])),
        };
        if let Some(context @ 1..) = request["context"].as_u64() {
            request["shape"] = json!([1, 1, context]);
        }
        Ok(Self::deserialize(&request)?)
    }

    /// All tensors, in the order of `parameters`.
    pub fn tensors(&self) -> Vec<&Slot> {
        walk(&self.network).into_iter().flat_map(|node| &node.tensors).collect()
    }

    /// The manifest's option of this name, or the empty string.
    pub fn option(&self, name: &str) -> &str {
        self.options.get(name).map_or("", String::as_str)
    }
}

/// The data set: `Setup::count` images of `Setup::shape`, and their labels.
///
/// For text, `images` holds each window's tokens as whole numbers, and `labels` the next token at each of its places.
pub struct Data {
    pub images: Vec<f32>,
    pub labels: Vec<i32>,
}

/// The indices of `steps` batches of `batch` samples.
pub struct Batches {
    pub indices: Vec<i32>,
    pub steps: usize,
    pub batch: usize,
}

impl Batches {
    pub fn iter(&self) -> impl Iterator<Item = &[i32]> {
        self.indices.chunks_exact(self.batch)
    }
}
