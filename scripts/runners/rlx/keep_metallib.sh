#!/bin/sh
# Copies MLX's kernels from Cargo's target folder, which may be cleaned, to beside the binary, where MLX looks first.
# The binary holds the path of the copy that was built for it.
set -eu
export LC_ALL=C
library=$(tr '\0' '\n' < samestep-rlx | grep -a '^/.*/mlx\.metallib$' | head -n 1)
cp "${library:?the binary names no mlx.metallib}" mlx.metallib
