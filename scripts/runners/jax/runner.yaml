framework: JAX
environment: jax
packages: [jax, jaxlib]
precisions: [fp32, bf16, fp16]
abilities: [profile, varying-batch]
pass_variables: [XLA_FLAGS]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]

devices:
  cpu:
    variables: {JAX_PLATFORMS: cpu}
  cuda:
    environment: jax-cuda
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
    variables: {JAX_PLATFORMS: cuda, XLA_PYTHON_CLIENT_PREALLOCATE: "false"}
  rocm:
    environment: jax-rocm
    platforms: [linux-64]
    variables: {JAX_PLATFORMS: rocm, XLA_PYTHON_CLIENT_PREALLOCATE: "false"}
  metal:
    environment: jax-metal
    platforms: [osx-arm64]
    protocol: 1
    abilities: [varying-batch]  # the JAX that the plug-in needs cannot read its own traces
    layers: [dense, relu, tanh, flatten]
    precisions: [fp32]
    variables: {ENABLE_PJRT_COMPATIBILITY: "1"}

variants:
  jax:
    summary: The whole step under jax.jit, with donated buffers and channels last.
    quick: true
    contrast: {runner: jax-eager, by: compile}
    options: {form: compiled}
    devices:
      cpu: &every-layer
        tasks: [train, infer, generate]
        layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual,
          embedding, attention, rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
          conv-groups, pool-stride, attention-forms, token-embedding, any-output]
      cuda: *every-layer
      rocm: *every-layer
      metal:
  jax-scan:
    summary: Up to 64 steps per call, in a compiled loop.
    only_if_named_on_cpu: [cnn, resnet, gpt]  # there, XLA's convolution gradients are far slower inside a loop
    contrast: {runner: jax, by: tuning}
    devices: [cpu, cuda, rocm]
    options: {form: looped}
  jax-shifted-conv:
    summary: As jax, with max-pooling and a convolution of one channel written on shifted images, which XLA fuses.
    only_if_named: [mlp, resnet, gpt]
    contrast: {runner: jax, by: tuning}
    devices: [cpu]
    options: {form: compiled, conv: shifted}
    changes: &shifted
      - {what: A convolution of one input channel is written as a sum of shifted images., layers: conv}
      - {what: Max-pooling is written as a maximum of shifted images., layers: maxpool}
  jax-cudagraphs:
    summary: The loop of jax-scan inside a CUDA graph, through XLA's command buffers.
    contrast: {runner: jax-scan, by: fusion}
    devices: [cuda]
    options: {form: looped}
    variables: {XLA_FLAGS: --xla_gpu_enable_command_buffer=+WHILE}
  jax-eager:
    summary: The same step without jax.jit, one operation at a time.
    only_if_named: [mlp, cnn, infer, resnet, gpt]
    devices: [cpu, cuda, rocm]
    options: {form: eager}
  jax-0.4:
    summary: The jax runner under the old JAX that the Metal plug-in needs.
    only_if_named: [mlp, cnn, infer, resnet, gpt]
    devices: [cpu]
    environment: jax-metal-on-cpu
    abilities: [varying-batch]
    platforms: [linux-64]
    precisions: [fp32]
    options: {form: compiled}

  flax-nnx:
    framework: Flax
    built_on: JAX
    summary: NNX modules and nnx.Optimizer, passed as objects to nnx.jit.
    contrast: {runner: jax, by: wrapper}
    devices: [cpu, cuda]
    packages: [flax]
    oldest: &oldest-flax "0.12.10"  # older ones cannot be imported beside the locked JAX
    command: ["{python}", "{dir}/with_nnx.py"]
    options: {form: objects}
  flax-nnx-split:
    framework: Flax
    built_on: JAX
    summary: NNX objects split once, and merged only inside jax.jit.
    contrast: {runner: jax, by: wrapper}
    only_if_named: [cnn, infer]
    devices: [cpu, cuda]
    packages: [flax]
    oldest: *oldest-flax
    command: ["{python}", "{dir}/with_nnx.py"]
    options: {form: split}
  flax-shifted-conv:
    framework: Flax
    built_on: JAX
    summary: As flax-nnx-split, with the rewrites of jax-shifted-conv.
    contrast: {runner: flax-nnx-split, by: tuning}
    only_if_named: [mlp, resnet, gpt]
    devices: [cpu]
    packages: [flax]
    oldest: *oldest-flax
    command: ["{python}", "{dir}/with_nnx.py"]
    options: {form: split, conv: shifted}
    changes: *shifted
  flax-linen:
    framework: Flax
    built_on: JAX
    summary: A Linen module and a TrainState under jax.jit.
    contrast: {runner: jax, by: wrapper}
    only_if_named_on_cpu: [cnn, infer, resnet, gpt]  # there, it runs the same kernels as flax-nnx, and they decide
    devices: [cpu, cuda]
    packages: [flax]
    oldest: *oldest-flax
    command: ["{python}", "{dir}/with_linen.py"]
  equinox:
    framework: Equinox
    built_on: JAX
    summary: An Equinox model and Optax under eqx.filter_jit.
    contrast: {runner: jax, by: wrapper}
    devices: [cpu, cuda]
    packages: [equinox]
    command: ["{python}", "{dir}/with_equinox.py"]
    options: {form: filtered}
  equinox-partition:
    framework: Equinox
    built_on: JAX
    summary: The model partitioned once, and combined only inside jax.jit.
    contrast: {runner: jax, by: wrapper}
    only_if_named: [cnn, infer]
    only_if_named_on_cpu: [mlp, resnet, gpt]  # there, the study `wrappers` has it
    devices: [cpu, cuda]
    packages: [equinox]
    command: ["{python}", "{dir}/with_equinox.py"]
    options: {form: partition}
  equinox-flat:
    framework: Equinox
    built_on: JAX
    summary: The model flattened once, so that jax.jit sees a plain list of arrays.
    contrast: {runner: jax, by: wrapper}
    only_if_named: [cnn, infer]
    devices: [cpu, cuda]
    packages: [equinox]
    command: ["{python}", "{dir}/with_equinox.py"]
    options: {form: flat}
  equinox-shifted-conv:
    framework: Equinox
    built_on: JAX
    summary: As equinox-flat, with the rewrites of jax-shifted-conv.
    contrast: {runner: equinox-flat, by: tuning}
    only_if_named: [mlp, resnet, gpt]
    devices: [cpu]
    packages: [equinox]
    command: ["{python}", "{dir}/with_equinox.py"]
    options: {form: flat, conv: shifted}
    changes: *shifted
