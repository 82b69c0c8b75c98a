framework: MLX
environment: mlx
packages: [mlx]
precisions: [fp32, bf16, fp16]
abilities: [varying-batch]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
  embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
  conv-groups, pool-stride, attention-forms, token-embedding, any-output]
devices:
  cpu:
  cuda:
    environment: mlx-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
  metal:
    platforms: [osx-arm64]
  mlx:
    platforms: [osx-arm64]
variants:
  mlx:
    summary: mlx.nn and mlx.optimizers, evaluated once per step. On a Linux CPU, the wheel's BLAS is not optimised.
    tasks: [train, infer, generate]
  mlx-compile:
    summary: The same step, update included, under mx.compile.
    options: {step: compiled}
    contrast: {runner: mlx, by: compile}
  mlx-openblas:
    summary: As mlx, with OpenBLAS in place of the reference BLAS that the Linux wheel bundles.
    tasks: [train, infer, generate]
    contrast: {runner: mlx, by: tuning}
    variables: {LD_PRELOAD: libopenblas.so.0, LD_LIBRARY_PATH: "{env}/lib"}
    changes: OpenBLAS is preloaded in place of the bundled BLAS.
    platforms: [linux-64, linux-aarch64]
    devices: [cpu]
