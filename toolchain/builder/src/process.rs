//! Runs compilers as child processes.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use crate::error::At;
use crate::{Error, Result};

const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(600);

/// When to stop a child process: at a time limit, or when the caller is interrupted.
#[derive(Clone, Copy)]
pub struct Supervision {
    time_limit: Duration,
    interrupted: fn() -> bool,
}

impl Supervision {
    pub fn new(interrupted: fn() -> bool) -> Result<Self> {
        Ok(Self { time_limit: time_limit()?, interrupted })
    }
}

fn time_limit() -> Result<Duration> {
    let Some(text) =
        std::env::var("FERROKERN_COMPILE_TIMEOUT").ok().filter(|text| !text.is_empty())
    else {
        return Ok(DEFAULT_TIME_LIMIT);
    };
    let limit =
        text.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit.filter(|limit| !limit.is_zero()).ok_or_else(|| {
        Error::Invalid(format!(
            "FERROKERN_COMPILE_TIMEOUT must be a positive number of seconds, not `{text}`"
        ))
    })
}

thread_local! {
    static SUPERVISION: Cell<Option<Supervision>> = const { Cell::new(None) };
    static WATCHDOG: RefCell<Option<PipeWriter>> = const { RefCell::new(None) };
}

/// Applies `supervision` to every child that `work` starts. A build script needs no supervision,
/// because whoever stops Cargo also stops the script's children.
pub fn supervised<T>(supervision: Supervision, work: impl FnOnce() -> T) -> T {
    let outer = SUPERVISION.replace(Some(supervision));
    let result = work();
    SUPERVISION.set(outer);
    result
}

/// Sends the id of every child that `work` starts to `watchdog`, which kills the child if this
/// process dies first.
pub fn reporting_to<T>(watchdog: Option<&PipeWriter>, work: impl FnOnce() -> T) -> T {
    let outer = WATCHDOG.replace(watchdog.and_then(|pipe| pipe.try_clone().ok()));
    let result = work();
    WATCHDOG.set(outer);
    result
}

fn tell_watchdog(line: &str) {
    WATCHDOG
        .with_borrow_mut(|pipe| drop(pipe.as_mut().map(|pipe| pipe.write_all(line.as_bytes()))));
}

/// Polls `attempt` until it returns a value, or the caller is interrupted.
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

/// Sets each of these variables for `command`, or removes it.
pub fn set_variables(command: &mut Command, variables: &[(String, Option<OsString>)]) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}

/// Runs `command` to its end, and returns what it printed to standard output.
pub fn run(step: &str, command: &mut Command) -> Result<String> {
    let (output, outcome) = run_for_output(step, command, |_| ())?;
    outcome.map(|()| output)
}

/// Like [`run`], but it also returns the standard output of a command that failed or was stopped.
/// Under supervision, `on_line` gets each line of that output while the command runs.
pub fn run_for_output(
    step: &str,
    command: &mut Command,
    on_line: impl Fn(&str),
) -> Result<(String, Result<()>)> {
    let (mut out, mut err) = (file_in_memory().at("stdout")?, file_in_memory().at("stderr")?);
    command
        .stdin(Stdio::null())
        .stdout(out.try_clone().at("stdout")?)
        .stderr(err.try_clone().at("stderr")?);
    let mut child = command.spawn().at(command.get_program())?;
    tell_watchdog(&format!("{}\n", child.id()));
    let (mut offset, mut line) = (0, Vec::new());
    let status = finish(step, &mut child, || {
        // The child shares the file's position, so these reads must not move it.
        let mut buffer = [0; 4096];
        while let Ok(count @ 1..) = out.read_at(&mut buffer, offset) {
            offset += count as u64;
            for part in buffer[..count].split_inclusive(|&byte| byte == b'\n') {
                line.extend(part);
                if part.ends_with(b"\n") {
                    on_line(&String::from_utf8_lossy(&std::mem::take(&mut line)));
                }
            }
        }
    });
    tell_watchdog("\n");
    let text_of = |file: &mut File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).at(command.get_program())?;
        Ok::<_, Error>(String::from_utf8_lossy(&bytes).into_owned())
    };
    let outcome = status.and_then(|status| {
        if status.success() {
            return Ok(());
        }
        let mut output = text_of(&mut err)?.trim_end().to_owned();
        if output.is_empty() || status.code().is_none() {
            output += &format!("\nthe compiler ended with {status}");
        }
        Err(Error::Compile { step: step.to_owned(), output })
    });
    Ok((text_of(&mut out)?, outcome))
}

/// An anonymous file for a child's output. Unlike a pipe, it needs no reader while the child runs.
/// Unlike a file on disk, it can hold the message that the disk is full.
fn file_in_memory() -> io::Result<File> {
    // SAFETY: the name ends in a NUL.
    match unsafe { libc::memfd_create(c"ferrokern".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// Waits for `child`. Under supervision, it calls `poll` every few milliseconds.
fn finish(step: &str, child: &mut Child, mut poll: impl FnMut()) -> Result<ExitStatus> {
    let Some(Supervision { time_limit, interrupted }) = SUPERVISION.get() else {
        return child.wait().at(step);
    };
    let start = Instant::now();
    let outcome = wait_until(|| match child.try_wait().inspect(|_| poll()).at(step)? {
        None if start.elapsed() > time_limit => {
            Err(Error::TimeLimit { step: step.into(), limit: time_limit })
        }
        status => Ok(status),
    });
    if outcome.is_err() {
        kill_with_descendants(child.id());
        let _ = child.wait();
    }
    match outcome {
        // A terminal's Ctrl-C reaches the compiler too, and may end it before `interrupted` is next
        // polled.
        Ok(status) if !status.success() && interrupted() => Err(Error::Interrupted),
        outcome => outcome,
    }
}

/// Kills a process and all of its descendants. Children stay in our process group, so that a signal
/// to this program's group reaches them too. They therefore have no group of their own to signal,
/// and are found by their parent ids in /proc.
fn kill_with_descendants(process: u32) {
    // Each process is stopped first, so that it starts and reaps no children during the search.
    // SAFETY: `kill` accesses no memory of this process.
    let signal = |signal| unsafe { libc::kill(process as libc::pid_t, signal) };
    signal(libc::SIGSTOP);
    for entry in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let status = std::fs::read_to_string(entry.path().join("status")).unwrap_or_default();
        let parent =
            status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok());
        if let (true, Ok(child)) =
            (parent == Some(process), entry.file_name().to_string_lossy().parse())
        {
            kill_with_descendants(child);
        }
    }
    signal(libc::SIGKILL);
}

/// Tells the user who waits for a supervised build how far it is.
pub fn show_progress(text: &str) {
    if SUPERVISION.get().is_some() {
        // A closed standard error is no reason to fail a build.
        let _ = writeln!(io::stderr(), "ferrokern: {text}");
    }
}

/// Tells the user that a slow one-time step is starting. In a build script, `cargo build -vv` shows
/// it. A `cargo::warning` would not help, since Cargo prints those only after the script has ended.
pub fn announce(step: &str) {
    eprintln!("ferrokern: one-time set-up: {step}");
}
