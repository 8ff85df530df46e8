//! Sums an array on the GPU, and prints the error and the bandwidth.
//!
//! usage: cargo run --release --example reduce [ELEMENTS]

use std::process::ExitCode;
use std::time::Duration;

use ferrokern::{Array, Device, DeviceKind, Stream};

const ROUNDS: usize = 21;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("reduce: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let device = Device::preferred()?;
    let len = match (std::env::args().nth(1), device.kind()) {
        (Some(text), _) => {
            text.parse().map_err(|_| format!("`{text}` is not a number of elements"))?
        }
        (None, DeviceKind::Cuda(_)) => 1 << 28,
        (None, _) => 1 << 22,
    };
    let stream = device.default_stream();
    let mut x = Array::<f32>::zeros(&stream, &[len])?;
    let values: Vec<f32> =
        (0..len).map(|i| (i as f64 * std::f64::consts::PI).fract() as f32).collect();
    x.copy_from_slice(&stream, &values)?;

    let sum = ferrokern::sum(&stream, &x, ..)?.item(&stream)?;
    let exact: f64 = values.iter().copied().map(f64::from).sum();
    let error = (f64::from(sum) - exact).abs() / exact.max(f64::MIN_POSITIVE);
    let time = median_time(&stream, || ferrokern::sum(&stream, &x, ..).map(drop))?.as_secs_f64();

    println!("the sum of {len} float32 values on {device}: {}", device.description()?);
    println!("{sum}, with a relative error of {error:.1e} against float64");
    println!("{:.1} µs, or {:.1} GB/s", time * 1e6, size_of_val(&values[..]) as f64 / time / 1e9);
    if error <= f32::EPSILON.into() { Ok(()) } else { Err("the sum is wrong".into()) }
}

/// By the device's own clock. Nothing waits between the calls, so the device never has to either.
fn median_time(
    stream: &Stream,
    work: impl Fn() -> ferrokern::Result<()>,
) -> ferrokern::Result<Duration> {
    let stamps = (0..=ROUNDS).map(|_| work().and_then(|()| stream.timestamp()));
    let stamps = stamps.collect::<Result<Vec<_>, _>>()?;
    let times = stamps.windows(2).map(|pair| pair[1].since(&pair[0]));
    let mut times = times.collect::<Result<Vec<_>, _>>()?;
    times.sort();
    Ok(times[ROUNDS / 2])
}
