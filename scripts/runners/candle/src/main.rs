//! candle: the training loop.

mod attention;
mod network;
mod optimizer;
mod workarounds;

use attention::Memory;
use candle_core::{DType, Device, Tensor, Var};
use network::Network;
use optimizer::Update;
use samestep_kit::{About, Batches, Data, Result, Runner, Setup, serve};

struct Candle {
    setup: Setup,
    device: Device,
    dtype: DType,
    /// Images, or windows of tokens.
    samples: Tensor,
    labels: Tensor,
    weights: Vec<Var>,
    update: Update,
    memory: Memory,
}

fn upload(indices: &[i32], device: &Device) -> Result<Tensor> {
    Ok(Tensor::from_iter(indices.iter().map(|&index| index as u32), device)?)
}

fn to_host(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.flatten_all()?.to_vec1()?)
}

impl Candle {
    fn start(setup: Setup, data: Data) -> Result<Box<dyn Runner>> {
        let device = match setup.device.as_str() {
            "cuda" => Device::new_cuda(0)?,
            "metal" => Device::new_metal(0)?,
            _ => Device::Cpu,
        };
        #[cfg(feature = "cuda")]
        candle_core::cuda::set_gemm_reduced_precision_f32(setup.precision == "tf32");
        let dtype = match setup.precision.as_str() {
            "bf16" => DType::BF16,
            "fp16" => DType::F16,
            _ => DType::F32,
        };
        let [channels, rows, columns] = setup.shape;
        let samples = Tensor::from_vec(data.images, (setup.count, channels, rows, columns), &device)?;
        let labels = upload(&data.labels, &device)?;
        let (samples, labels) = match setup.context {
            0 => (samples, labels),
            places => (samples.to_dtype(DType::U32)?.reshape(((), places))?, labels.reshape(((), places))?),
        };
        Ok(Box::new(Self {
            samples,
            labels,
            weights: Vec::new(),
            update: Update::Momentum(Vec::new()),
            memory: Memory::new(&setup, dtype, &device)?,
            setup,
            device,
            dtype,
        }))
    }

    /// One step's rows of `data`: a view, unless batches are shuffled.
    fn rows(&self, data: &Tensor, batches: &Batches, indices: &Tensor, step: usize) -> Result<Tensor> {
        let start = step * batches.batch;
        Ok(match self.setup.shuffle {
            true => data.index_select(&indices.narrow(0, start, batches.batch)?, 0)?,
            false => data.narrow(0, batches.indices[start] as usize, batches.batch)?,
        })
    }
}

impl Runner for Candle {
    fn about(&self) -> About {
        let (device, device_name) = match &self.device {
            #[cfg(feature = "cuda")]
            Device::Cuda(cuda) => ("cuda", cuda.cuda_stream().context().name().unwrap_or_default()),
            #[cfg(feature = "metal")]
            Device::Metal(_) => ("metal", String::new()),
            _ => ("cpu", String::new()),
        };
        About { device_name, ..About::new(include_str!("../Cargo.lock"), "candle-core", device) }
    }

    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()> {
        (self.weights, self.update) = (Vec::new(), Update::Momentum(Vec::new()));
        for (values, shape) in weights.into_iter().zip(&self.setup.parameters) {
            self.weights.push(Var::from_vec(values, shape.as_slice(), &self.device)?);
        }
        if self.setup.task == "train" {
            self.update = Update::new(&self.setup, &self.weights)?;
        }
        Ok(self.device.synchronize()?)
    }

    fn train(&mut self, batches: &Batches) -> Result<()> {
        let indices = upload(&batches.indices, &self.device)?;
        let network = Network::new(&self.setup, &self.weights, self.dtype, &self.memory);
        for step in 0..batches.steps {
            let x = self.rows(&self.samples, batches, &indices, step)?;
            let y = self.rows(&self.labels, batches, &indices, step)?;
            let loss = candle_nn::loss::cross_entropy(&network.logits(&x)?, &y.flatten_all()?)?;
            self.update.step(&self.setup, &loss.backward()?)?;
        }
        Ok(self.device.synchronize()?)
    }

    fn infer(&mut self, batches: &Batches) -> Result<Vec<f32>> {
        let indices = upload(&batches.indices, &self.device)?;
        let network = Network::new(&self.setup, &self.weights, self.dtype, &self.memory);
        let mut logits = Vec::new();
        for step in 0..batches.steps {
            let x = self.rows(&self.samples, batches, &indices, step)?;
            logits.push(network.logits(&x)?);
        }
        to_host(&Tensor::cat(&logits, 0)?)
    }

    fn decode(&mut self, tokens: &[i32], position: usize) -> Result<Vec<f32>> {
        self.memory.move_to(position);
        let tokens = upload(tokens, &self.device)?.reshape((self.setup.batch, ()))?;
        to_host(&Network::new(&self.setup, &self.weights, self.dtype, &self.memory).last_logits(&tokens)?)
    }

    fn save(&mut self) -> Result<Vec<Vec<f32>>> {
        self.weights.iter().map(|weight| to_host(weight)).collect()
    }
}

fn main() -> Result<()> {
    serve(Candle::start)
}
