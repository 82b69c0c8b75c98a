# Options:
#   update      host: RLX's optimiser takes the gradients that the graph returns. graph: part of the graph.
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
oldest: "0.2.14"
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
      heads: apart
    changes:
      - what: Attention gets an axis for its heads, since RLX's gradient misreads three axes on wgpu.
        layers: attention
variants:
  rlx:
    summary: One compiled graph gives the gradients, and RLX's optimiser updates the weights on the host.
    tasks: [train, infer, generate]
    layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
      embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
      conv-groups, pool-stride, attention-forms, token-embedding, any-output]
    options: {update: host}
    expect: {odd-text: wrong}  # docs/findings/rlx-fused-attention.md
  rlx-tuned:
    summary: As rlx, with subnormal numbers flushed to zero, and batch norm's means taken over the batch first.
    contrast: {runner: rlx, by: tuning}
    only_if_named: [mlp, cnn, infer]  # the gain is in attention and batch norm
    options: {update: host, subnormals: flushed, batchnorm: composed}
    variables: {RLX_FUSE_ATTN_THRESHOLD: "0"}
    changes:
      - The runner sets the processor to take subnormal numbers for zero, on x86.
      - what: Batch norm is composed by hand, with its means taken over the batch first.
        layers: batchnorm
        tasks: train
      - what: RLX_FUSE_ATTN_THRESHOLD=0 turns off a fused attention whose gradient is wrong.
        layers: attention
    devices: [cpu]
  rlx-graphfused:
    summary: The update is part of the compiled graph, and the weights and momentum stay with it.
    contrast: {runner: rlx, by: update}
    only_if_named: [infer]
    expect: {odd-text: wrong}
    options: {update: graph, state: resident}
    changes: &adamw-by-hand
      what: AdamW is written out in the graph, since RLX's ResidentTrainer decays every tensor alike.
      optimizers: adamw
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
    only_if_named_on_cpu: [infer, resnet, gpt]
    options: {update: graph, state: resident, fusion: "off"}
    changes: *adamw-by-hand
    devices: [cpu, cuda, rocm, wgpu]
  rlx-metal-thunk:
    summary: The whole step in RLX's own Metal kernels, one per operation; the state returns to the host.
    precisions: [fp32, fp16]
    options: {update: graph, state: host}
    changes: *adamw-by-hand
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
    options: {update: graph, state: host, fusion: mpsgraph, bias: rows}
    changes: &for-mpsgraph
      - *adamw-by-hand
      - what: The gradients of activations are rewritten as plain arithmetic, which RLX can give to MPSGraph.
        layers: [relu, tanh]
        tasks: train
      - what: A convolution's bias is added in three dimensions, which RLX can give to MPSGraph.
        layers: conv
    variables: {RLX_MPSGRAPH_FORCE: "1"}
    devices: [metal]
  rlx-resident:
    summary: The whole step as one MPSGraph, with the weights and momentum resident on the GPU.
    contrast: {runner: rlx-mpsgraph, by: update}
    only_if_named: [infer]
    precisions: [fp32, fp16]
    layers: *mpsgraph-layers
    lacks: *mpsgraph-lacks
    options: {update: graph, state: resident, fusion: mpsgraph, bias: rows}
    changes: *for-mpsgraph
    variables: {RLX_MPSGRAPH_FORCE: "1"}
    devices: [metal]
