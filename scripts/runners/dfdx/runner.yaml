framework: dfdx
summary: Its gradient tape and fused SGD kernel, on tensors whose sizes are set at run time.
environment: rust
kit: rust
packages: [dfdx]
command: ["{build}/dfdx-runner"]
build:
  cargo: {binary: dfdx-runner}
layers: [dense, relu, tanh, flatten]
lacks:
  conv: its convolutions need nightly Rust
  maxpool: &windows its pooling over windows needs nightly Rust
  avgpool: *windows
  attention: its attention layer takes no causal mask
abilities: [varying-batch]
devices:
  cpu:
  cuda:
    environment: rust-cuda
    platforms: [linux-64]
    gpu: {capability: 8.0}  # below that, its kernels define functions that CUDA 12's headers already have
    build:
      cargo: {features: cuda}
      variables: {CUDA_PATH: "{env}/targets/x86_64-linux", LIBRARY_PATH: "{env}/targets/x86_64-linux/lib/stubs"}
    variables: {LD_LIBRARY_PATH: "{env}/lib"}
