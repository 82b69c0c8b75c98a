use candle_core::{DType, Device, Result, Tensor, Var};

fn main() -> Result<()> {
    // A stride of 2 leaves one of the 4 rows over, and none of the 3 columns.
    let x = Var::ones((1, 1, 4, 3), DType::F32, &Device::Cpu)?;
    let kernel = Tensor::ones((1, 1, 1, 1), DType::F32, &Device::Cpu)?;
    let gradients = x.conv2d(&kernel, 0, 2, 1, 1)?.sum_all()?.backward();
    match gradients {
        Ok(_) => return Ok(()),
        Err(error) => println!("due a gradient, got: {error}"),
    }
    std::process::exit(1)
}
