//! Batch norm of images, for which RLX has a formula in training but no layer with running statistics.

use rlx::prelude::*;

pub struct BatchNorm {
    /// The weight, bias, running mean and running variance.
    pub tensors: [NodeId; 4],
    pub epsilon: f64,
    pub momentum: f64,
}

/// `a * x + b * y`.
pub fn blend(graph: &mut Graph, (a, x): (f64, NodeId), (b, y): (f64, NodeId)) -> NodeId {
    let (a, b) = (graph.constant(a, DType::F32), graph.constant(b, DType::F32));
    let (x, y) = (graph.mul(x, a), graph.mul(y, b));
    graph.add(x, y)
}

impl BatchNorm {
    pub fn training(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        graph.batch_norm_training(x, self.tensors[0], self.tensors[1], self.epsilon as f32)
    }

    /// The next running mean and variance, from `count` values in each channel.
    ///
    /// `batch_norm_training` keeps its statistics to itself. These are the same nodes, so RLX computes them once.
    pub fn statistics(&self, graph: &mut Graph, x: NodeId, count: usize) -> [NodeId; 2] {
        let mean = graph.mean(x, vec![0, 2, 3], true);
        let centred = graph.sub(x, mean);
        let squares = graph.mul(centred, centred);
        let variance = graph.mean(squares, vec![0, 2, 3], true);
        let unbiased = count as f64 / (count as f64 - 1.0);
        [(self.tensors[2], mean, 1.0), (self.tensors[3], variance, unbiased)].map(|(running, batch, scale)| {
            let batch = graph.reshape_(batch, vec![-1]);
            blend(graph, (1.0 - self.momentum, running), (self.momentum * scale, batch))
        })
    }

    /// A scale and a shift for each channel, the form that RLX folds into a convolution. Its `batch_norm_inference`
    /// takes channels last, which its convolution does not give.
    pub fn inference(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        let [weight, bias, mean, variance] = self.tensors;
        let epsilon = graph.constant(self.epsilon, DType::F32);
        let variance = graph.add(variance, epsilon);
        let deviation = graph.sqrt(variance);
        let scale = graph.div(weight, deviation);
        let offset = graph.mul(mean, scale);
        let shift = graph.sub(bias, offset);
        let [scale, shift] = [scale, shift].map(|values| graph.reshape_(values, vec![1, -1, 1, 1]));
        let scaled = graph.mul(x, scale);
        graph.add(scaled, shift)
    }
}
