//! Compiles a kernel crate and its dependencies to one file of LLVM bitcode, with Cargo.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::Cache;
use crate::error::At;
use crate::toolchain::{GPU_TARGET, Toolchain};
use crate::{Error, Result, embedded, process, sysroot};

/// rustc does not know that a barrier must not be duplicated, so nothing may be optimised until
/// the link step has told LLVM.
const EVERY_CRATE: [&str; 3] =
    ["-Ctarget-cpu=sm_75", "-Cno-prepopulate-passes", "-Zmir-enable-passes=-JumpThreading"];

/// Link-time optimisation is what puts the dependencies and `core` into the one file.
const PROFILE: [&str; 7] = [
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    "debug=false",
    "incremental=false",
    "build-override.opt-level=0",
];

pub struct Project<'a> {
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
    /// The folder with the crate's `Cargo.toml`. Nothing is written there.
    pub source: &'a Path,
    /// The folder for all that the build makes.
    pub work: &'a Path,
}

impl Project<'_> {
    /// Returns the bitcode's path.
    pub fn compile(&self) -> Result<PathBuf> {
        let bitcode = self.work.join("kernels.bc");
        self.run("compiling the kernels", "rustc", |cargo| {
            // Without `link`, rustc skips link-time optimisation.
            cargo.args(["--crate-type=staticlib", "--", "--emit=llvm-bc,link"]);
            cargo.args(["-Zcrate-attr=no_std", "-Aunused_attributes"]);
        })?;
        let stem = self.output("a")?.with_extension("").file_name().unwrap_or_default().to_owned();
        let prefix = format!("{}-", stem.to_string_lossy().trim_start_matches("lib"));
        let emitted = newest(&self.outputs().join("deps"), &prefix, "bc")?;
        fs::copy(&emitted, &bitcode).at(&emitted)?;
        Ok(bitcode)
    }

    /// Runs clippy over the GPU build of the crate and of its workspace's crates that it uses.
    pub fn lint(&self) -> Result<()> {
        self.run("linting the kernels", "check", |cargo| {
            cargo.env("RUSTC_WORKSPACE_WRAPPER", self.toolchain.program("clippy-driver"));
            cargo.env("CLIPPY_ARGS", "-Dwarnings__CLIPPY_HACKERY__");
        })
    }

    /// The files that the last [`compile`](Self::compile) read.
    pub fn inputs(&self) -> Result<Vec<PathBuf>> {
        let path = self.output("d")?;
        let rule = fs::read_to_string(&path).at(&path)?.replace("\\ ", "\0");
        let files = rule.trim_end().split(' ').skip(1).map(|file| file.replace('\0', " ").into());
        Ok(files.chain([self.source.join("Cargo.toml")]).collect())
    }

    fn outputs(&self) -> PathBuf {
        self.work.join("target").join(GPU_TARGET).join("release")
    }

    fn output(&self, extension: &str) -> Result<PathBuf> {
        newest(&self.outputs(), "lib", extension)
    }

    fn run(&self, step: &str, subcommand: &str, finish: impl Fn(&mut Command)) -> Result<()> {
        let attempt = |network: &[&str]| {
            let mut cargo = self.command(subcommand)?;
            finish(cargo.args(network));
            process::run(step, &mut cargo).map(drop)
        };
        // Whatever is already downloaded must be enough, so the network comes second.
        match attempt(&["--offline"]) {
            Err(Error::Compile { output, .. }) if output.contains("offline") => attempt(&[]),
            outcome => outcome,
        }
    }

    fn command(&self, subcommand: &str) -> Result<Command> {
        let manifest = self.source.join("Cargo.toml");
        fs::metadata(&manifest).at(&manifest)?;
        let mut cargo = self.toolchain.command("cargo");
        cargo.args([
            subcommand,
            "--lib",
            "--release",
            "--quiet",
            "--color=never",
            "--target",
            GPU_TARGET,
        ]);
        cargo
            .arg("--manifest-path")
            .arg(manifest)
            .arg("--target-dir")
            .arg(self.work.join("target"));
        cargo.args(PROFILE.map(|setting| format!("--config=profile.release.{setting}")));

        // Versions come from the crate's own lock file, but only this copy of it may change.
        let lock = self.work.join("Cargo.lock");
        let mut locks = self.source.ancestors().map(|folder| folder.join("Cargo.lock"));
        if let Some(original) = locks.find(|path| path.is_file()) {
            fs::write(&lock, fs::read(&original).at(&original)?).at(&lock)?;
        }
        cargo.arg("-Zlockfile-path").env("CARGO_RESOLVER_LOCKFILE_PATH", lock);

        // A crate that asks the registry for the device library gets this builder's own.
        let library = self.cache.unpacked("device-library", embedded::DEVICE_LIBRARY)?;
        for name in ["abi", "macros", "std"] {
            let path = toml_string(&library.join(name));
            cargo.arg(format!("--config=patch.crates-io.ferrokern-{name}.path={path}"));
        }

        let mut flags = OsString::from(EVERY_CRATE.join("\x1f") + "\x1f--sysroot\x1f");
        flags.push(sysroot::get(self.toolchain, self.cache)?);
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags);
        Ok(cargo)
    }
}

fn toml_string(path: &Path) -> String {
    format!("\"{}\"", path.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""))
}

fn newest(folder: &Path, prefix: &str, extension: &str) -> Result<PathBuf> {
    let matches = fs::read_dir(folder).at(folder)?.flatten().filter(|entry| {
        entry.file_name().to_string_lossy().starts_with(prefix)
            && entry.path().extension().is_some_and(|found| found == extension)
    });
    let newest = matches.max_by_key(|entry| entry.metadata().and_then(|data| data.modified()).ok());
    let missing = || std::io::Error::other(format!("Cargo left no {prefix}*.{extension} here"));
    newest.map(|entry| entry.path()).ok_or_else(missing).at(folder)
}
