# Small relatives of `resnet` and `gpt`, and two networks that take the grammar's side roads.
networks:
  small-resnet:
    learning_rate: 0.05
    batch: 32
    steps: 100
    layers:
      - conv: {channels: 8, padding: 1, bias: false}
      - batchnorm
      - relu
      - residual:
          body: [conv: {channels: 16, stride: 2, padding: 1, bias: false}, batchnorm]
          shortcut: [conv: {channels: 16, kernel: 1, stride: 2, bias: false}, batchnorm]
      - relu
      - avgpool
      - dense: classes
  small-gpt:
    context: 32
    optimizer: adamw
    learning_rate: 0.001
    batch: 8
    steps: 100
    layers:
      - embedding: 48
      - repeat:
          times: 2
          layers:
            - residual: [layernorm, attention: {heads: 3}]
            - residual: [layernorm, dense: 96, gelu, dense: 48]
      - layernorm
      - dense: classes
  odd-images:
    optimizer: {name: adamw, betas: [0.8, 0.95], weight_decay: 0.05}
    learning_rate: 0.002
    batch: 7
    steps: 20
    layers:
      - conv: {channels: 3, kernel: 4, stride: 2, padding: 1}
      - gelu
      - avgpool: 3
      - flatten
      - batchnorm
      - residual: [layernorm: {bias: false}, dense: {units: 48, bias: false}, tanh]
      - dense: classes
  odd-text:
    context: 5
    learning_rate: 0.05
    batch: 3
    steps: 20
    layers:
      - embedding: 14
      - attention: {heads: 2, bias: false}
      - residual: {body: [dense: 9, relu], shortcut: [dense: {units: 9, bias: false}]}
      - dense: classes
  resnet-infer:
    task: infer
    learning_rate: 0.05
    batch: 16
    steps: 20
    layers: [conv: {channels: 4, stride: 2}, batchnorm, relu, residual: [conv: {channels: 4, padding: 1}], avgpool: 2, dense: classes]
  gpt-infer:
    task: infer
    context: 8
    learning_rate: 0.05
    batch: 4
    steps: 20
    layers: [embedding: 16, residual: [layernorm, attention: 2], dense: classes]
