use rlx::prelude::*;

fn main() {
    let floats = |dims: &[usize]| Shape::new(dims, DType::F32);
    let mut graph = Graph::new("attention");
    let x = graph.input("x", floats(&[3, 4]));
    let weights = ["q", "k", "v", "o"].map(|name| graph.input(name, floats(&[4, 4])));
    let [q, k, v] = [0, 1, 2].map(|at| graph.linear_bias(x, weights[at], None));
    let [q, k, v] = [q, k, v].map(|rows| graph.reshape_(rows, vec![1, 3, 4]));
    let mixed = graph.attention_kind(q, k, v, 1, 4, MaskKind::Causal, floats(&[1, 3, 4]));
    let rows = graph.reshape_(mixed, vec![3, 4]);
    let y = graph.linear_bias(rows, weights[3], None);
    let loss = graph.mean(y, vec![0, 1], false);
    graph.set_outputs(vec![loss]);
    let values: Vec<f32> = (0..16).map(|at| (at as f32).sin()).collect();
    let inputs = [("x", &values[..12]), ("q", &values), ("k", &values), ("v", &values), ("o", &values)];
    let gradient = || {
        let mut step = Session::new(Device::Cpu).compile(grad_with_loss(&graph, &weights));
        step.run(&[&inputs[..], &[("d_output", &[1.0])]].concat())[1][0]
    };
    let got = gradient();
    env::set("RLX_FUSE_ATTN_THRESHOLD", "0");
    println!("the query weight's gradient: due {:.4}, got {got:.4}", gradient());
    std::process::exit(((got - gradient()).abs() > 1e-5).into())
}
