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
  keras-jax: &on-jax
    built_on: JAX
    summary: The step that fit runs, on JAX, compiled with donated state.
    expect: {gpt: wrong}  # Adam adds epsilon before the bias correction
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
  keras-jax-patched:
    <<: *on-jax
    summary: As keras-jax, with AdamW's epsilon added after the bias correction.
    expect: {}
    only_if_named: [mlp, cnn, infer, resnet]  # where it is the same as keras-jax
    options: {epsilon: corrected}
  keras-torch: &on-torch
    built_on: PyTorch
    summary: The step that fit runs, on PyTorch, eager.
    expect: {gpt: wrong}  # Adam adds epsilon before the bias correction
    environment: keras-torch
    command: ["{python}", "{dir}/on_torch.py"]
    variables: {KERAS_BACKEND: torch}
    devices:
      cpu:
        variables: {KERAS_TORCH_DEVICE: cpu}
      cuda:
        environment: keras-torch-cuda
      metal:
  keras-torch-patched:
    <<: *on-torch
    summary: As keras-torch, with AdamW's epsilon added after the bias correction.
    expect: {}
    only_if_named: [mlp, cnn, infer, resnet]  # where it is the same as keras-torch
    options: {epsilon: corrected}
  keras-tensorflow: &on-tensorflow
    built_on: TensorFlow
    summary: The step that fit runs, on TensorFlow, many to a call as with steps_per_execution; XLA on CUDA.
    expect:
      resnet: wrong  # on the CPU, the sums of batch norm lose too many digits
      gpt: wrong  # Adam squares the slices of an embedding's gradient before it sums them
      small-gpt: wrong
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
  keras-tensorflow-patched:
    <<: *on-tensorflow
    summary: As keras-tensorflow, with batch norm's sums taken by axis, and AdamW's gradients dense and epsilon corrected.
    expect: {}
    only_if_named: [mlp, cnn, infer]  # where it is the same as keras-tensorflow
    options: {sums: by-axis, gradients: dense, epsilon: corrected}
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
    expect: {resnet: wrong, gpt: wrong}  # as keras-tensorflow
    platforms: [linux-64]
    command: ["{python}", "{dir}/on_tensorflow.py"]
    variables: {KERAS_BACKEND: tensorflow}
    pass_variables: [TF_*, XLA_FLAGS]
    devices: [cpu]
