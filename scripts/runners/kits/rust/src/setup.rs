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

/// A layer of one of the basic kinds.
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
    /// The network as a flat list, if all its layers are of the basic kinds; and else empty.
    pub layers: Vec<Layer>,
    /// The network as a tree.
    pub network: Vec<Node>,
    pub parameters: Vec<Vec<usize>>,
    pub optimizer: Optimizer,
    /// The length of a window of text; 0 for images.
    pub context: usize,
    /// For `generate`: how many of those tokens are given.
    #[serde(default)]
    pub prompt: usize,
    /// The folder that the weights come from, if they are a checkpoint's.
    #[serde(default)]
    pub checkpoint: Option<String>,
}

impl Setup {
    pub(crate) fn read(request: &Value) -> Result<Self> {
        let mut request = request.clone();
        request["network"] = request["layers"].clone();
        if Vec::<Layer>::deserialize(&request["layers"]).is_err() {
            request["layers"] = json!([]);
        }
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
