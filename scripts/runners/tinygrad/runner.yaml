framework: tinygrad
environment: tinygrad
packages: [tinygrad]
oldest: "0.11.0"
precisions: [fp32, bf16, fp16]
abilities: [profile]
pass_variables: [BEAM, JITBEAM]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
devices:
  cpu:
    variables: {DEV: CPU}
  cuda:
    environment: tinygrad-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
    variables:
      DEV: CUDA
      NVRTC_PATH: "{env}/lib/python3.12/site-packages/nvidia/cuda_nvrtc/lib"
      CUDA_PATH: "{env}/lib/python3.12/site-packages/nvidia/cuda_runtime"
  metal:
    platforms: [osx-arm64]
    variables: {DEV: METAL}
variants:
  tinygrad:
    summary: The whole step under TinyJit, with the default kernels.
    tasks: [train, infer, generate]
    layers: &every-layer [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
      embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
      conv-groups, pool-stride, attention-forms, token-embedding, any-output]
  tinygrad-contiguous:
    summary: As tinygrad, with GELU's result stored, and not worked out again within the next matrix product.
    options: {results: contiguous}
    changes: {what: GELU is followed by contiguous()., layers: gelu}
    contrast: {runner: tinygrad, by: tuning}
    only_if_named: [mlp, cnn, infer, resnet]  # where it is the same as tinygrad
  tinygrad-beam:
    summary: The same with JITBEAM=2, which spends minutes of the first round on a search for faster kernels.
    variables: {JITBEAM: "2"}
    contrast: {runner: tinygrad, by: tuning}
    only_if_named_on_cpu: [mlp, infer, resnet, gpt]  # there, each kernel's search takes tens of seconds
