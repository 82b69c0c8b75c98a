//! Time per kind of kernel, from the profiler of RLX's CPU backend.

use rlx::opt::CommonSubexpressionElimination;
use rlx::prelude::*;
use rustix::stdio::dup2_stderr;
use samestep_kit::{Batches, Result, Setup};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::os::fd::AsFd;

use crate::{backend, feed::Feed, rewrite, state::State};

/// The profiler rounds each run's times to a tenth of a millisecond, which is longer than most kernels take. So one
/// run holds this many steps, all from the same weights.
const COPIES: usize = 16;

pub fn compile_copies(setup: &Setup, step: &Graph) -> Result<CompiledGraph> {
    let step = &CommonSubexpressionElimination.run(step.clone());
    let mut graph = Graph::new("profile");
    let (mut outputs, mut shared) = (Vec::new(), HashMap::new());
    for copy in 0..COPIES {
        let leaf = |graph: &mut Graph, node: &Node, _: &[NodeId]| match &node.op {
            Op::Input { name } => Some(graph.input(format!("{name}{copy}"), node.shape.clone())),
            Op::Param { .. } | Op::Constant { .. } => {
                let add = || graph.add_node(node.op.clone(), vec![], node.shape.clone());
                Some(*shared.entry(node.id).or_insert_with(add))
            }
            _ => None,
        };
        outputs.extend(rewrite::append(&mut graph, step, leaf));
    }
    graph.set_outputs(outputs);
    // Otherwise the copies would share whatever depends on the state alone.
    let _apart = RuntimeOverrides::install([("RLX_DISABLE_CSE", "1")]);
    backend::compile(setup, graph)
}

/// The profiler only prints, a few lines to standard error.
fn report_of(run: impl FnOnce()) -> Result<String> {
    let _profiling = RuntimeOverrides::install([("RLX_PROFILE_THUNKS", "1")]);
    let log = io::stderr().as_fd().try_clone_to_owned()?;
    let (reader, writer) = io::pipe()?;
    let report = std::thread::spawn(|| io::read_to_string(reader));
    dup2_stderr(writer)?;
    run();
    dup2_stderr(log)?;
    Ok(report.join().expect("reading does not panic")?)
}

/// A kernel's name and seconds, from a line such as `Sgemm 1.5ms (16 calls)`.
fn parse(line: &str) -> Option<(&str, f64)> {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, time, _, "calls)"] => Some((name, time.strip_suffix("ms")?.parse::<f64>().ok()? / 1e3)),
        _ => None,
    }
}

pub fn operations(
    graph: &mut CompiledGraph,
    state: &State,
    feed: &mut Feed,
    batches: &Batches,
) -> Result<BTreeMap<String, f64>> {
    state.upload(graph)?;
    let runs = batches.steps.div_ceil(COPIES);
    let share = batches.steps as f64 / (runs * COPIES) as f64;
    let mut operations = BTreeMap::new();
    for run in 0..runs {
        let mut inputs = Vec::new();
        for copy in 0..COPIES {
            let first = (run * COPIES + copy) % batches.steps * batches.batch;
            for (name, value) in feed.inputs(&batches.indices[first..][..batches.batch]) {
                inputs.push((format!("{name}{copy}"), value.to_vec()));
            }
            inputs.extend(state.rates().into_iter().map(|(name, value)| (format!("{name}{copy}"), value.to_vec())));
        }
        let inputs: Vec<_> = inputs.iter().map(|(name, value)| (&name[..], &value[..])).collect();
        if run == 0 {
            graph.run_raw(&inputs); // The first run pays for fresh pages.
        }
        let report = report_of(|| drop(graph.run_raw(&inputs)))?;
        for (name, seconds) in report.lines().filter_map(parse) {
            *operations.entry(name.into()).or_default() += seconds * share;
        }
    }
    if operations.is_empty() {
        return Err("RLX's profiler printed no times".into());
    }
    operations.retain(|_, seconds| *seconds > 0.0);
    Ok(operations)
}
