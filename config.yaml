# Every setting, with its default. Change one here, in a samestep.yaml or config.yaml in the folder where you
# run, or with `--config KEY=VALUE`. Lists may be written a,b or [a,b]. docs/settings.md has the details.

# What to measure
preset: full  # or quick: a few light runners, and a small budget. A key that is given a value wins over the preset.
device: cpu  # one or more of cpu, cuda, rocm, metal, mlx, ane, wgpu; or all that are found
runners:  # names or globs; all, unless the preset is quick. `samestep list` shows them.
models: [mlp, cnn, infer]  # these, resnet, gpt, names from `networks`, or checkpoints
networks:  # your own layer lists, by name

# The training
hidden: 128  # the MLP's width; may be a list
batch:  # the network's own, or else 128; may be a list
epochs:  # 2, but fewer steps for a runner that would take minutes; 0 skips the full training, and with it the accuracy
seed: 0
shuffle: true  # false: contiguous batches
precision: fp32  # or tf32, bf16, fp16; weights and updates stay fp32; may be a list

# The measurement
budget:  # the most seconds of timing, after builds and checks; by default it follows from the preset and the cells
rounds:  # fresh processes per cell, at least, and no time added for width; by default, as many as the answer needs
warm_up: 4  # seconds that a cell's first process works before it is timed
busy_repeats: 2  # how often a visit is repeated if the machine was busy in it
threads:  # for every runner alike; all usable CPUs, less a Mac's efficiency cores; may be a list
timeout: 900  # seconds of running time for one round

# Where things are
data_dir:  # a folder of IDX files, or an .npz; else SAMESTEP_DATA; else MNIST is downloaded
text:  # a text file, for gpt; else SAMESTEP_TEXT; else tiny Shakespeare is downloaded
runner_dirs:  # folders of runners kept outside this repository
sources:  # a framework's local checkout or wheel, such as rlx:../rlx
existing:  # an interpreter or project to use for an environment, such as torch-cuda:/opt/venv/bin/python

# The results
host:  # the label in records and reports; derived from the hardware
strict: false  # exit non-zero if a cell is wrong, failed or timeout

# The report
feature:  # a framework to show in every table, with where it stands
prose:  # a Markdown file of your own to set into the report; reports/prose.md, if there is one
