framework: PaddlePaddle
environment: paddle
packages: [paddlepaddle]
pass_variables: [FLAGS_*]
protocol: 2
optimizers: [sgd, adamw]
layers: [dense, conv, relu, tanh, maxpool, flatten, batchnorm, layernorm, gelu, avgpool, residual, embedding, attention]
devices:
  cpu:
  cuda:
    environment: paddle-cuda
    packages: [paddlepaddle-gpu]
    platforms: [linux-64]
    precisions: [fp32, tf32, bf16, fp16]
variants:
  paddle:
    summary: Dynamic graph, with the momentum update of all tensors in one kernel.
  paddle-inference:
    summary: The exported model in Paddle Inference, with oneDNN.
    contrast: {runner: paddle, by: tuning}
    only_if_named: [mlp, cnn, resnet, gpt]
    options: {form: predictor}
    tasks: [infer]
    platforms: [linux-64]
    devices: [cpu]
