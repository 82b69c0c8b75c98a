# Networks from public reports of a slow framework, at their real size.
networks:
  resnet-18:
    input: [3, 224, 224]
    batch: 64
    layers:
      - conv: {channels: 64, kernel: 7, stride: 2, padding: 3, bias: false}
      - batchnorm
      - relu
      - maxpool: {kernel: 3, stride: 2, padding: 1}
      - repeat:
          times: 2
          layers: [residual: [&c64 {conv: {channels: 64, padding: 1, bias: false}}, batchnorm, relu, *c64, batchnorm], relu]
      - residual:
          body: [conv: {channels: 128, stride: 2, padding: 1, bias: false}, batchnorm, relu,
                 &c128 {conv: {channels: 128, padding: 1, bias: false}}, batchnorm]
          shortcut: [conv: {channels: 128, kernel: 1, stride: 2, bias: false}, batchnorm]
      - relu
      - residual: [*c128, batchnorm, relu, *c128, batchnorm]
      - relu
      - residual:
          body: [conv: {channels: 256, stride: 2, padding: 1, bias: false}, batchnorm, relu,
                 &c256 {conv: {channels: 256, padding: 1, bias: false}}, batchnorm]
          shortcut: [conv: {channels: 256, kernel: 1, stride: 2, bias: false}, batchnorm]
      - relu
      - residual: [*c256, batchnorm, relu, *c256, batchnorm]
      - relu
      - residual:
          body: [conv: {channels: 512, stride: 2, padding: 1, bias: false}, batchnorm, relu,
                 &c512 {conv: {channels: 512, padding: 1, bias: false}}, batchnorm]
          shortcut: [conv: {channels: 512, kernel: 1, stride: 2, bias: false}, batchnorm]
      - relu
      - residual: [*c512, batchnorm, relu, *c512, batchnorm]
      - relu
      - avgpool
      - dense: 1000
  gpt-2:
    context: 1024
    vocabulary: 50257
    batch: 1
    layers:
      - embedding: 768
      - repeat:
          times: 12
          layers:
            - residual: [layernorm, attention: 12]
            - residual: [layernorm, dense: 3072, gelu-tanh, dense: 768]
      - layernorm
      - unembedding
  minilm:
    task: infer
    context: 128
    vocabulary: 30522
    batch: 32
    layers:
      - embedding: 384
      - &norm {layernorm: {epsilon: 1.0e-12}}
      - repeat:
          times: 6
          layers: [residual: [attention: {heads: 12, causal: false}], *norm, residual: [dense: 1536, gelu, dense: 384], *norm]
  detector:
    input: [3, 320, 320]
    task: infer
    batch: 1
    layers:
      - conv: {channels: 32, stride: 2, padding: 1}
      - silu
      - conv: {channels: 32, stride: 2, padding: 1, groups: 32}
      - conv: {channels: 64, kernel: 1}
      - silu
      - concat: [conv: {channels: 64, stride: 2, padding: 1, groups: 64}, conv: {channels: 128, kernel: 1}, silu, upsample: 2]
      - conv: {channels: 85, kernel: 1}
  one-conv:
    input: [64, 56, 56]
    batch: 32
    layers: [conv: {channels: 64, kernel: 3, padding: 1, groups: 64}]
