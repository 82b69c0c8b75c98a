use candle_core::{DType, Device, Result, Var};

fn main() -> Result<()> {
    // One 2x2 window fits. The third row and column are left over, and cannot affect the result.
    let x = Var::ones((1, 1, 3, 3), DType::F32, &Device::Cpu)?;
    let gradients = x.avg_pool2d(2)?.sum_all()?.backward()?;
    let got = gradients.get(&x).unwrap().flatten_all()?.to_vec1::<f32>()?;
    let due = [0.25, 0.25, 0., 0.25, 0.25, 0., 0., 0., 0.];
    println!("due {due:?}\ngot {got:?}");
    std::process::exit((got != due).into())
}
