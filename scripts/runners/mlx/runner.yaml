framework: MLX
environment: mlx
packages: [mlx]
precisions: [fp32, bf16, fp16]
abilities: [varying-batch]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
devices:
  cpu:
    # The Linux wheel bundles the unoptimised reference BLAS. macOS ignores both variables, and uses Accelerate.
    variables: {LD_PRELOAD: libopenblas.so.0, LD_LIBRARY_PATH: "{env}/lib"}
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
    summary: mlx.nn and mlx.optimizers, evaluated once per step; on Linux with OpenBLAS in place of the bundled BLAS.
    expect: {resnet: wrong, small-resnet: wrong}  # on the CPU, whose sums drift in batch norm
  mlx-compile:
    summary: The same step, update included, under mx.compile.
    options: {step: compiled}
    contrast: {runner: mlx, by: compile}
    expect: {resnet: wrong, small-resnet: wrong}
    only_if_named_on_cpu: [resnet, gpt]
  mlx-staged-norm:
    summary: As mlx, with batch norm's statistics summed one axis at a time, which keeps them exact on the CPU.
    options: {norm: staged}
    only_if_named: [mlp, cnn, infer, gpt]
    devices: [cpu]
