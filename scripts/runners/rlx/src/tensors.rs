//! The names and layouts of the weights, and of the optimiser's state, in a graph.

use rlx::prelude::*;
use samestep_kit::{Optimizer, Setup, Slot};

pub fn floats(dims: &[usize]) -> Shape {
    Shape::new(dims, DType::F32)
}

pub fn name(slot: &Slot) -> String {
    format!("weight{}", slot.index)
}

/// The names of what the optimiser keeps for a tensor.
pub fn moment_names(setup: &Setup, slot: &Slot) -> Vec<String> {
    let kinds: &[&str] = match setup.optimizer {
        _ if !slot.trained => &[],
        Optimizer::AdamW { .. } => &["mean", "square"],
        _ => &["velocity"],
    };
    kinds.iter().map(|kind| format!("{kind}{}", slot.index)).collect()
}

/// A parameter stays in the CPU's arena between runs. Accelerators keep only inputs resident, and Core ML compiles
/// again whenever a parameter changes.
pub fn are_inputs(setup: &Setup) -> bool {
    setup.task == "train" && setup.device != "cpu"
}

pub fn declare(graph: &mut Graph, setup: &Setup, name: &str, shape: Shape) -> NodeId {
    if are_inputs(setup) { graph.input(name, shape) } else { graph.param(name, shape) }
}

/// RLX's dense weights are (in, out), and the protocol's (out, in).
fn is_turned(slot: &Slot) -> bool {
    slot.name.ends_with("weight") && slot.shape.len() == 2
}

pub fn dims(slot: &Slot) -> Vec<usize> {
    if is_turned(slot) { vec![slot.shape[1], slot.shape[0]] } else { slot.shape.clone() }
}

/// Transposes the dense weights, which now have as many columns as this axis of the protocol's shape.
pub fn turn(setup: &Setup, mut weights: Vec<Vec<f32>>, axis: usize) -> Vec<Vec<f32>> {
    for slot in setup.tensors().into_iter().filter(|slot| is_turned(slot)) {
        let (matrix, columns) = (&weights[slot.index], slot.shape[axis]);
        let column = |first| matrix[first..].iter().step_by(columns).copied();
        weights[slot.index] = (0..columns).flat_map(column).collect();
    }
    weights
}
