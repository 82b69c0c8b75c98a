use rlx::prelude::*;

fn main() {
    let floats = |dims: &[usize]| Shape::new(dims, DType::F32);
    let mut graph = Graph::new("update");
    let [w, v, a] = ["w", "v", "a"].map(|name| graph.input(name, floats(&[8, 8])));
    let [momentum, rate] = [0.5, 0.25].map(|value| graph.full(&[8, 8], value, DType::F32));
    let gradient = graph.mm(a, a);
    let kept = graph.mul(v, momentum);
    let velocity = graph.add(kept, gradient);
    let other = graph.mm(w, v); // unrelated work, which may be given the gradient's memory
    let change = graph.mul(velocity, rate);
    let next = graph.sub(w, change);
    graph.set_outputs(vec![next, velocity, other]);
    let ones = [1f32; 64];
    let out = Session::new(Device::Cpu).compile(graph).run(&[("w", &ones), ("v", &[2.0; 64]), ("a", &ones)]);
    let (due, got) = ([-1.25, 9.0], [out[0][0], out[1][0]]);
    println!("due {due:?}, got {got:?}");
    std::process::exit((got != due).into())
}
