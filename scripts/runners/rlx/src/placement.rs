//! Asks Core ML where it would run a graph. RLX only permits the Neural Engine, and Core ML may still choose the CPU.

use rlx::opt::pass::Pass;
use rlx::opt::{AutoMixedPrecision, legalize_or_rewrite_for_backend};
use rlx::{CompileOptions, Graph, Op};
use rlx_coreml::hybrid::{ExecutionPlan, Segment, mil_body_is_trivial, plan_execution};
use rlx_coreml::{ComputeUnits, CoremlExecutable, SUPPORTED_OPS_TRAINING, chip_info, default_compute_units};
use samestep_kit::{Result, unavailable, unsupported};

/// Splits a graph into the Core ML models that RLX runs, with operations on the host between them.
fn segments(graph: Graph) -> Result<Vec<Graph>> {
    let ExecutionPlan::Segmented(segments) = plan_execution(&graph).map_err(|error| error.to_string())? else {
        return Ok(vec![graph]);
    };
    let mut models = Vec::new();
    for segment in segments {
        match segment {
            Segment::Mil(model) if !mil_body_is_trivial(&model.graph) => models.push(model.graph),
            _ => {}
        }
    }
    Ok(models)
}

/// Counts the operations of one segment that Core ML places on the Neural Engine, if it gives a plan.
fn on_neural_engine(segment: Graph, units: ComputeUnits) -> Result<Option<i32>> {
    let mut model = CoremlExecutable::compile_with_units(segment.clone(), units);
    for node in segment.nodes() {
        if let (Op::Param { name }, Some(count)) = (&node.op, node.shape.num_elements()) {
            model.set_param(name, &vec![0.01; count]);
        }
    }
    let counts = model.compute_plan().map_err(|error| error.to_string())?;
    Ok(counts.map(|[_cpu, _gpu, neural_engine, _unknown]| neural_engine))
}

fn system_gives_plans() -> bool {
    let version: Vec<u32> = chip_info().os_version.split('.').filter_map(|part| part.parse().ok()).collect();
    version >= vec![14, 4]
}

/// Refuses a graph of which no operation would run on the Neural Engine.
///
/// A compiled graph does not give out its models, so this makes them again with the backend's own passes.
pub fn require_neural_engine(graph: Graph, options: &CompileOptions) -> Result<()> {
    if !system_gives_plans() {
        return unavailable("Core ML does not tell where it runs a model; that needs macOS 14.4 or later");
    }
    let Ok(mut graph) = legalize_or_rewrite_for_backend(graph, SUPPORTED_OPS_TRAINING) else {
        return unsupported("RLX cannot express this network in Core ML");
    };
    if let Some(policy) = options.policy.clone() {
        graph = AutoMixedPrecision::new(policy).run(graph);
    }
    let units = default_compute_units(&graph);
    let mut all_planned = true;
    for segment in segments(graph)? {
        match on_neural_engine(segment, units)? {
            Some(0) => {}
            Some(_) => return Ok(()),
            None => all_planned = false,
        }
    }
    if !all_planned {
        return Err("Core ML failed to plan a part of this network, and RLX does not pass on why".into());
    }
    unsupported("Core ML places no operation of this network on the Neural Engine")
}
