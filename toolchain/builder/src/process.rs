//! Runs compilers as child processes.

use std::cell::Cell;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::error::At;
use crate::{Error, Result};

/// When to stop a child.
#[derive(Clone, Copy)]
pub struct Supervision {
    pub time_limit: Duration,
    pub interrupted: fn() -> bool,
}

thread_local! {
    static SUPERVISION: Cell<Option<Supervision>> = const { Cell::new(None) };
}

/// Applies `supervision` to every child that `work` starts. A build script has none: Cargo, and
/// the person who ran it, stop its children with it.
pub fn supervised<T>(supervision: Supervision, work: impl FnOnce() -> T) -> T {
    let outer = SUPERVISION.replace(Some(supervision));
    let result = work();
    SUPERVISION.set(outer);
    result
}

/// Asks `attempt` until it has an answer, or the caller is interrupted.
pub fn wait_until<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let mut round = 0u32;
    loop {
        if let Some(answer) = attempt()? {
            return Ok(answer);
        }
        round += 1;
        if round.is_multiple_of(16) && SUPERVISION.get().is_some_and(|s| (s.interrupted)()) {
            return Err(Error::Interrupted);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Runs `command` to its end, and returns what it printed to standard output.
pub fn run(step: &str, command: &mut Command) -> Result<String> {
    // Files, unlike pipes, need no reader while the child runs.
    let file = || tempfile::tempfile().at(std::env::temp_dir());
    let (mut out, mut err) = (file()?, file()?);
    command
        .stdin(Stdio::null())
        .stdout(out.try_clone().at("stdout")?)
        .stderr(err.try_clone().at("stderr")?);
    if SUPERVISION.get().is_some() {
        // A group of its own lets one signal reach the compiler's children too.
        command.process_group(0);
    }
    let mut child = command.spawn().at(command.get_program())?;
    let status = finish(step, &mut child)?;
    let (file, mut bytes) = (if status.success() { &mut out } else { &mut err }, Vec::new());
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).at(command.get_program())?;
    let text = String::from_utf8_lossy(&bytes);
    if status.success() {
        return Ok(text.into_owned());
    }
    let mut output = text.trim_end().to_owned();
    if output.is_empty() || status.code().is_none() {
        output += &format!("\nthe compiler ended with {status}");
    }
    Err(Error::Compile { step: step.to_owned(), output })
}

fn finish(step: &str, child: &mut Child) -> Result<ExitStatus> {
    let Some(Supervision { time_limit, .. }) = SUPERVISION.get() else {
        return child.wait().at(step);
    };
    let start = Instant::now();
    let outcome = wait_until(|| match child.try_wait().at(step)? {
        None if start.elapsed() > time_limit => {
            Err(Error::TimeLimit { step: step.into(), limit: time_limit })
        }
        status => Ok(status),
    });
    if outcome.is_err() {
        // SAFETY: the child leads this group and has not been reaped, so the number is still its.
        unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
        let _ = child.wait();
    }
    outcome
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
