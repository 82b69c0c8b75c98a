framework: Luminal
devices: [cpu, metal, cuda]
candidate: luminal 0.2.0, the newest published crate, has no autodiff, and its training crate is not published.
