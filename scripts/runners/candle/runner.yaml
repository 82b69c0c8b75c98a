framework: candle
environment: rust
kit: rust
packages: [candle-core, candle-*]
command: ["{build}/candle-runner"]
build:
  cargo: {binary: candle-runner}
protocol: 2
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
optimizers: [sgd, adamw]
abilities: [varying-batch]
devices:
  cpu:
  cuda:
    environment: rust-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
    build:
      cargo: {features: cuda}
      variables: {CUDA_PATH: "{env}/targets/x86_64-linux", LIBRARY_PATH: "{env}/targets/x86_64-linux/lib/stubs"}
    variables: {LD_LIBRARY_PATH: "{env}/lib"}
  metal:
    platforms: [osx-arm64]
    precisions: [fp32, bf16, fp16]
    build: {cargo: {features: metal}}
variants:
  candle:
    summary: Stock layers and autodiff. The gradient of its max_pool2d is scaled wrongly, and its LayerNorm has none.
    tasks: [train, infer, generate]
    forward_only: [rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
      conv-groups, pool-stride, attention-forms, token-embedding, any-output]
    expect: {cnn: wrong, strided: wrong, gpt: wrong, small-gpt: wrong, odd-images: wrong}
    findings: {cnn: candle-max-pool, gpt: candle-layer-norm}
  candle-gather-pool:
    summary: As candle, with max-pooling written as argmax and gather, whose gradient is exact.
    options: {pool: gather}
    only_if_named: [mlp, infer, resnet, gpt]
    expect: {gpt: wrong, small-gpt: wrong}
    findings: {gpt: candle-layer-norm}
    changes: &exact-pools
      what: Max-pooling is written as argmax and gather, and rows that no window covers are cut off before pooling.
      layers: [maxpool, avgpool]
    devices:
      cpu:
      cuda:
      metal: &on-metal  # there, the gradient of conv2d's kernel is wrong too
        options: {conv: product}
        changes: &product-conv
          what: A convolution is written as one matrix product.
          layers: conv
          tasks: train
  candle-slow-norm:
    summary: As candle-gather-pool, with candle's layer_norm_slow, which has a gradient.
    options: {pool: gather, norm: slow}
    only_if_named: [mlp, cnn, infer, resnet]
    changes:
      - *exact-pools
      - &slow-norm
        what: layer_norm_slow stands in for LayerNorm, which has no gradient.
        layers: layernorm
        tasks: train
    devices: {cpu: , cuda: , metal: *on-metal}
  candle-product-conv:
    summary: As candle-slow-norm, training with convolution written as one matrix product.
    contrast: {runner: candle-gather-pool, by: tuning}
    options: {pool: gather, norm: slow, conv: product}
    changes: [*exact-pools, *slow-norm, *product-conv]
    only_if_named: [mlp, infer, resnet, gpt]
    tasks: [train]
