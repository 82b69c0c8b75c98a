framework: ONNX Runtime
summary: ONNX Runtime's gradient graph with momentum SGD added as nodes, run as one session on bound buffers.
environment: ort
packages: [onnxruntime-training-cpu]
platforms: [linux-64]
protocol: 2
tasks: [train, infer, generate]
forward_only: [batchnorm, layernorm, gelu, avgpool, residual, embedding, attention,
  rmsnorm, gelu-tanh, silu, upsample, gated, concat, unembedding,
  conv-groups, pool-stride, attention-forms, token-embedding, any-output]
abilities: [profile]
devices:
  cpu:
  cuda:
    environment: ort-cuda
    packages: [onnxruntime-training]
    precisions: [fp32, tf32]
    variables:
      LD_LIBRARY_PATH: "{env}/lib/python3.11/site-packages/nvidia/cublas/lib:\
        {env}/lib/python3.11/site-packages/nvidia/cuda_nvrtc/lib:\
        {env}/lib/python3.11/site-packages/nvidia/cuda_runtime/lib:\
        {env}/lib/python3.11/site-packages/nvidia/cudnn/lib:\
        {env}/lib/python3.11/site-packages/nvidia/cufft/lib:\
        {env}/lib/python3.11/site-packages/nvidia/curand/lib"
