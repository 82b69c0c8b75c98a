framework: tch
built_on: PyTorch
environment: rust-torch
kit: rust
packages: [tch, torch-sys]
command: ["{build}/tch-runner"]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
  embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
  conv-groups, pool-stride, attention-forms, token-embedding, any-output]
precisions: [fp32, bf16]
abilities: [varying-batch]
# libtorch lies in the environment's root if it is conda-forge's, and in site-packages if it is the wheel's.
build:
  cargo: {binary: tch-runner}
  variables:
    LIBTORCH: "{env}"
    CPLUS_INCLUDE_PATH: "{env}/lib/python3.12/site-packages/torch/include:{env}/lib/python3.12/site-packages/torch/include/torch/csrc/api/include"
    LIBRARY_PATH: &wheel "{env}/lib/python3.12/site-packages/torch/lib"
    CXXFLAGS: -O1 -Wno-invalid-specialization  # the C++ only forwards calls; Apple's clang rejects libtorch's headers
variables: {LD_LIBRARY_PATH: *wheel, DYLD_LIBRARY_PATH: *wheel}
devices:
  cpu:
  cuda:
    environment: rust-torch-cuda
    platforms: [linux-64]
    precisions: [fp32, bf16, fp16]
    variables:
      LD_PRELOAD: "{env}/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so"  # no symbol makes the linker keep it
      NVIDIA_TF32_OVERRIDE: "0"  # cuDNN defaults to TF32, and tch has no switch
  metal:
    platforms: [osx-arm64]
    precisions: [fp32, bf16, fp16]
variants:
  tch:
    tasks: [train, infer, generate]
    summary: libtorch's eager operations and its C++ optimisers, called from Rust.
  tch-channels-last:
    summary: As tch, with convolutions and pooling in the channels-last layout.
    options: {layout: channels-last}
    only_if_named: [mlp, gpt]
    contrast: {runner: tch, by: tuning}
    devices:
      cpu:
      cuda:
      metal:
        layers: [dense, conv, relu, tanh, maxpool, flatten, layernorm, gelu, avgpool, residual, embedding, attention]
        lacks:
          batchnorm: PyTorch 2.13's gradient of channels-last batch norm crashes or is wrong on Metal (its issue 175189)
