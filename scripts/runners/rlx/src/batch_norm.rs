//! Batch norm of images, for which RLX has a formula in training but no layer with running statistics.

use rlx::prelude::*;

pub struct BatchNorm {
    /// The weight, bias, running mean and running variance.
    pub tensors: [NodeId; 4],
    pub epsilon: f64,
    pub momentum: f64,
    /// Training does without `batch_norm_training`.
    pub composed: bool,
}

/// `a * x + b * y`.
pub fn blend(graph: &mut Graph, (a, x): (f64, NodeId), (b, y): (f64, NodeId)) -> NodeId {
    let (a, b) = (graph.constant(a, DType::F32), graph.constant(b, DType::F32));
    let (x, y) = (graph.mul(x, a), graph.mul(y, b));
    graph.add(x, y)
}

fn affine(graph: &mut Graph, x: NodeId, scale: NodeId, shift: NodeId) -> NodeId {
    let [scale, shift] = [scale, shift].map(|values| graph.reshape_(values, vec![1, -1, 1, 1]));
    let scaled = graph.mul(x, scale);
    graph.add(scaled, shift)
}

impl BatchNorm {
    fn scale(&self, graph: &mut Graph, variance: NodeId) -> NodeId {
        let epsilon = graph.constant(self.epsilon, DType::F32);
        let variance = graph.add(variance, epsilon);
        let deviation = graph.sqrt(variance);
        graph.div(self.tensors[0], deviation)
    }

    /// Left to itself RLX starts with the last axis, and on the CPU the gradient of that is a slow broadcast.
    fn channel_means(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        if !self.composed {
            return graph.mean(x, vec![0, 2, 3], true);
        }
        let image = graph.mean(x, vec![0], true);
        graph.mean(image, vec![2, 3], true)
    }

    /// The normalised batch and the next running statistics, from `count` values in each channel.
    pub fn training(&self, graph: &mut Graph, x: NodeId, count: usize) -> (NodeId, [NodeId; 2]) {
        let [weight, bias, running_mean, running_variance] = self.tensors;
        let mean = self.channel_means(graph, x);
        let centred = graph.sub(x, mean);
        let squares = graph.mul(centred, centred);
        let variance = self.channel_means(graph, squares);
        let [mean, variance] = [mean, variance].map(|values| graph.reshape_(values, vec![-1]));
        let normalised = if self.composed {
            let scale = self.scale(graph, variance);
            affine(graph, centred, scale, bias)
        } else {
            // It keeps its statistics to itself. Those above are the same nodes, so RLX computes them once.
            graph.batch_norm_training(x, weight, bias, self.epsilon as f32)
        };
        let (kept, unbiased) = (1.0 - self.momentum, count as f64 / (count as f64 - 1.0));
        let mean = blend(graph, (kept, running_mean), (self.momentum, mean));
        let variance = blend(graph, (kept, running_variance), (self.momentum * unbiased, variance));
        (normalised, [mean, variance])
    }

    /// A scale and a shift for each channel, the form that RLX folds into a convolution. Its `batch_norm_inference`
    /// takes channels last, which its convolution does not give.
    pub fn inference(&self, graph: &mut Graph, x: NodeId) -> NodeId {
        let [_, bias, mean, variance] = self.tensors;
        let scale = self.scale(graph, variance);
        let offset = graph.mul(mean, scale);
        let shift = graph.sub(bias, offset);
        affine(graph, x, scale, shift)
    }
}
