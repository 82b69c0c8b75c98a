//! The loop that answers the harness.

use crate::generation::Sequence;
use crate::{Batches, Data, Refusal, Result, Runner, Setup, unsupported};
use serde::Deserialize;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};

unsafe extern "C" {
    safe fn dup2(from: i32, to: i32) -> i32;
}

fn field<'a, T: Deserialize<'a>>(request: &'a Value, key: &str) -> Result<T> {
    T::deserialize(&request[key]).map_err(|error| format!("{key}: {error}").into())
}

/// Reads in pieces, so that a second copy of the data set does not count towards the runner's peak memory.
fn read<T>(file: &mut File, count: usize, decode: impl Fn([u8; 4]) -> T) -> Result<Vec<T>> {
    let mut values = Vec::with_capacity(count);
    let mut buffer = [[0; 4]; 4096];
    while values.len() < count {
        let words = &mut buffer[..(count - values.len()).min(4096)];
        file.read_exact(words.as_flattened_mut())?;
        values.extend(words.iter().copied().map(&decode));
    }
    Ok(values)
}

fn open(request: &Value, key: &str) -> Result<File> {
    let path: &str = field(request, key)?;
    File::open(path).map_err(|error| format!("{path}: {error}").into())
}

fn write(path: &str, values: &[f32]) -> Result<()> {
    let bytes: Vec<u8> = values.iter().flat_map(|x| x.to_le_bytes()).collect();
    Ok(fs::write(path, bytes)?)
}

fn batches(request: &Value) -> Result<Batches> {
    let (steps, batch) = (field(request, "steps")?, field(request, "batch")?);
    let mut file = open(request, "path")?;
    Ok(Batches { indices: read(&mut file, steps * batch, i32::from_le_bytes)?, steps, batch })
}

fn data(request: &Value, setup: &Setup) -> Result<Data> {
    let pixels = setup.count * setup.shape.iter().product::<usize>();
    let (mut images, mut labels) = (open(request, "images")?, open(request, "labels")?);
    Ok(Data {
        images: read(&mut images, pixels, f32::from_le_bytes)?,
        labels: read(&mut labels, setup.count * setup.context.max(1), i32::from_le_bytes)?,
    })
}

fn answer(runner: &mut dyn Runner, setup: &Setup, sequence: &mut Sequence, request: &Value) -> Result<Value> {
    match field(request, "verb")? {
        "load" => {
            let mut file = open(request, "path")?;
            let sizes = setup.parameters.iter().map(|shape| shape.iter().product());
            let weights = sizes.map(|size| read(&mut file, size, f32::from_le_bytes));
            runner.load(weights.collect::<Result<_>>()?)?;
        }
        "train" => runner.train(&batches(request)?)?,
        "infer" => {
            let logits = runner.infer(&batches(request)?)?;
            if let Some(path) = field(request, "out")? {
                write(path, &logits)?;
            }
        }
        verb @ ("prompt" | "generate") => {
            if verb == "prompt" {
                sequence.start(&read(&mut open(request, "path")?, setup.batch, i32::from_le_bytes)?);
            }
            let (tokens, logits) = sequence.go_on(runner, setup, field(request, "steps").unwrap_or(1))?;
            if let Some(path) = field(request, "out")? {
                write(path, &logits)?;
            }
            return Ok(json!({"tokens": tokens}));
        }
        "save" => write(field(request, "path")?, &runner.save()?.concat())?,
        "profile" => return Ok(json!({"operations": runner.profile(&batches(request)?)?})),
        "memory" => {
            if let Some(bytes) = runner.device_memory() {
                return Ok(json!({"device_mb": bytes as f64 / f64::from(1 << 20)}));
            }
        }
        verb => return unsupported(format!("unknown verb {verb:?}")),
    }
    Ok(json!({}))
}

/// The reply that stands for the outcome of `work`, be it a value, an error or a panic.
fn reply(work: impl FnOnce() -> Result<Value>) -> Value {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => value,
        Ok(Err(error)) => match error.downcast_ref() {
            Some(Refusal::Unsupported(why)) => json!({"unsupported": why}),
            Some(Refusal::Unavailable(why)) => json!({"unavailable": why}),
            None => json!({"error": error.to_string()}),
        },
        Err(panic) => {
            let owned = panic.downcast_ref::<String>().map(String::as_str);
            let why = owned.or(panic.downcast_ref().copied());
            json!({"error": format!("panic: {}", why.unwrap_or("see the log"))})
        }
    }
}

/// Answers the harness until it closes the channel. Whatever else the process prints goes to standard error.
pub fn serve(make_runner: impl Fn(Setup, Data) -> Result<Box<dyn Runner>>) -> Result<()> {
    let mut channel = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if dup2(2, 1) < 0 {
        return Err(io::Error::last_os_error().into());
    }
    let mut state = None;
    for line in io::stdin().lines() {
        let reply = reply(|| {
            let request: Value = serde_json::from_str(&line?)?;
            if request["verb"] == "setup" {
                let setup = Setup::read(&request)?;
                let data = data(&request, &setup)?;
                let sequence = Sequence::new(&setup, &data);
                let runner = make_runner(setup.clone(), data)?;
                return Ok(json!(state.insert((runner, setup, sequence)).0.about()));
            }
            let (runner, setup, sequence) = state.as_mut().ok_or("setup must come first")?;
            answer(runner.as_mut(), setup, sequence, &request)
        });
        channel.write_all(format!("{reply}\n").as_bytes())?;
    }
    Ok(())
}
