framework: PyTorch
environment: torch
packages: [torch, pytorch-cpu]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
precisions: [fp32, bf16, fp16]
abilities: [varying-batch]
devices:
  cpu:
  cuda:
    environment: torch-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
  rocm:
    environment: torch-rocm
    platforms: [linux-64]
  metal:
    platforms: [osx-arm64]
variants:
  torch:
    summary: Eager torch.nn and torch.optim, with every default left alone.
    quick: true
    tasks: [train, infer, generate]
    layers: &every-layer [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
      embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
      conv-groups, pool-stride, attention-forms, token-embedding, any-output]
    abilities: [peak, bandwidth, profile, varying-batch]
    devices:
      cpu: {abilities: [profile, varying-batch]}  # floor measures a CPU's peak
      cuda:
      rocm:
      metal: {abilities: [peak, bandwidth, varying-batch]}  # the profiler does not see Metal's kernels
  torch-tuned:
    summary: Eager, with channels-last convolutions and the fused optimiser.
    layers: *every-layer
    options: {layout: channels-last, optimiser: fused}
    only_if_named_on_cpu: [mlp]
    contrast: {runner: torch, by: tuning}
    devices:
      cpu:
      cuda:
      rocm:
      metal:
        layers: [dense, conv, relu, tanh, maxpool, flatten, layernorm, gelu, avgpool, residual, embedding, attention]
        lacks:
          batchnorm: PyTorch 2.13's gradient of channels-last batch norm crashes or is wrong on Metal (its issue 175189)
  torch-compile:
    summary: The forward pass, the backward pass and the update as one graph under torch.compile (Inductor).
    tasks: [train, infer, generate]
    layers: *every-layer
    command: ["{python}", "{dir}/compiled.py"]
    contrast: {runner: torch, by: compile}
    devices:
      cpu: {environment: torch-compile}
      cuda:
      rocm:
      metal: {environment: torch-compile}
  torch-compile-tuned:
    summary: As torch-compile, with the weights of convolutions kept channels last.
    command: ["{python}", "{dir}/compiled.py"]
    options: {layout: channels-last}
    only_if_named: [mlp, gpt]
    contrast: {runner: torch-compile, by: tuning}
    devices:
      cpu: {environment: torch-compile}
      cuda:
      rocm:
  torch-aoti:
    summary: The exported model, frozen and compiled ahead of time by AOTInductor, with channels last.
    command: ["{python}", "{dir}/exported.py"]
    environment: torch-compile
    options: {layout: channels-last}
    platforms: [linux-64]
    precisions: [fp32]
    tasks: [infer]
    abilities: []
    only_if_named: [mlp, cnn, resnet, gpt]
    contrast: {runner: torch-compile, by: tuning}
    devices: [cpu]
  torch-cudagraphs:
    summary: The eager step with the fused optimiser, captured as one CUDA graph and replayed.
    command: ["{python}", "{dir}/graphed.py"]
    options: {optimiser: fused}
    abilities: []
    contrast: {runner: torch, by: fusion}
    devices: [cuda]
  torch-compile-cudagraphs:
    summary: The step of torch-compile, captured as one CUDA graph and replayed.
    command: ["{python}", "{dir}/graphed.py"]
    options: {step: compiled}
    abilities: []
    contrast: {runner: torch-compile, by: fusion}
    devices: [cuda]
  torch-host-update:
    summary: Eager gradients on the accelerator, with the update on the host.
    command: ["{python}", "{dir}/host_update.py"]
    only_if_named: [infer]
    contrast: {runner: torch, by: update}
    devices: [cuda, rocm, metal]
  torch-xla:
    framework: PyTorch/XLA
    summary: The eager step traced on lazy tensors, and compiled by XLA as one graph.
    command: ["{python}", "{dir}/lazy.py"]
    environment: torch-xla
    packages: [torch-xla]
    platforms: [linux-64]
    precisions: [fp32]
    variables: {PJRT_DEVICE: CPU, LD_LIBRARY_PATH: "{env}/lib"}  # the wheel links to libpython
    only_if_named_on_cpu: [resnet, gpt]
    contrast: {runner: torch, by: compile}
    devices: [cpu]
  ort-module:
    framework: ONNX Runtime
    summary: A PyTorch 2.3 model wrapped in ORTModule, with PyTorch's loss and optimiser.
    command: ["{python}", "{dir}/with_ortmodule.py"]
    environment: ort-module
    build:
      command: ["{python}", "{dir}/build_ortmodule.py"]
    packages: [onnxruntime-training-cpu]
    platforms: [linux-64]
    precisions: [fp32]
    abilities: []
    variables:
      PYTHONPATH: "{build}:{kit}"
      ORTMODULE_FALLBACK_POLICY: FALLBACK_DISABLE  # or any trouble would silently measure eager PyTorch
    only_if_named_on_cpu: [resnet, gpt]
    changes: ORTModule's sessions are patched to share their cores with PyTorch, since it takes no options for them.
    contrast: {runner: ort, by: wrapper}
    devices: [cpu]
