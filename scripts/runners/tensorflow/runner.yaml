framework: TensorFlow
environment: tensorflow
packages: [tensorflow]
precisions: [fp32, bf16, fp16]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
options: {compiler: graph, loop: python}
pass_variables: [TF_*, XLA_FLAGS]
devices:
  cpu:
  cuda:
    environment: tensorflow-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
    options: {norm: fused}
  metal:
    environment: tensorflow-metal
    platforms: [osx-arm64]
    precisions: [fp32, fp16]
    options: {bias: plain}  # the plug-in miscomputes the fusion of MatMul, BiasAdd and Relu
variants:
  tensorflow:
    summary: Each step is one tf.function, with the fused momentum update.
  tensorflow-loop:
    summary: The loop over the steps is inside the tf.function too.
    contrast: {runner: tensorflow, by: tuning}
    only_if_named: [infer]  # where it is the same as tensorflow
    only_if_named_on_cpu: [resnet, gpt]
    options: {loop: graph}
  tensorflow-xla:
    summary: The step of tensorflow, compiled by XLA.
    contrast: {runner: tensorflow, by: compile}
    only_if_named_on_cpu: [resnet, gpt]
    options: {compiler: xla}
    devices:
      cpu:
      cuda:
      metal: {unsupported: the Metal plug-in has no XLA backend}
  tensorflow-fused-norm:
    summary: As tensorflow, with batch norm as one fused kernel, as it is on CUDA.
    contrast: {runner: tensorflow, by: fusion}
    only_if_named: [mlp, cnn, infer, gpt]  # where it is the same as tensorflow
    expect: {resnet: wrong, small-resnet: wrong}  # long sums lose too many digits; in the small one, only oneDNN's
    options: {norm: fused}
    devices: [cpu]
  tensorflow-litert:
    summary: The converted model in LiteRT (TensorFlow Lite), with XNNPACK.
    contrast: {runner: tensorflow, by: tuning}
    only_if_named: [mlp, cnn, resnet, gpt]
    command: ["{python}", "{dir}/lite.py"]
    tasks: [infer]
    precisions: [fp32]
    devices: [cpu]
  tensorflow-2.16:
    summary: The tensorflow runner on the release that the Metal plug-in needs, without the plug-in.
    only_if_named: [mlp, cnn, infer, resnet, gpt]
    environment: tensorflow-metal-on-cpu
    platforms: [linux-64]
    options: {bias: plain}
    devices: [cpu]
