use candle_core::{Device, Module, Result, Tensor, Var};

fn main() -> Result<()> {
    let x = Var::new(&[[1f32, 2., 4.]], &Device::Cpu)?;
    let weight = Tensor::new(&[1f32, 2., 3.], &Device::Cpu)?;
    let norm = candle_nn::LayerNorm::new(weight.clone(), weight.zeros_like()?, 1e-5);
    let gradients = norm.forward(&x)?.sum_all()?.backward()?;
    let got = gradients.get(&x);
    println!("due a gradient for x, got {got:?}");
    std::process::exit(got.is_none().into())
}
