//! Finds the pinned compiler, whichever one builds the user's project.

use std::path::PathBuf;
use std::process::Command;

use crate::{Error, Result, process};

/// Kernels use unstable features of exactly this compiler.
pub const VERSION: &str = "1.95.0";
pub const GPU_TARGET: &str = "nvptx64-nvidia-cuda";

/// What an outer build leaves in the environment. A child that inherited it would run clippy,
/// take flags meant for the CPU, or wait for ever on the outer build's lock.
const OUTER_BUILD: [&str; 12] = [
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_TARGET_DIR",
    "CLIPPY_ARGS",
    "DEP_",
    "OUT_DIR",
    "RUSTC",
    "RUSTFLAGS",
];

pub struct Toolchain {
    /// What `rustc --print sysroot` says.
    pub root: PathBuf,
}

impl Toolchain {
    /// Asks rustup for the pinned version, then tries the `rustc` on `PATH`.
    pub fn find() -> Result<Self> {
        let candidates: [&[&str]; 2] = [&["rustup", "run", VERSION, "rustc"], &["rustc"]];
        for words in candidates {
            let ask = |question| match process::run(
                "asking rustc about itself",
                Command::new(words[0]).args(&words[1..]).arg(question),
            ) {
                Err(Error::Io { .. } | Error::Compile { .. }) => Ok(None),
                answer => answer.map(Some),
            };
            if ask("--version")?
                .is_some_and(|answer| answer.starts_with(&format!("rustc {VERSION} ")))
                && let Some(root) = ask("--print=sysroot")?
            {
                return Ok(Self { root: root.trim_end_matches('\n').into() });
            }
        }
        Err(Error::NoToolchain)
    }

    /// One of the toolchain's programs, with unstable features allowed for that process alone.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.program(program));
        for (name, _) in std::env::vars_os() {
            if OUTER_BUILD
                .iter()
                .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
            {
                command.env_remove(name);
            }
        }
        command.env("RUSTC", self.program("rustc")).env("RUSTC_BOOTSTRAP", "1");
        // A crash must not leave a report in the user's folder.
        command.env("RUSTC_ICE", "0");
        // Empty values also override wrappers that Cargo's configuration files name.
        command.env("RUSTC_WRAPPER", "").env("RUSTC_WORKSPACE_WRAPPER", "");
        command
    }

    pub fn program(&self, name: &str) -> PathBuf {
        self.root.join("bin").join(name)
    }
}
