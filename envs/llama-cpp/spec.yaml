# The runner reaches libllama through a few lines of C. On a Mac, the compiler is the system's.
platforms: [linux-64, osx-arm64]
conda: [python=3.12, "llama.cpp * cpu*", gcc=14]
pypi: [gguf]
on:
  osx-arm64:
    conda: [python=3.12, llama.cpp]
    locked: false  # it has no lock yet; `samestep lock llama-cpp` writes one where the package can be reached
    system: {cc --version: xcode-select --install}
