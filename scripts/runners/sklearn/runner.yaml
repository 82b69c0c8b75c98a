framework: scikit-learn
summary: MLPClassifier with its SGD solver, many batches to one call of partial_fit.
environment: sklearn
packages: [scikit-learn]
layers: [dense, relu, tanh, flatten]
lacks:
  avgpool: &dense-only MLPClassifier has only dense layers, one after another
  batchnorm: *dense-only
  layernorm: *dense-only
  residual: *dense-only
  embedding: *dense-only
  attention: *dense-only
  gelu: MLPClassifier has no GELU
  adamw: MLPClassifier's Adam has only an L2 penalty, and no decoupled decay
