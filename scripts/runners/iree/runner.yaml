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
    only_if_named_on_cpu: [mlp, cnn]  # there, the study `staging` has it
    options: {state: host}
  iree-shifted-conv:
    summary: As iree, with convolutions written as matrix products or shifted sums, and max-pooling as a reshape.
    contrast: {runner: iree, by: tuning}
    only_if_named: [mlp, resnet, gpt]
    options: {state: resident, conv: shifted}
    changes:
      - {what: A convolution is written as a matrix product or as a sum of shifted images., layers: conv}
      - {what: Max-pooling is written as a reshape and a maximum., layers: maxpool}
