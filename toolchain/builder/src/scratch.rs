//! A compilation's temporary folder, which is removed even if this process is killed.

use std::fs::{self, File};
use std::io::PipeWriter;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::error::At;
use crate::{Result, process};

const PREFIX: &str = "ferrokern-compile-";
const LOCK: &str = "lock";

/// A shell script that cleans up after this process. It reads each compiler's process id when that
/// compiler starts, and an empty line when it ends. The end of its input means that this process
/// has died. It then kills the compiler and its descendants, and removes the folder `$1`.
const WATCHDOG: &str = r#"
stop() {
    kill -STOP "$1" || return
    for child in $(cat /proc/"$1"/task/*/children); do stop "$child"; done
    kill -KILL "$1"
}
while read -r line; do compiler=$line; done
[ -z "$compiler" ] || stop "$compiler"
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"#;

pub struct Scratch {
    folder: TempDir,
    /// Held for as long as the folder is in use.
    _lock: File,
    watchdog: Option<Child>,
}

impl Scratch {
    /// Runs `work` with a new folder.
    pub fn with<T>(work: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let parent = std::env::temp_dir();
        let folder = tempfile::Builder::new().prefix(PREFIX).tempdir().at(&parent)?;
        // The lock file gets its final name only once it is locked, so that no other process
        // mistakes the folder for an abandoned one.
        let draft = folder.path().join("draft");
        let lock = File::create(&draft).at(&draft)?;
        if lock.try_lock().is_ok() {
            fs::rename(&draft, folder.path().join(LOCK)).at(&draft)?;
        }
        remove_abandoned(&parent, lock.metadata().at(&draft)?.uid());
        let (watchdog, pipe) = start_watchdog(folder.path()).ok().unzip();
        let scratch = Self { folder, _lock: lock, watchdog };
        // The pipe must outlive the watchdog, which would otherwise start to remove the folder.
        let result = process::reporting_to(pipe.as_ref(), || work(scratch.folder.path()));
        drop(scratch);
        result
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            let _ = watchdog.kill().and_then(|()| watchdog.wait());
        }
    }
}

fn start_watchdog(folder: &Path) -> std::io::Result<(Child, PipeWriter)> {
    let (input, pipe) = std::io::pipe()?;
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG, "ferrokern-watchdog"]).arg(folder);
    shell.env_clear().env("PATH", "/usr/bin:/bin");
    // The watchdog has its own process group, so that it survives a signal to ours.
    shell.process_group(0).stdin(input).stdout(Stdio::null()).stderr(Stdio::null());
    Ok((shell.spawn()?, pipe))
}

/// Removes the folders of `user`'s compilations that died along with their watchdogs, as they do
/// when a container or a batch job is stopped.
fn remove_abandoned(parent: &Path, user: u32) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
            && let Ok(lock) = File::options().write(true).open(entry.path().join(LOCK))
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}
