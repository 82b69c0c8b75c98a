//! Attention, with its rotary positions and its key-value cache.

use rlx::prelude::*;
use samestep_kit::{Form, Node as Layer};

use super::Network;
use crate::tensors::floats;

impl Network<'_> {
    /// Takes and gives (batch, places, all heads' features).
    fn rotated(&mut self, layer: &Layer, x: NodeId) -> NodeId {
        let Form { rotary, head_width, .. } = layer.form;
        if rotary == 0.0 {
            return x;
        }
        let [cos, sin] = layer.rotations().map(|table| {
            let data = table.iter().flat_map(|value| value.to_le_bytes()).collect();
            let table = self.graph.add_node(Op::Constant { data }, vec![], floats(&[layer.input[0], head_width / 2]));
            self.rows_of(table)
        });
        self.graph.rope(x, cos, sin, head_width)
    }

    /// Notes new keys or values as an output. After the prompt, it puts them behind the whole cache, which is an input.
    fn with_the_past(&mut self, new: NodeId, width: usize) -> NodeId {
        if self.setup.prompt == 0 {
            return new;
        }
        let name = format!("past{}", self.cached.len());
        self.cached.push(new);
        if self.step.is_none() {
            return new;
        }
        let past = self.graph.input(name, floats(&[self.setup.batch, self.setup.context, width]));
        self.graph.concat_(vec![past, new], 1)
    }

    pub(super) fn attention(&mut self, layer: &Layer, x: NodeId, heads: usize) -> NodeId {
        let (batch, places, Form { key_heads, head_width, causal, .. }) = (self.setup.batch, self.places, layer.form);
        let seen = if self.step.is_some() { self.setup.context + 1 } else { places };
        let [query, key, value] =
            [("query.", heads), ("key.", key_heads), ("value.", key_heads)].map(|(prefix, count)| {
                let rows = self.linear(layer, prefix, x);
                self.reshape(rows, &[batch, places, count * head_width])
            });
        let (query, key) = (self.rotated(layer, query), self.rotated(layer, key));
        let [key, value] = [key, value].map(|new| {
            let all = self.with_the_past(new, key_heads * head_width);
            if key_heads == heads {
                return all;
            }
            let all = self.repeated(all, head_width, heads / key_heads);
            self.reshape(all, &[batch, seen, heads * head_width])
        });
        let apart = self.setup.option("heads") == "apart";
        let [query, key, value] = [(query, places), (key, seen), (value, seen)].map(|(rows, count)| {
            if !apart {
                return rows;
            }
            let split = self.reshape(rows, &[batch, count, heads, head_width]);
            self.graph.transpose_(split, vec![0, 2, 1, 3])
        });
        let (shape, mask) = (self.graph.shape(query).clone(), if causal { MaskKind::Causal } else { MaskKind::None });
        let mixed = match self.step {
            Some((_, visible)) => self.graph.attention(query, key, value, visible, heads, head_width, shape),
            None => self.graph.attention_kind(query, key, value, heads, head_width, mask, shape),
        };
        let mixed = if apart { self.graph.transpose_(mixed, vec![0, 2, 1, 3]) } else { mixed };
        let rows = self.reshape(mixed, &[batch * places, heads * head_width]);
        self.linear(layer, "output.", rows)
    }
}
