//! RLX's devices: choosing one, compiling for it, and what it says of itself.

use rlx::compile::PassPrecision;
use rlx::prelude::*;
use rlx::runtime::OpKind;
use samestep_kit::{About, Op as Kind, Result, Setup, unavailable, unsupported, walk};

use crate::rewrite;

fn device(setup: &Setup) -> Result<Device> {
    let device = match setup.device.as_str() {
        "cpu" => Device::Cpu,
        "cuda" => Device::Cuda,
        "rocm" => Device::Rocm,
        "metal" => Device::Metal,
        "mlx" => Device::Mlx,
        "ane" => Device::Ane,
        "wgpu" => Device::Gpu,
        other => return Err(format!("RLX has no device named {other}").into()),
    };
    if !is_available(device) {
        return unavailable(format!("RLX finds no {} device", setup.device));
    }
    Ok(device)
}

/// Makes this thread take subnormal numbers for zero. On x86, RLX's softmax gives a masked score such a weight, and
/// Intel's processors are very slow to multiply by it.
fn flush_subnormals() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the stack is left as it was, and nothing in this program depends on subnormal numbers.
    unsafe {
        std::arch::asm!("push 0", "stmxcsr [rsp]", "or dword ptr [rsp], 0x8040", "ldmxcsr [rsp]", "add rsp, 8");
    }
}

/// Sets what RLX reads once, so it comes before any other call.
pub fn configure(setup: &Setup) -> Result<()> {
    match setup.precision.as_str() {
        "fp32" => {
            env::set("RLX_CUDA_NO_TF32", "1");
            env::set("RLX_CUDA_ATTENTION", "scalar"); // or large attention would be computed in fp16
            env::set("RLX_ROCM_NO_TF32", "1");
        }
        "tf32" => env::set("RLX_CUDA_CONV_TF32", "1"),
        _ => env::set("RLX_MPS_FP16", "1"),
    }
    // RLX has threads either in its pool or in the BLAS, and does not split transposed products over the pool.
    let pooled =
        walk(&setup.network).iter().any(|layer| matches!(layer.op, Kind::Conv { .. } | Kind::Attention { .. }));
    let workers = env::parse_or("RLX_WORKERS", if pooled { setup.threads } else { 1 });
    // With this thread in the pool, a run is not handed to another thread and back.
    let mut pool = rayon::ThreadPoolBuilder::new().num_threads(workers);
    if setup.option("subnormals") == "flushed" {
        flush_subnormals();
        pool = pool.start_handler(|_| flush_subnormals());
    }
    Ok(pool.use_current_thread().build_global()?)
}

pub fn compile(setup: &Setup, mut graph: Graph) -> Result<CompiledGraph> {
    let session = Session::new(device(setup)?);
    let mut options = CompileOptions::new();
    options.fusion_opts.skip_fusion |= setup.option("fusion") == "off";
    if setup.option("fusion") == "mpsgraph" {
        graph = rewrite::for_mpsgraph(&graph);
        options.fusion_opts.skip_fusion = true;
        #[cfg(feature = "metal")]
        if setup.device == "metal" && rlx_metal::mps_graph_lower::try_lower(&graph).is_none() {
            return unsupported("RLX cannot make one MPSGraph of this network");
        }
    } else if setup.precision == "fp16" {
        if setup.device == "metal" && graph.nodes().iter().any(|node| matches!(node.op, Op::AttentionBackward { .. })) {
            return unsupported("RLX's Metal kernel for the gradient of attention takes only fp32");
        }
        // RLX's ready-made policies would round the update too.
        let products = [(OpKind::Compute, PassPrecision::F16)];
        options.policy = Some(PrecisionPolicy::Custom(products.into()));
    }
    #[cfg(feature = "ane")]
    if setup.device == "ane" {
        crate::placement::require_neural_engine(graph.clone(), &options)?;
    }
    Ok(session.compile_with(graph, &options))
}

fn device_name(device: Device) -> Option<String> {
    match device {
        #[cfg(feature = "cuda")]
        Device::Cuda => rlx_cuda::device::cuda_context()?.name().ok(), // its device_name() is a constant
        #[cfg(feature = "rocm")]
        Device::Rocm => rlx_rocm::device::device_name(),
        #[cfg(feature = "metal")]
        Device::Metal => rlx_metal::device::metal_device().map(|gpu| gpu.name.clone()),
        #[cfg(feature = "mlx")]
        Device::Mlx => Some(rlx_mlx::array::device_name()),
        #[cfg(feature = "wgpu")]
        Device::Gpu => rlx_wgpu::device::adapter_name(),
        _ => None,
    }
}

/// The device that a graph really runs on, in the words of the protocol.
fn device_word(device: Device) -> &'static str {
    match device {
        Device::Cuda => "cuda",
        Device::Rocm => "rocm",
        Device::Metal => "metal",
        Device::Mlx => "mlx",
        Device::Ane => "ane",
        #[cfg(feature = "wgpu")]
        Device::Gpu => match rlx_wgpu::device::wgpu_device() {
            Some(gpu) if gpu.adapter.get_info().device_type != wgpu::DeviceType::Cpu => "wgpu",
            _ => "cpu",
        },
        _ => "cpu",
    }
}

/// Stands in for a method that older releases of RLX lack.
#[allow(dead_code)]
trait HostSteps {
    fn host_execution_summary(&self) -> Option<String> {
        None
    }
}

impl HostSteps for CompiledGraph {}

pub fn about(graph: &CompiledGraph) -> About {
    let device = graph.device();
    let mut about = About::new(include_str!("../Cargo.lock"), "rlx", device_word(device));
    about.device_name = device_name(device).unwrap_or_default();
    let workers = rayon::current_num_threads().to_string();
    about.details.insert("workers".into(), workers);
    if let Some(steps) = graph.host_execution_summary() {
        about.details.insert("host_steps".into(), steps);
    }
    about
}

/// Of RLX's backends, only MLX counts its peak.
pub fn peak_memory(device: Device) -> Option<u64> {
    match device {
        #[cfg(feature = "mlx")]
        Device::Mlx => Some(rlx_mlx::array::memory_stats().2 as u64),
        _ => None,
    }
}
