framework: Mojo/MAX
summary: The whole step under nabla's jit, which hands it to MAX as one graph. nabla has no convolution.
environment: max
packages: [max, max-core, nabla-ml]
platforms: [linux-64]
variables: {MODULAR_TELEMETRY_ENABLED: "false", MODULAR_CRASH_REPORTING_ENABLED: "false"}
layers: [dense, relu, tanh, flatten]
lacks:
  conv: nabla has no convolution
  gelu: nabla has no erf, and its GELU is the tanh approximation
