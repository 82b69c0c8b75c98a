//! tch: libtorch's eager operations and its C++ optimisers.

mod network;

use network::Network;
use samestep_kit::{About, Batches, Data, Optimizer, Result, Runner, Setup, serve, unavailable};
use tch::nn::{self, OptimizerConfig};
use tch::{Cuda, Device, Kind, Tensor};

/// The optimiser's group of the tensors that do not decay.
const NO_DECAY: usize = 1;

struct Tch {
    setup: Setup,
    device: Device,
    images: Tensor,
    labels: Tensor,
    network: Network,
    optimizer: Option<nn::Optimizer>,
}

fn sizes(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

fn to_host(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.detach().flatten(0, -1).try_into()?)
}

impl Tch {
    fn start(setup: Setup, data: Data) -> Result<Box<dyn Runner>> {
        let device = match setup.device.as_str() {
            "cuda" if Cuda::is_available() => Device::Cuda(0),
            "metal" if tch::utils::has_mps() => Device::Mps,
            "cpu" => Device::Cpu,
            other => return unavailable(format!("libtorch finds no {other} device")),
        };
        let narrow = match setup.precision.as_str() {
            "bf16" => Some(Kind::BFloat16),
            "fp16" => Some(Kind::Half),
            _ => None,
        };
        tch::set_num_threads(setup.threads as i32);
        Cuda::cudnn_set_benchmark(true);
        let images = Tensor::from_slice(&data.images);
        let images = match setup.context {
            0 => images.reshape(sizes(&[&[setup.count], &setup.shape[..]].concat())),
            context => images.reshape([-1, context as i64]).to_kind(Kind::Int),
        };
        let labels = Tensor::from_slice(&data.labels).reshape([setup.count as i64, -1]).to_kind(Kind::Int64);
        Ok(Box::new(Self {
            images: images.to(device),
            labels: labels.squeeze_dim(1).to(device),
            network: Network::new(&setup, narrow, device),
            optimizer: None,
            setup,
            device,
        }))
    }

    /// Each batch's rows of `data`: a view, unless batches are shuffled.
    fn rows(&self, data: &Tensor, batches: &Batches) -> impl Iterator<Item = Tensor> {
        let indices = Tensor::from_slice(&batches.indices).to_kind(Kind::Int64).to(self.device);
        let size = batches.batch as i64;
        (0..).zip(batches.iter()).map(move |(step, batch)| match self.setup.shuffle {
            true => data.index_select(0, &indices.narrow(0, step * size, size)),
            false => data.narrow(0, batch[0].into(), size),
        })
    }

    /// One row of logits for each image, or for each place of each window.
    fn forward(&self, x: &Tensor) -> Tensor {
        self.network.forward(&self.setup.network, x).flatten(0, -2).to_kind(Kind::Float)
    }

    fn optimizer(&self, store: &nn::VarStore) -> Result<nn::Optimizer> {
        let rate = self.setup.learning_rate;
        let Optimizer::AdamW { betas, epsilon, weight_decay } = self.setup.optimizer else {
            return Ok(nn::sgd(self.setup.momentum, 0.0, 0.0, false).build(store, rate)?);
        };
        let mut adamw = nn::adamw(betas[0], betas[1], weight_decay).eps(epsilon).build(store, rate)?;
        if self.setup.tensors().iter().any(|slot| slot.trained && !slot.decays) {
            adamw.set_weight_decay_group(NO_DECAY, 0.0);
        }
        Ok(adamw)
    }
}

impl Runner for Tch {
    fn about(&self) -> About {
        About::new(include_str!("../Cargo.lock"), "tch", &self.setup.device)
    }

    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()> {
        let store = nn::VarStore::new(self.device);
        self.network.weights.clear();
        for (values, slot) in weights.iter().zip(self.setup.tensors()) {
            let options = (Kind::Float, self.device);
            let mut weight = match (&sizes(&slot.shape)[..], self.setup.option("layout")) {
                (&[o, i, h, w], "channels-last") => Tensor::empty([o, h, w, i], options).permute([0, 3, 1, 2]),
                (shape, _) => Tensor::empty(shape, options),
            };
            weight.copy_(&Tensor::from_slice(values).reshape(sizes(&slot.shape)));
            let group = store.root().set_group(if slot.decays { 0 } else { NO_DECAY });
            self.network.weights.push(group.add(&slot.index.to_string(), weight.detach(), slot.trained));
        }
        if self.network.training {
            self.optimizer = Some(self.optimizer(&store)?);
        }
        Ok(())
    }

    fn train(&mut self, batches: &Batches) -> Result<()> {
        let mut optimizer = self.optimizer.take().ok_or("no weights are loaded")?;
        for (x, y) in self.rows(&self.images, batches).zip(self.rows(&self.labels, batches)) {
            optimizer.backward_step(&self.forward(&x).cross_entropy_for_logits(&y.flatten(0, -1)));
        }
        self.optimizer = Some(optimizer);
        // tch cannot synchronise Metal, but reading a value waits for all that is queued on any device.
        to_host(self.network.weights.last().ok_or("the network has no weights")?)?;
        Ok(())
    }

    fn infer(&mut self, batches: &Batches) -> Result<Vec<f32>> {
        let _guard = tch::no_grad_guard();
        let logits: Vec<_> = self.rows(&self.images, batches).map(|x| self.forward(&x)).collect();
        to_host(&Tensor::cat(&logits, 0))
    }

    fn decode(&mut self, tokens: &[i32], position: usize) -> Result<Vec<f32>> {
        let _guard = tch::no_grad_guard();
        self.network.position = position as i64;
        let (trunk, head) = self.setup.network.split_at(self.setup.network.len() - 1);
        let x = Tensor::from_slice(tokens).view([self.setup.batch as i64, -1]).to(self.device);
        let last = self.network.forward(trunk, &x).select(1, -1);
        to_host(&self.network.forward(head, &last).to_kind(Kind::Float))
    }

    fn save(&mut self) -> Result<Vec<Vec<f32>>> {
        self.network.weights.iter().map(to_host).collect()
    }
}

fn main() -> Result<()> {
    serve(Tch::start)
}
