# For `.ci/apple`: the Rust of envs/rust, with the standard library of Apple Silicon.
platforms: [linux-64]
conda: [rust=1.96.0, rust-std-aarch64-apple-darwin=1.96.0, gcc]
