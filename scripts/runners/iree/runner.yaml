framework: IREE
environment: iree
packages: [iree-base-runtime, iree-base-compiler]
variables: {JAX_PLATFORMS: cpu}

devices:
  cpu:
    options:
      driver: local-task
      flags: >-
        --iree-hal-target-device=local --iree-hal-local-target-device-backends=llvm-cpu
        --iree-llvmcpu-target-cpu=host
  cuda:
    # The wheels hold the CUDA back end. Code for sm_60 runs on every later card, and has no TF32.
    platforms: [linux-64]
    gpu: {capability: 6.0}
    options:
      driver: cuda
      flags: --iree-hal-target-device=cuda --iree-cuda-target=sm_60

variants:
  iree:
    summary: A JAX step, exported as StableHLO and compiled by IREE; the state stays in IREE's buffers.
    contrast: {runner: iree-host, by: update}
    options: {state: resident}
  iree-host:
    summary: The same module, with weights and momentum passed in and out as NumPy arrays at every step.
    only_if_named: [infer]
    options: {state: host}
  iree-shifted-conv:
    summary: A convolution of one input channel written as a sum of shifted images, for inference.
    contrast: {runner: iree, by: tuning}
    only_if_named: [mlp, cnn, resnet, gpt]
    tasks: [infer]
    devices: [cpu]
    options: {state: resident, conv: shifted}
