//! burn: one training loop for all its backends.

mod attention;
mod device;
mod network;
mod weights;

use attention::Past;
use burn::module::{ParamGroup, ParamId};
use burn::nn::loss::CrossEntropyLossConfig;
use burn::optim::{AdamWConfig, GradientsParams, ModuleOptimizer, SgdConfig, momentum::MomentumConfig};
use burn::prelude::*;
use burn::tensor::FloatDType;
use burn::tensor::kind::Basic;
use network::{Batch, Layer};
use samestep_kit::{About, Batches, Data, Optimizer, Result, Runner, Setup, serve, unsupported};
use weights::Loader;

enum Dataset {
    Images { images: Tensor<4>, labels: Tensor<1, Int> },
    Text { tokens: Tensor<2, Int>, next: Tensor<2, Int> },
}

struct Burn {
    setup: Setup,
    device: Device,
    dtype: FloatDType,
    dataset: Dataset,
    layers: Vec<Layer>,
    optimizer: ModuleOptimizer,
    past: Past,
}

fn optimizer(setup: &Setup, decaying: Vec<ParamId>) -> Result<ModuleOptimizer> {
    match setup.optimizer {
        Optimizer::Sgd => {
            // burn dampens by 0.1 unless told otherwise.
            let momentum = MomentumConfig::new().with_momentum(setup.momentum).with_dampening(0.0);
            Ok(SgdConfig::new().with_momentum(Some(momentum)).init())
        }
        Optimizer::AdamW { betas, epsilon, weight_decay } => {
            let adamw = AdamWConfig::new().with_beta_1(betas[0] as f32).with_beta_2(betas[1] as f32);
            let adamw = adamw.with_epsilon(epsilon as f32);
            let with_decay = adamw.clone().with_weight_decay(weight_decay as f32).build();
            Ok(adamw.with_weight_decay(0.0).init().with_group(ParamGroup::from_ids(decaying), with_decay, None))
        }
        other => unsupported(format!("this runner has no optimiser {other:?}")),
    }
}

impl Burn {
    fn start(setup: Setup, data: Data) -> Result<Box<dyn Runner>> {
        let device = device::open(&setup)?;
        let device = if setup.task == "train" { device.autodiff() } else { device };
        let dtype = match setup.precision.as_str() {
            "bf16" => FloatDType::BF16,
            "fp16" => FloatDType::F16,
            _ => FloatDType::F32,
        };
        let [channels, rows, columns] = setup.shape;
        let images = TensorData::new(data.images, [setup.count, channels, rows, columns]);
        let images = Tensor::<4>::from_data(images, &device);
        let labels = Tensor::<1, Int>::from_data(data.labels.as_slice(), &device);
        let windows = [setup.count, setup.context];
        let dataset = match setup.context {
            0 => Dataset::Images { images, labels },
            _ => Dataset::Text { tokens: images.int().reshape(windows), next: labels.reshape(windows) },
        };
        let optimizer = optimizer(&setup, Vec::new())?;
        Ok(Box::new(Self { setup, device, dtype, dataset, layers: Vec::new(), optimizer, past: Past::default() }))
    }

    /// One step's rows of `data`: a slice, unless batches are shuffled.
    fn rows<const D: usize, K: Basic>(
        &self,
        data: &Tensor<D, K>,
        batches: &Batches,
        indices: &Tensor<1, Int>,
        step: usize,
    ) -> Tensor<D, K> {
        let (start, size) = (step * batches.batch, batches.batch);
        match self.setup.shuffle {
            true => data.clone().select(0, indices.clone().narrow(0, start, size)),
            false => data.clone().narrow(0, batches.indices[start] as usize, size),
        }
    }

    fn logits(&self, batches: &Batches, indices: &Tensor<1, Int>, step: usize) -> Tensor<2> {
        let batch = match &self.dataset {
            Dataset::Images { images, .. } => Batch::Images(self.rows(images, batches, indices, step)),
            Dataset::Text { tokens, .. } => Batch::Tokens(self.rows(tokens, batches, indices, step)),
        };
        network::logits(&self.layers, batch, self.dtype)
    }
}

impl Runner for Burn {
    fn about(&self) -> About {
        device::about(&self.setup, &self.device)
    }

    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()> {
        let mut loader =
            Loader { setup: &self.setup, device: &self.device, weights, decaying: Vec::new(), table: None };
        self.layers = loader.layers(&self.setup.network);
        self.optimizer = optimizer(&self.setup, loader.decaying)?;
        Ok(self.device.sync()?)
    }

    fn train(&mut self, batches: &Batches) -> Result<()> {
        weights::bias_variances(&mut self.layers, batches.batch);
        let indices = Tensor::from_data(batches.indices.as_slice(), &self.device);
        let loss = CrossEntropyLossConfig::new().init(&self.device);
        for step in 0..batches.steps {
            let targets = match &self.dataset {
                Dataset::Images { labels, .. } => self.rows(labels, batches, &indices, step),
                Dataset::Text { next, .. } => self.rows(next, batches, &indices, step).flatten(0, 1),
            };
            let gradients = loss.forward(self.logits(batches, &indices, step), targets).backward();
            let gradients = GradientsParams::from_grads(gradients, &self.layers);
            self.layers = self.optimizer.step(self.setup.learning_rate, std::mem::take(&mut self.layers), gradients);
        }
        Ok(self.device.sync()?)
    }

    fn infer(&mut self, batches: &Batches) -> Result<Vec<f32>> {
        let indices = Tensor::from_data(batches.indices.as_slice(), &self.device);
        let logits = (0..batches.steps).map(|step| self.logits(batches, &indices, step));
        Ok(Tensor::cat(logits.collect(), 0).try_into_data()?.try_into_vec()?)
    }

    fn decode(&mut self, tokens: &[i32], position: usize) -> Result<Vec<f32>> {
        self.past.position = position;
        let shape = [self.setup.batch, tokens.len() / self.setup.batch];
        let tokens = Tensor::<1, Int>::from_data(tokens, &self.device).reshape(shape);
        Ok(network::last_logits(&self.layers, tokens, self.dtype, &mut self.past).try_into_data()?.try_into_vec()?)
    }

    fn save(&mut self) -> Result<Vec<Vec<f32>>> {
        weights::tensors(&self.layers).into_iter().map(|data| Ok(data.try_into_vec()?)).collect()
    }

    fn device_memory(&self) -> Option<u64> {
        self.device.memory_pool_usage().map(|usage| usage.bytes_reserved)
    }
}

fn main() -> Result<()> {
    serve(Burn::start)
}
