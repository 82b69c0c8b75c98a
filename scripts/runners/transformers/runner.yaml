framework: Transformers
built_on: PyTorch
summary: The checkpoint's own model class from from_pretrained, eager, with its default attention and its dynamic cache.
environment: transformers
packages: [transformers]
protocol: 2
only_checkpoints: true
tasks: [infer, generate]
precisions: [fp32, bf16, fp16]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
  embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
  conv-groups, pool-stride, attention-forms, token-embedding, any-output]
variables: {HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_PROGRESS_BARS: "1"}
devices:
  cpu:
  cuda:
    environment: transformers-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
  metal:
    platforms: [osx-arm64]
