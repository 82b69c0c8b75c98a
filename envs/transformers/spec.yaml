# PyTorch comes as it does in the environment `torch`.
platforms: [linux-64, osx-arm64]
conda: [python=3.12]
pypi: [transformers, torch==2.13.0]
on:
  linux-64:
    conda: [python=3.12, pytorch-cpu=2.13.0, numpy]
    pypi: [transformers]
