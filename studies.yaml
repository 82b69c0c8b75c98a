# Each study is a target, results/studies/NAME.csv. Each of its parts is a set of settings, and selects cells as the
# matrix would. `--config runners=...` and `rounds=...` win over what stands here. With `epochs: 0`, nothing trains to
# the end. A cell that the matrix has too shares its rounds. A studies.yaml in the working folder adds to these:
# see docs/studies.md.

width:
  question: At what width does arithmetic outweigh a framework's overhead, and where do rankings flip?
  analysis: width
  runners: [floor, numpy, torch, jax, rlx-graphfused]
  parts:
    - {models: mlp, hidden: [32, 512, 2048, 16384], epochs: 0}
    - {models: mlp, hidden: 128}

wrappers:
  question: What do JAX's wrappers add to a full training step, with 1, 3 and 8 hidden layers?
  analysis: wrappers
  runners: [jax, flax-nnx, flax-nnx-split, flax-linen, equinox, equinox-partition, equinox-flat]
  parts:
    - batch: 20
      epochs: 0
      models: [depth-1, depth-3, depth-8]
      networks:
        depth-1:
          learning_rate: 0.005
          layers: [dense: 128, relu, dense: classes]
        depth-3:
          learning_rate: 0.005
          layers: [dense: 128, relu, dense: 128, relu, dense: 128, relu, dense: classes]
        depth-8:
          learning_rate: 0.005
          layers: [dense: 128, relu, dense: 128, relu, dense: 128, relu, dense: 128, relu,
                   dense: 128, relu, dense: 128, relu, dense: 128, relu, dense: 128, relu, dense: classes]

compile:
  question: What does compiling cost, and after how many steps has it paid?
  analysis: compile
  runners: [torch, torch-compile, jax-eager, jax, tensorflow, tensorflow-xla, mlx, mlx-compile]
  parts:
    - {models: [mlp, cnn]}

shapes:
  question: What does a batch size that keeps changing cost?
  analysis: shapes
  runners: [torch, torch-compile, jax, torch-xla]
  rounds: 2
  parts:
    - {models: [mlp, cnn], epochs: 0, shuffle: true}

staging:
  question: What do shuffling, updating on the host and leaving operations unfused cost?
  analysis: pairs
  runners: [numpy, jax, rlx, rlx-unfused, rlx-graphfused, iree, iree-host]
  parts:
    - {models: mlp, shuffle: true}
    - {models: mlp, shuffle: false}

precision:
  question: What does a narrower number format buy, and what does it cost in accuracy?
  analysis: precision
  runners: [torch, jax]
  parts:
    - {models: mlp, precision: [fp32, bf16, fp16]}
    - {models: [mlp, cnn], hidden: 2048, precision: [fp32, bf16, fp16], epochs: 0}

history:
  question: How has a runner's speed moved from revision to revision?
  analysis: history
  command: samestep history RUNNER@PATH OLD..NEW
  parts:
    - {epochs: 0}

# Two tables of one measurement, which `samestep profile` makes for a single runner.
layers: &profile
  question: Which kernel should each framework improve next?
  analysis: layers
  runners: [torch, jax, tensorflow, rlx, rlx-graphfused]  # each takes two minutes; name others with `runners`
  rounds: 2
  parts:
    - {models: [mlp, cnn], epochs: 0, warm_up: 1}

profile:
  <<: *profile
  analysis: profile
