//! The runner protocol for Rust (docs/protocol.md). Implement [`Runner`] and hand its constructor to [`serve`].

mod channel;
mod generation;
mod network;
mod setup;

use std::collections::BTreeMap;
use std::{error::Error, fmt};

pub use channel::serve;
pub use network::{Form, Node, Op, Optimizer, Slot, walk};
pub use setup::{Batches, Data, Kind, Layer, Setup};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The errors that are outcomes and not failures.
#[derive(Debug)]
pub enum Refusal {
    /// The framework cannot do this cell.
    Unsupported(String),
    /// This host cannot do this cell.
    Unavailable(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Unsupported(why) | Self::Unavailable(why)) = self;
        out.write_str(why)
    }
}

impl Error for Refusal {}

pub fn unsupported<T>(why: impl Into<String>) -> Result<T> {
    Err(Refusal::Unsupported(why.into()).into())
}

pub fn unavailable<T>(why: impl Into<String>) -> Result<T> {
    Err(Refusal::Unavailable(why.into()).into())
}

/// The reply to `setup`.
#[derive(Clone, Default, serde::Serialize)]
pub struct About {
    pub version: String,
    /// The device that the runner really got. A software adapter is `cpu`.
    pub device: String,
    pub device_name: String,
    pub details: BTreeMap<String, String>,
}

impl About {
    /// Takes the version of `package` from `lock`, which is `include_str!("../Cargo.lock")`: the crate's lock
    /// follows a local checkout or another release.
    pub fn new(lock: &str, package: &str, device: &str) -> Self {
        let name = format!("name = \"{package}\"");
        let line = lock.lines().skip_while(|line| *line != name).nth(1);
        let version = line.and_then(|line| line.split('"').nth(1));
        Self { version: version.unwrap_or("unknown").into(), device: device.into(), ..Self::default() }
    }
}

/// Every method returns once the device has finished.
pub trait Runner {
    fn about(&self) -> About;

    /// Takes these weights, whose shapes are `Setup::parameters`, and sets the optimiser's state to zero.
    fn load(&mut self, weights: Vec<Vec<f32>>) -> Result<()>;

    /// One step for each batch.
    fn train(&mut self, batches: &Batches) -> Result<()>;

    /// The logits of all batches, in host memory.
    fn infer(&mut self, batches: &Batches) -> Result<Vec<f32>>;

    /// Reads tokens into the key-value cache from `position` on, and gives the last one's logits for each sequence.
    ///
    /// The tokens are (batch, count). At position 0 they are a new prompt, and after that they come one at a time.
    fn decode(&mut self, _tokens: &[i32], _position: usize) -> Result<Vec<f32>> {
        unsupported("this runner does not generate")
    }

    /// The weights, in the order and layout in which they were loaded.
    fn save(&mut self) -> Result<Vec<Vec<f32>>>;

    /// Does the task's work under the framework's profiler, and gives the seconds spent in each operation.
    fn profile(&mut self, _batches: &Batches) -> Result<BTreeMap<String, f64>> {
        unsupported("this runner has no profiler")
    }

    /// Peak bytes on the accelerator, if the framework tells.
    fn device_memory(&self) -> Option<u64> {
        None
    }
}
