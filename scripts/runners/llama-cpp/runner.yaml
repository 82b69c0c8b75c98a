framework: llama.cpp
summary: libllama on a GGUF file in fp32, with its key-value cache in fp32 too, and so without flash attention.
environment: llama-cpp
packages: [llama.cpp]
protocol: 2
tasks: [generate]
only_if_named: [mlp, cnn, infer, resnet, gpt]
layers: [dense, rmsnorm, silu, residual, gated, embedding, token-embedding, attention, attention-forms, unembedding]
build:
  command: [cc, -O2, -shared, -fPIC, -o, "{build}/decoder.so", "{dir}/decoder.c",
            "-I{env}/include", "-L{env}/lib", "-Wl,-rpath,{env}/lib", -lllama, -lggml]
  debug: [-g]
command: ["{python}", "{dir}/runner.py", "{build}/decoder.so", "{env}"]
pass_variables: [GGML_*, LLAMA_*]
devices:
  cpu:
  metal:
    platforms: [osx-arm64]
