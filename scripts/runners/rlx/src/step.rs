//! The graphs of a training step: its gradients, and the update.

use rlx::opt::DeadCodeElimination;
use rlx::prelude::*;
use samestep_kit::{Optimizer, Result, Setup, Slot};

use crate::batch_norm::blend;
use crate::network::Network;
use crate::tensors::{self, floats};

fn find(graph: &Graph, slot: &Slot) -> NodeId {
    graph.node_id_by_name(&tensors::name(slot)).expect("the graph has every tensor")
}

/// Its outputs are the loss, then for each tensor its gradient, or its next value if it is a running statistic.
pub fn gradients(setup: &Setup) -> Result<Graph> {
    let Network { mut graph, statistics, .. } = Network::new(setup)?;
    let labels = graph.input("labels", floats(&[setup.batch * setup.context.max(1)]));
    let losses = graph.softmax_cross_entropy_with_logits(graph.outputs[0], labels);
    let loss = graph.mean(losses, vec![0], false);
    graph.set_outputs([&[loss], &statistics[..]].concat());
    let slots = setup.tensors();
    let trained: Vec<_> = slots.iter().filter(|slot| slot.trained).map(|slot| find(&graph, slot)).collect();
    let mut graph = grad_with_loss(&graph, &trained);
    let mut gradients = graph.outputs.split_off(1 + statistics.len()).into_iter();
    let mut statistics = graph.outputs.split_off(1).into_iter();
    graph.outputs.extend(slots.iter().flat_map(|slot| if slot.trained { gradients.next() } else { statistics.next() }));
    // Autodiff also differentiates the images, and RLX drops that part by itself only when it fuses.
    Ok(DeadCodeElimination.run(graph))
}

/// Gives the change to take from a weight, and moves its velocity on.
fn sgd(graph: &mut Graph, setup: &Setup, gradient: NodeId, velocity: &mut NodeId) -> NodeId {
    // The CPU backend makes one kernel of the update only if the rates are constants of the weight's own shape.
    let full_size = setup.device == "cpu" && setup.option("fusion") != "off";
    let dims = graph.shape(*velocity).dims().iter().map(|dim| dim.unwrap_static());
    let dims: Vec<_> = if full_size { dims.collect() } else { vec![1] };
    let momentum = graph.full(&dims, setup.momentum as f32, DType::F32);
    let rate = graph.full(&dims, setup.learning_rate as f32, DType::F32);
    let kept = graph.mul(*velocity, momentum);
    *velocity = graph.add(kept, gradient);
    graph.mul(*velocity, rate)
}

/// The inputs of AdamW at a step, counted from 1: the learning rate and epsilon, with its corrections folded in.
pub fn corrected(setup: &Setup, step: i32) -> Vec<(&'static str, [f32; 1])> {
    let Optimizer::AdamW { betas, epsilon, .. } = setup.optimizer else { return Vec::new() };
    let (first, second) = (1.0 - betas[0].powi(step), (1.0 - betas[1].powi(step)).sqrt());
    vec![("rate", [(setup.learning_rate * second / first) as f32]), ("epsilon", [(epsilon * second) as f32])]
}

/// As `sgd`, with the inputs that `corrected` names. RLX's `ResidentTrainer` holds this update too, but decays every
/// tensor alike, and carries no running statistics.
fn adam(graph: &mut Graph, betas: [f64; 2], inputs: &[NodeId], gradient: NodeId, moments: &mut [NodeId]) -> NodeId {
    let square = graph.mul(gradient, gradient);
    for ((moment, beta), value) in moments.iter_mut().zip(betas).zip([gradient, square]) {
        *moment = blend(graph, (beta, *moment), (1.0 - beta, value));
    }
    let root = graph.sqrt(moments[1]);
    let root = graph.add(root, inputs[1]);
    let direction = graph.div(moments[0], root);
    graph.mul(direction, inputs[0])
}

/// Its outputs are the loss, the next value of each tensor, and then the next moments of each.
pub fn whole(setup: &Setup) -> Result<Graph> {
    let mut graph = gradients(setup)?;
    let inputs: Vec<_> = corrected(setup, 1).into_iter().map(|(name, _)| graph.input(name, floats(&[1]))).collect();
    for slot in setup.tensors().into_iter().filter(|slot| slot.trained) {
        let (mut weight, gradient) = (find(&graph, slot), graph.outputs[1 + slot.index]);
        let shape = graph.shape(weight).clone();
        let declare = |name: &String| tensors::declare(&mut graph, setup, name, shape.clone());
        let mut moments: Vec<_> = tensors::moment_names(setup, slot).iter().map(declare).collect();
        let change = if let Optimizer::AdamW { betas, weight_decay, .. } = setup.optimizer {
            let change = adam(&mut graph, betas, &inputs, gradient, &mut moments);
            if slot.decays {
                let kept = graph.constant(1.0 - setup.learning_rate * weight_decay, DType::F32);
                weight = graph.mul(weight, kept);
            }
            change
        } else {
            sgd(&mut graph, setup, gradient, &mut moments[0])
        };
        graph.outputs[1 + slot.index] = graph.sub(weight, change);
        graph.outputs.extend(moments);
    }
    Ok(graph)
}
