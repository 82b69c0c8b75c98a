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
variants:
  keras-jax:
    summary: The step that fit runs, on JAX, compiled with donated state.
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
  keras-torch:
    summary: The step that fit runs, on PyTorch, eager.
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
    summary: The step that fit runs, on TensorFlow, many to a call as with steps_per_execution; XLA on CUDA.
    expect: {gpt: wrong}  # its Adam squares the slices of an embedding's gradient before it sums them
    environment: keras-tensorflow
    command: ["{python}", "{dir}/on_tensorflow.py"]
    variables: {KERAS_BACKEND: tensorflow}
    pass_variables: [TF_*, XLA_FLAGS]
    devices:
      cpu:
      cuda:
        environment: keras-tensorflow-cuda
        variables: {TF_FORCE_GPU_ALLOW_GROWTH: "true"}
      metal:
        environment: tensorflow-metal
        options: {bias: plain}  # the plug-in miscomputes the fusion of MatMul, BiasAdd and Relu
  keras-tensorflow-dense:
    <<: *on-tensorflow
    summary: As keras-tensorflow, with an embedding's gradient made dense before AdamW reads it.
    expect: {}
    only_if_named: [mlp, cnn, infer, resnet]  # where it is the same as keras-tensorflow
    options: {gradients: dense}
  keras-litert:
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
    summary: The keras-tensorflow runner on the release that the Metal plug-in needs, without the plug-in.
    only_if_named: [mlp, cnn, infer, resnet, gpt]
    environment: tensorflow-metal-on-cpu
    options: {bias: plain}
    expect: {gpt: wrong}  # as keras-tensorflow
    platforms: [linux-64]
    command: ["{python}", "{dir}/on_tensorflow.py"]
    variables: {KERAS_BACKEND: tensorflow}
    pass_variables: [TF_*, XLA_FLAGS]
    devices: [cpu]
