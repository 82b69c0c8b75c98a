# Options:
#   update      host: a loop, or RLX's AdamW, takes the gradients that the graph returns. graph: part of the graph.
#   state       resident: with the update in the graph, an accelerator keeps the weights and the optimiser's state.
#   batches     graph: the graph holds the data set and gathers from it. host: each batch is sent.
#   fusion      off: none of RLX's fusion passes, and no fused update. mpsgraph: the step is one MPSGraph.
#   bias        rows: a convolution's bias is added in three dimensions, since RLX gives MPSGraph no graph that sums
#               over the inner axes of four. It misses the CPU's fast broadcast.
#   heads       apart: attention gets an axis for its heads, which costs four transposes.
#   batchnorm   composed: it trains without RLX's batch_norm_training, and takes its means over the batch first.
#   subnormals  flushed: on x86, the processor takes them for zero.
framework: RLX
environment: rlx
kit: rust
command: ["{build}/samestep-rlx"]
build:
  cargo: {binary: samestep-rlx}
  variables: {OPENBLAS_LIB_DIR: "{env}/lib"}
variables: {LD_LIBRARY_PATH: "{env}/lib"}
pass_variables: [RLX_*]
packages: [rlx, rlx-*, rlxsl]
protocol: 2
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
optimizers: [sgd, adamw]
options: {batches: graph}
devices:
  cpu:
    abilities: [profile]
  cuda:
    environment: rlx-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32]
    build: {cargo: {features: [cuda]}}
    variables: {CUDA_PATH: "{env}/targets/x86_64-linux"}
  rocm:  # with the system's ROCm
    platforms: [linux-64]
    build: {cargo: {features: [rocm]}}
    variables: {LD_LIBRARY_PATH: "{env}/lib:/opt/rocm/lib"}
  metal:
    platforms: [osx-arm64]
    build: {cargo: {features: [metal]}}
    options: {bias: rows}
  mlx:
    environment: rlx-mlx
    platforms: [osx-arm64]
    build:
      cargo: {features: [mlx]}
      command: [sh, "{dir}/keep_metallib.sh"]
    variables: {MLX_ENABLE_TF32: "0"}  # on by default, where the chip has matrix kernels
  ane:
    platforms: [osx-arm64]
    precisions: [fp16]
    build: {cargo: {features: [ane]}}
    options: {batches: host}  # Core ML would make the data set a constant of the model
  wgpu:
    build: {cargo: {features: [wgpu]}}
    pass_variables: [RLX_*, WGPU_*, VK_*]
    options:
      batches: host  # the data set can exceed an adapter's largest binding
      heads: apart  # RLX's gradient of attention takes the first of three axes for samples times heads here
variants:
  rlx:
    summary: One compiled graph gives the gradients, and a loop on the host updates the weights.
    options: {update: host}
  rlx-tuned:
    summary: As rlx, with subnormal numbers flushed to zero, and batch norm's means taken over the batch first.
    contrast: {runner: rlx, by: tuning}
    only_if_named: [mlp, cnn, infer]  # the gain is in attention and batch norm
    options: {update: host, subnormals: flushed, batchnorm: composed}
    devices: [cpu]
  rlx-graphfused:
    summary: The update is part of the compiled graph, and the weights and momentum stay with it.
    contrast: {runner: rlx, by: update}
    only_if_named: [infer]
    only_if_named_on_cpu: [resnet, gpt]
    options: {update: graph, state: resident}
    devices:
      cpu:
      cuda:
      rocm:
      metal:
      mlx:
      ane: {options: {state: host}}  # RLX's Core ML backend has no handles
      wgpu:
  rlx-unfused:
    summary: The graph of rlx-graphfused without the fusion passes, and with the update as separate operations.
    contrast: {runner: rlx-graphfused, by: fusion}
    only_if_named_on_cpu: [resnet, gpt]
    options: {update: graph, state: resident, fusion: "off"}
    devices: [cpu, cuda, rocm, wgpu]
  rlx-metal-thunk:
    summary: The whole step in RLX's own Metal kernels, one per operation; the state returns to the host.
    precisions: [fp32, fp16]
    options: {update: graph, state: host}
    variables: {RLX_DISABLE_MPSGRAPH: "1"}
    devices: [metal]
  rlx-mpsgraph:
    summary: The whole step as one MPSGraph; the state returns to the host.
    contrast: {runner: rlx-metal-thunk, by: fusion}
    precisions: [fp32, fp16]
    layers: &mpsgraph-layers [dense, conv, relu, tanh, maxpool, flatten, avgpool, residual]
    lacks: &mpsgraph-lacks
      batchnorm: RLX gives MPSGraph no sum over the inner axes of four, which its batch norm takes
      layernorm: RLX cannot express the gradient of layer norm in MPSGraph
      gelu: RLX cannot express the gradient of GELU in MPSGraph
      embedding: RLX cannot express the gradient of a gather in MPSGraph
      attention: RLX cannot express the gradient of attention in MPSGraph
    options: {update: graph, state: host, fusion: mpsgraph}
    variables: {RLX_MPSGRAPH_FORCE: "1"}
    devices: [metal]
  rlx-resident:
    summary: The whole step as one MPSGraph, with the weights and momentum resident on the GPU.
    contrast: {runner: rlx-mpsgraph, by: update}
    only_if_named: [infer]
    precisions: [fp32, fp16]
    layers: *mpsgraph-layers
    lacks: *mpsgraph-lacks
    options: {update: graph, state: resident, fusion: mpsgraph}
    variables: {RLX_MPSGRAPH_FORCE: "1"}
    devices: [metal]
