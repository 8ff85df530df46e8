//! Runs compilers as child processes.

use std::process::{Command, Stdio};

use crate::error::At;
use crate::{Error, Result};

/// Runs `command` to its end, and returns what it printed to standard output.
pub fn run(step: &str, command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output().at(command.get_program())?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let mut text = String::from_utf8_lossy(&output.stderr).trim_end().to_owned();
    if text.is_empty() || output.status.code().is_none() {
        text += &format!("\n{}", output.status);
    }
    Err(Error::Compile { step: step.to_owned(), output: text })
}

/// Says what a slow one-time step is doing.
pub fn announce(step: &str) {
    if in_build_script() {
        println!("cargo::warning=one-time set-up: {step}");
    } else {
        eprintln!("ferrokern: one-time set-up: {step}");
    }
}

pub fn in_build_script() -> bool {
    // Cargo sets OUT_DIR for tests and examples too, but NUM_JOBS only for build scripts.
    ["OUT_DIR", "NUM_JOBS"].iter().all(|name| std::env::var_os(name).is_some())
}
