# Small networks with every layer and form that checkpoints need. A runner must compute each correctly, or refuse it.
networks:
  small-llama: &llama
    task: generate
    prompt: 7
    tokens: 6
    vocabulary: 300
    layers:
      - embedding: {width: 64, positions: false}
      - repeat:
          times: 2
          layers:
            - residual: [rmsnorm, attention: {heads: 4, key_heads: 2, head_width: 32, rotary: 500, bias: false}]
            - residual:
                - rmsnorm
                - gated: {body: [&wider {dense: {units: 96, bias: false}}, silu], shortcut: [*wider]}
                - dense: {units: 64, bias: false}
      - rmsnorm
      - unembedding
  llama-training: {<<: *llama, task: train, prompt: null, tokens: null, context: 9, batch: 3, learning_rate: 0.01}
  small-gpt2:
    task: generate
    prompt: 5
    tokens: 5
    batch: 2
    vocabulary: 50
    layers:
      - embedding: 12
      - residual: [layernorm, attention: 3]
      - residual: [layernorm, dense: 20, gelu-tanh, dense: 12]
      - attention: {heads: 2, key_heads: 1, rotary: 100, output_bias: false}
      - dense: classes
  small-encoder:
    task: infer
    context: 6
    batch: 3
    vocabulary: 40
    layers:
      - embedding: 12
      - residual: [attention: {heads: 3, causal: false}]
      - layernorm: {epsilon: 1.0e-12}
      - concat: [dense: 5, gelu]
  small-detector: &detector
    input: [4, 13, 11]
    batch: 3
    learning_rate: 0.01
    layers:
      - conv: {channels: 8, padding: 1, groups: 2, bias: false}
      - batchnorm: {epsilon: 0.001}
      - silu
      - maxpool: {kernel: 3, stride: 2, padding: 1}
      - concat: [conv: {channels: 8, padding: 1, groups: 8}, tanh]
      - upsample: 2
      - avgpool: {kernel: 3, stride: 2, padding: 1}
      - conv: {channels: 3, kernel: 1}
  detector-infer: {<<: *detector, task: infer}
