//! Finds the pinned compiler, which need not be the one that builds the user's project.

use std::cell::Cell;
use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Error, Result, process};

/// Kernels use unstable features of exactly this compiler.
pub const VERSION: &str = "1.95.0";
pub const GPU_TARGET: &str = "nvptx64-nvidia-cuda";

/// The prefixes of the environment variables that compilers do not inherit. An outer Cargo build
/// sets most of them. With them, a child would run clippy, take flags meant for the CPU, or
/// deadlock on the outer build's lock.
const WITHHELD: [&str; 14] = [
    "CARGO_BUILD_",
    "CARGO_CFG_",
    "CARGO_ENCODED_RUSTFLAGS",
    "CARGO_FEATURE_",
    "CARGO_INCREMENTAL",
    "CARGO_PROFILE_",
    "CARGO_TARGET_DIR",
    "CARGO_UNSTABLE_",
    "CLIPPY_ARGS",
    "DEP_",
    "FERROKERN_ONLY_INSTANCES",
    "OUT_DIR",
    "RUSTC",
    "RUSTFLAGS",
];

pub fn is_withheld(variable: &str) -> bool {
    WITHHELD.iter().any(|prefix| variable.starts_with(prefix))
}

/// A command for `program`, under which rustup does not install toolchains automatically.
pub fn without_installing(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env("RUSTUP_AUTO_INSTALL", "0");
    command
}

/// Each program of this name on `PATH`.
pub fn on_path(name: &str) -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|it| it.join(name)).filter(|it| it.is_file()).collect()
}

/// The output of `command`, or `None` if the program is missing or fails.
fn ask(command: &mut Command) -> Result<Option<String>> {
    match process::run("looking for Rust", command) {
        Err(Error::Io { .. } | Error::Compile { .. }) => Ok(None),
        answer => answer.map(Some),
    }
}

#[derive(Clone, Debug)]
pub struct Toolchain {
    /// What `rustc --print sysroot` says.
    pub root: PathBuf,
}

/// The variables that steer a search, and the inode and change time of the compiler that it found.
type Circumstances = ([Option<OsString>; 3], (u64, i64, i64));

thread_local! {
    /// A search starts four processes, which would be a tenth of the time of each small compile.
    static LAST_FOUND: Cell<Option<(Toolchain, Circumstances)>> = const { Cell::new(None) };
}

impl Toolchain {
    /// The pinned compiler. It is looked for again once it has been updated or removed.
    pub fn find() -> Result<Self> {
        let last = LAST_FOUND.take().filter(|(it, then)| it.circumstances().as_ref() == Some(then));
        let toolchain = last.map_or_else(Self::search, |(toolchain, _)| Ok(toolchain))?;
        LAST_FOUND.set(toolchain.circumstances().map(|now| (toolchain.clone(), now)));
        Ok(toolchain)
    }

    fn circumstances(&self) -> Option<Circumstances> {
        let rustc = self.program("rustc").metadata().ok()?;
        let variables = ["PATH", "HOME", "RUSTUP_HOME"].map(std::env::var_os);
        Some((variables, (rustc.ino(), rustc.ctime(), rustc.ctime_nsec())))
    }

    /// Asks rustup for the pinned version, then tries each `rustc` on `PATH`, and then rustup's other
    /// toolchains, since `stable` may be that version.
    ///
    /// It never runs rustup's `rustc` proxy, which installs whichever toolchain the working directory
    /// asks for.
    fn search() -> Result<Self> {
        let through_rustup = |name: &str| {
            Self::identify(|| {
                let mut rustup = without_installing("rustup");
                rustup.args(["run", name, "rustc"]);
                rustup
            })
        };
        if let Some(toolchain) = through_rustup(VERSION)? {
            return Ok(toolchain);
        }
        for rustc in on_path("rustc") {
            let real = rustc.canonicalize().unwrap_or_else(|_| rustc.clone());
            let is_proxy = [&rustc, &real].iter().any(|it| it.with_file_name("rustup").exists());
            if !is_proxy && let Some(toolchain) = Self::identify(|| without_installing(&rustc))? {
                return Ok(toolchain);
            }
        }
        let installed = ask(without_installing("rustup").args(["toolchain", "list"]))?;
        let names = installed.iter().flat_map(|list| list.lines());
        for name in names.filter_map(|line| line.split_whitespace().next()) {
            if let Some(toolchain) = through_rustup(name)? {
                return Ok(toolchain);
            }
        }
        Err(Error::NoToolchain)
    }

    /// The toolchain of the compiler that `rustc` runs, if that has the pinned version.
    fn identify(rustc: impl Fn() -> Command) -> Result<Option<Self>> {
        let version = ask(rustc().arg("--version"))?.unwrap_or_default();
        if !version.starts_with(&format!("rustc {VERSION} ")) {
            return Ok(None);
        }
        let root = ask(rustc().arg("--print=sysroot"))?;
        Ok(root.map(|root| Self { root: root.trim_end_matches('\n').into() }))
    }

    /// One of the toolchain's programs, with unstable features allowed for that process alone.
    pub fn command(&self, program: &str) -> Command {
        let mut command = without_installing(self.program(program));
        for (name, _) in std::env::vars_os() {
            if is_withheld(&name.to_string_lossy()) {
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
