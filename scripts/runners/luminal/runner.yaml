framework: Luminal
summary: Inference only, by a static graph after its generic and CPU compilers.
environment: rust
kit: rust
packages: [luminal, luminal_macro]
command: ["{build}/luminal-runner"]
build:
  cargo: {binary: luminal-runner}
tasks: [infer]  # 0.2.0, the newest published crate, has no autodiff
devices: [cpu]
only_if_named: [infer]  # it interprets an index expression for every element, so the test set takes minutes
