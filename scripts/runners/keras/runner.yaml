framework: Keras
precisions: [fp32, bf16, fp16]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
devices:
  cpu:
  cuda:
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
  metal:
    platforms: [osx-arm64]
    precisions: [fp32, fp16]
packages: [keras]
conventions:
  epsilon-hat: The docstring of keras.optimizers.AdamW says that its epsilon is the paper's "epsilon hat".
variants:
  keras-jax: &on-jax
    built_on: JAX
    summary: The step that fit runs, on JAX, compiled with donated state.
    tasks: [train, infer, generate]
    layers: &every-layer [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
      embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
      conv-groups, pool-stride, attention-forms, token-embedding, any-output]
    environment: keras-jax
    command: ["{python}", "{dir}/on_jax.py"]
    variables: {KERAS_BACKEND: jax}
    pass_variables: [XLA_FLAGS]
    devices:
      cpu:
        variables: {JAX_PLATFORMS: cpu}
      cuda:
        environment: keras-jax-cuda
        variables: {XLA_PYTHON_CLIENT_PREALLOCATE: "false"}
  keras-jax-shifted-conv:
    <<: *on-jax
    summary: As keras-jax, with the rewrites of jax-shifted-conv.
    tasks: [train, infer]
    layers: &fewer-layers [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding,
      attention]
    contrast: {runner: keras-jax, by: tuning}
    only_if_named: [mlp, resnet, gpt]
    options: {conv: shifted}
    changes:
      - {what: A convolution of one input channel is written as a sum of shifted images., layers: conv}
      - {what: Max-pooling is written as a maximum of shifted images., layers: maxpool}
    devices:
      cpu:
        variables: {JAX_PLATFORMS: cpu}
  keras-torch:
    built_on: PyTorch
    summary: The step that fit runs, on PyTorch, eager.
    tasks: [train, infer, generate]
    layers: *every-layer
    environment: keras-torch
    command: ["{python}", "{dir}/on_torch.py"]
    variables: {KERAS_BACKEND: torch}
    devices:
      cpu:
        variables: {KERAS_TORCH_DEVICE: cpu}
      cuda:
        environment: keras-torch-cuda
      metal:
  keras-tensorflow: &on-tensorflow
    built_on: TensorFlow
    summary: The step that fit runs, on TensorFlow, many to a call as with steps_per_execution; XLA on CUDA.
    tasks: [train, infer, generate]
    layers: *every-layer
    expect: {gpt: wrong, small-gpt: wrong}
    findings: {gpt: keras-embedding-adam}
    environment: keras-tensorflow
    command: ["{python}", "{dir}/on_tensorflow.py"]
    variables: {KERAS_BACKEND: tensorflow}
    pass_variables: [TF_*, XLA_FLAGS]
    devices:
      cpu:
      cuda: &tensorflow-on-cuda
        environment: keras-tensorflow-cuda
        variables: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}
      metal:
        environment: tensorflow-metal
  keras-tensorflow-patched:
    <<: *on-tensorflow
    summary: As keras-tensorflow, with an embedding's gradient summed before AdamW squares it.
    tasks: [train, infer]
    layers: *fewer-layers
    expect: {}
    findings: {}
    only_if_named_on_cpu: [mlp, cnn, infer, resnet]  # where it is the same as keras-tensorflow
    options: {gradients: dense}
    changes:
      what: An embedding's gradient is made dense before AdamW takes it.
      layers: embedding
      optimizers: adamw
    devices:
      cpu:
      cuda: *tensorflow-on-cuda
      metal:  # the plug-in is known to miscompute the fusion of MatMul, BiasAdd and Relu
        environment: tensorflow-metal
        options: {bias: plain}
        changes: &plain-bias A dense layer's bias is added with AddV2, so that it is not fused.
  keras-litert:
    built_on: TensorFlow
    summary: The model exported for LiteRT (TensorFlow Lite), with XNNPACK.
    contrast: {runner: keras-tensorflow, by: tuning}
    only_if_named: [mlp, cnn, resnet, gpt]
    environment: keras-tensorflow
    command: ["{python}", "{dir}/on_litert.py"]
    variables: {KERAS_BACKEND: tensorflow}
    pass_variables: [TF_*]
    tasks: [infer]
    precisions: [fp32]
    devices: [cpu]
  keras-tensorflow-2.16:
    built_on: TensorFlow
    summary: The keras-tensorflow runner on the release that the Metal plug-in needs, without the plug-in.
    only_if_named: [mlp, cnn, infer, resnet, gpt]
    environment: tensorflow-metal-on-cpu
    options: {bias: plain}
    changes: *plain-bias
    expect: {gpt: wrong}
    findings: {gpt: keras-embedding-adam}
    platforms: [linux-64]
    command: ["{python}", "{dir}/on_tensorflow.py"]
    variables: {KERAS_BACKEND: tensorflow}
    pass_variables: [TF_*, XLA_FLAGS]
    devices: [cpu]
