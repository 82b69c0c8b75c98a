framework: burn
environment: rust
kit: rust
packages: [burn, burn-*]
command: ["{build}/burn-runner"]
build:
  cargo: {binary: burn-runner}
protocol: 2
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
optimizers: [sgd, adamw]
abilities: [varying-batch]
variants:
  burn:
    summary: Stock layers and optimisers on burn's own backends, Flex on the CPU and CubeCL with fusion and autotuning on GPUs.
    tasks: [train, infer, generate]
    forward_only: [rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
      conv-groups, pool-stride, attention-forms, token-embedding, any-output]
    devices:
      cpu: &on-cpu
        build: {cargo: {features: flex}}
      cuda: &on-cuda
        # CubeCL may pick TF32 kernels for fp32 and has no switch; the parity check then shows it.
        environment: rust-cuda
        platforms: [linux-64]
        precisions: [fp32, tf32, bf16, fp16]
        build:
          cargo: {features: cuda}
          variables: {CUDA_PATH: &cuda "{env}/targets/x86_64-linux"}
        variables: {CUDA_PATH: *cuda, LD_LIBRARY_PATH: "{env}/lib"}
      metal: &on-metal
        platforms: [osx-arm64]
        precisions: [fp32, fp16]
        build: {cargo: {features: metal}}
      wgpu: &on-wgpu
        build: {cargo: {features: wgpu}}
        pass_variables: [VK_*, WGPU_*, CUBECL_WGPU_*]
  burn-erf-gelu:
    summary: As burn, with GELU written with erf. On GPUs, the gradient of burn's own is that of the tanh approximation.
    options: {gelu: erf}
    changes: {what: GELU is written out with erf., layers: gelu}
    only_if_named: [mlp, cnn, infer, resnet]
    only_if_named_on_cpu: [gpt]
    tasks: [train]
    devices: {cpu: *on-cpu, cuda: *on-cuda, metal: *on-metal, wgpu: *on-wgpu}
  burn-tch:
    built_on: PyTorch
    summary: The same loop on burn's libtorch backend, which burn has deprecated.
    environment: rust-torch-burn
    precisions: [fp32, bf16]
    # The variables are explained in ../tch/runner.yaml.
    build:
      cargo: {features: tch}
      variables:
        LIBTORCH: "{env}"
        CPLUS_INCLUDE_PATH: "{env}/lib/python3.12/site-packages/torch/include:{env}/lib/python3.12/site-packages/torch/include/torch/csrc/api/include"
        LIBRARY_PATH: &wheel "{env}/lib/python3.12/site-packages/torch/lib"
        CXXFLAGS: -O1 -Wno-invalid-specialization
    variables: {LD_LIBRARY_PATH: *wheel, DYLD_LIBRARY_PATH: *wheel}
    devices:
      cpu:
      cuda:
        environment: rust-torch-burn-cuda
        platforms: [linux-64]
        variables:
          LD_PRELOAD: "{env}/lib/python3.12/site-packages/torch/lib/libtorch_cuda.so"
          NVIDIA_TF32_OVERRIDE: "0"
      metal:
        platforms: [osx-arm64]
