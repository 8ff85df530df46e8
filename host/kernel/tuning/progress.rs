//! Tells the user on standard error what a call is waiting for, once tuning has taken a while.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

/// How long to stay silent at first, and between two lines.
const INTERVAL: Duration = Duration::from_secs(2);

/// A thread writes the lines, since the caller may be inside a compiler. It ends when this is dropped.
pub struct Progress {
    stages: Sender<String>,
    subject: String,
    is_shown: Arc<AtomicBool>,
}

impl Progress {
    pub fn start(subject: String) -> Self {
        let (stages, receiver) = mpsc::channel::<String>();
        let progress = Self { stages, subject: subject.clone(), is_shown: Arc::default() };
        let is_shown = progress.is_shown.clone();
        let report = move || {
            let (mut due, mut stage) = (Instant::now() + INTERVAL, None);
            loop {
                match receiver.recv_timeout(due.saturating_duration_since(Instant::now())) {
                    Ok(next) => stage = Some(next),
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {
                        due = Instant::now() + INTERVAL;
                        if let Some(stage) = stage.take() {
                            is_shown.store(true, Ordering::Relaxed);
                            say(&subject, &stage);
                        }
                    }
                }
            }
        };
        // Without room for a thread, tuning only goes on in silence.
        let _ = std::thread::Builder::new().name("ferrokern-tune".into()).spawn(report);
        progress
    }

    pub fn stage(&self, stage: String) {
        let _ = self.stages.send(stage);
    }

    /// Gives the `outcome` too, if anything has been shown.
    pub fn finish(self, outcome: &str) {
        drop(self.stages);
        if self.is_shown.load(Ordering::Relaxed) {
            say(&self.subject, outcome);
        }
    }
}

fn say(subject: &str, text: &str) {
    // A closed standard error is no reason to fail a launch.
    let _ =
        std::io::stderr().write_all(format!("ferrokern: tuning {subject}: {text}\n").as_bytes());
}
