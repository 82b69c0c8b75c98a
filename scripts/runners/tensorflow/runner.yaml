framework: TensorFlow
environment: tensorflow
packages: [tensorflow]
precisions: [fp32, bf16, fp16]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
options: {compiler: graph, loop: python}
conventions:
  epsilon-hat: TensorFlow's docs of AdamOptimizer, whose kernel this is, call its epsilon the paper's "epsilon hat".
abilities: [profile]
pass_variables: [TF_*, XLA_FLAGS]
devices:
  cpu:
  cuda:
    environment: tensorflow-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
  metal:
    environment: tensorflow-metal
    platforms: [osx-arm64]
    precisions: [fp32, fp16]
    abilities: []  # the profiler does not see Metal's kernels
variants:
  tensorflow:
    summary: Each step is one tf.function, with the fused momentum update.
  tensorflow-loop:
    summary: The loop over the steps is inside the tf.function too.
    contrast: {runner: tensorflow, by: tuning}
    only_if_named: [infer]  # where it is the same as tensorflow
    only_if_named_on_cpu: [resnet, gpt]  # it saves only the cost of a call
    options: {loop: graph}
  tensorflow-xla:
    summary: The step of tensorflow, compiled by XLA.
    contrast: {runner: tensorflow, by: compile}
    options: {compiler: xla}
    devices:
      cpu:
      cuda:
      metal: {unsupported: the Metal plug-in has no XLA backend}
  tensorflow-patched:
    summary: As tensorflow, without the fusion of MatMul, BiasAdd and Relu, which the Metal plug-in is known to miscompute.
    options: {bias: plain}
    changes: &plain-bias A dense layer's bias is added with AddV2, so that it is not fused.
    devices: [metal]
  tensorflow-litert:
    summary: The converted model in LiteRT (TensorFlow Lite), with XNNPACK.
    contrast: {runner: tensorflow, by: tuning}
    only_if_named: [mlp, cnn, resnet, gpt]
    command: ["{python}", "{dir}/lite.py"]
    tasks: [infer]
    abilities: []
    precisions: [fp32]
    devices: [cpu]
  tensorflow-2.16:
    summary: The tensorflow-patched runner on the release that the Metal plug-in needs, without the plug-in.
    only_if_named: [mlp, cnn, infer, resnet, gpt]
    environment: tensorflow-metal-on-cpu
    platforms: [linux-64]
    options: {bias: plain}
    changes: *plain-bias
    devices: [cpu]
