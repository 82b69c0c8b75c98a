use candle_core::{Device, Result, Var};

fn main() -> Result<()> {
    let x = Var::new(&[[[[1f32, 2.], [3., 4.]]]], &Device::Cpu)?;
    let gradients = x.max_pool2d(2)?.sum_all()?.backward()?;
    let got = gradients.get(&x).unwrap().flatten_all()?.to_vec1::<f32>()?;
    let due = [0., 0., 0., 1.];
    println!("due {due:?}, got {got:?}");
    std::process::exit((got != due).into())
}
