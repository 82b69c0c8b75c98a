import iree.compiler
import iree.runtime
import numpy as np

# Interior padding makes [1, 0, 2, 0, 3, 0, 4], and negative padding then drops one value at each end.
SOURCE = """
func.func @main(%x: tensor<4xf32>) -> tensor<5xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %spread = stablehlo.pad %x, %zero, low = [0], high = [0], interior = [1]
    : (tensor<4xf32>, tensor<f32>) -> tensor<7xf32>
  %cut = stablehlo.pad %spread, %zero, low = [-1], high = [-1], interior = [0]
    : (tensor<7xf32>, tensor<f32>) -> tensor<5xf32>
  return %cut : tensor<5xf32>
}
"""
code = iree.compiler.compile_str(SOURCE, input_type="stablehlo", target_backends=["llvm-cpu"])
module = iree.runtime.load_vm_flatbuffer(code, driver="local-sync")
got = module.main(np.array([1, 2, 3, 4], np.float32)).to_host().tolist()
due = [0.0, 2.0, 0.0, 3.0, 0.0]
print(f"due {due}, got {got}")
raise SystemExit(got != due)
