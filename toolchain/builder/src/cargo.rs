//! Compiles a kernel crate and its dependencies, with Cargo.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::cache::{self, Cache};
use crate::dep_info::Inputs;
use crate::error::At;
use crate::toolchain::Toolchain;
use crate::{DebugInfo, Error, Result, Target, dep_info, device_library, process};

const PROFILE: [&str; 5] = [
    "opt-level=3",
    "codegen-units=1",
    "debug=false",
    "incremental=false",
    "build-override.opt-level=0",
];

pub struct Project<'a> {
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
    pub target: Target,
    pub debug: DebugInfo,
    /// The folder with the crate's `Cargo.toml`. Nothing is written there.
    pub source: &'a Path,
    /// A folder for this crate alone.
    pub work: &'a Path,
    /// Cargo's target folder, which several crates may take turns in.
    pub target_dir: &'a Path,
}

/// What a build made, and what it read.
pub struct Built {
    /// Bitcode for the GPU, or a shared library for the CPU.
    pub product: PathBuf,
    pub inputs: Inputs,
}

impl Project<'_> {
    pub fn compile(&self) -> Result<Built> {
        let step = format!("compiling the kernels in {}", self.source.display());
        let files = self.run(&step, "rustc", |cargo| {
            cargo.args([self.target.crate_type(), "--"]).args(self.target.root_flags(self.debug));
            if self.target.is_gpu() {
                cargo.arg("--emit=llvm-bc");
            }
            // Full information names the folder, so Cargo must not take a copy elsewhere for this.
            if self.debug == DebugInfo::Full {
                let folder = cache::digest([self.source.as_os_str().as_encoded_bytes()]);
                cargo.arg(format!("--cfg=ferrokern_folder_{folder}"));
            }
        })?;
        // The crate itself is built last, and its dep-info lies beside it.
        let library = files
            .last()
            .ok_or_else(|| Error::Compile { step, output: "Cargo made no library".into() })?;
        let mut inputs = dep_info::read(&library.with_extension("d"))?.files;
        let manifests = inputs.iter().filter_map(|input| nearest(input, "Cargo.toml"));
        let settings: Vec<_> = manifests
            .chain(["Cargo.toml", "Cargo.lock"].map(|name| self.workspace().join(name)))
            .filter(|path| path.is_file())
            .collect();
        inputs.extend(settings);
        inputs.retain(|input| !self.cache.holds_tool(input) && !input.starts_with(self.target_dir));
        inputs.sort();
        inputs.dedup();
        let inputs =
            Inputs { files: inputs, variables: variables_read(&library.with_file_name("deps")) };
        let product = if self.target.is_gpu() { bitcode_of(library)? } else { library.clone() };
        Ok(Built { product, inputs })
    }

    /// Builds the crate as a library, and returns the files of it and of its dependencies.
    pub fn build_library(&self, step: &str) -> Result<Vec<PathBuf>> {
        self.run(step, "build", |_| ())
    }

    /// Runs clippy over the crate, and over the crates of its workspace that it uses.
    pub fn lint(&self) -> Result<()> {
        let configure = |cargo: &mut Command| {
            cargo.env("RUSTC_WORKSPACE_WRAPPER", self.toolchain.program("clippy-driver"));
            cargo.env("CLIPPY_ARGS", "-Dwarnings__CLIPPY_HACKERY__");
        };
        self.run("linting the kernels", "check", configure).map(drop)
    }

    /// The folder of the crate's workspace, which has its lock file and may have settings for it.
    fn workspace(&self) -> &Path {
        let is_root = |folder: &&Path| {
            fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|manifest| {
                manifest.lines().any(|line| line.trim_start().starts_with("[workspace"))
            })
        };
        self.source.ancestors().find(is_root).unwrap_or(self.source)
    }

    /// Returns the files that Cargo made, in the order of their making.
    fn run(
        &self,
        step: &str,
        subcommand: &str,
        finish: impl Fn(&mut Command),
    ) -> Result<Vec<PathBuf>> {
        let attempt = |network: &[&str]| {
            let mut cargo = self.command(subcommand)?;
            finish(cargo.args(network));
            process::run(step, &mut cargo)
        };
        // Whatever is already downloaded must be enough, so the network comes second.
        let messages = match attempt(&["--offline"]) {
            Err(Error::Compile { output, .. }) if output.contains("offline") => attempt(&[]),
            outcome => outcome,
        }?;
        let messages = messages
            .lines()
            .filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let first_files =
            messages.filter_map(|message| message["filenames"][0].as_str().map(PathBuf::from));
        Ok(first_files.collect())
    }

    fn command(&self, subcommand: &str) -> Result<Command> {
        let manifest = self.source.join("Cargo.toml");
        fs::metadata(&manifest).at(&manifest)?;
        let mut cargo = self.toolchain.command("cargo");
        cargo.args([subcommand, "--lib", "--release", "--quiet", "--color=never"]);
        cargo.args(["--message-format=json-render-diagnostics", "--target", self.target.tuple()]);
        cargo.arg("--manifest-path").arg(manifest).arg("--target-dir").arg(self.target_dir);
        cargo.args(PROFILE.map(|setting| format!("--config=profile.release.{setting}")));
        cargo.args(
            self.target
                .settings()
                .map(|(key, value)| format!("--config=profile.release.{key}='{value}'")),
        );

        // By their times alone, a restored file or another crate of the same name would pass as built.
        cargo.arg("-Zchecksum-freshness");

        // Versions come from the crate's own lock file, but only this copy of it may change.
        let lock = self.work.join("Cargo.lock");
        let original = self.workspace().join("Cargo.lock");
        if original.is_file() {
            fs::write(&lock, fs::read(&original).at(&original)?).at(&lock)?;
        }
        cargo.arg("-Zlockfile-path").env("CARGO_RESOLVER_LOCKFILE_PATH", lock);

        // A crate that asks the registry for the device library gets this builder's own.
        let library = device_library::sources(self.cache)?;
        for name in device_library::CRATES {
            let path = serde_json::Value::from(library.join(name).to_string_lossy());
            cargo.arg(format!("--config=patch.crates-io.ferrokern-{name}.path={path}"));
        }
        let flags: Vec<OsString> = self.target.flags(self.toolchain, self.cache)?;
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join(OsStr::new("\x1f")));
        Ok(cargo)
    }
}

/// The bitcode that rustc wrote along with `library`.
///
/// Cargo keeps each variant of a crate in `deps`, under a hash that it does not report, and does
/// not run rustc for one that is fresh. `library` is a link to the chosen one, or a copy of it.
fn bitcode_of(library: &Path) -> Result<PathBuf> {
    let (variants, contents) = (library.with_file_name("deps"), fs::read(library).at(library)?);
    let is_chosen = |file: &PathBuf| {
        file.extension() == library.extension()
            && file.metadata().is_ok_and(|about| about.len() == contents.len() as u64)
            && fs::read(file).is_ok_and(|bytes| bytes == contents)
    };
    let chosen = files_in(&variants).find(is_chosen);
    let name = chosen.as_ref().and_then(|file| file.file_stem()?.to_str()?.strip_prefix("lib"));
    let name = name.ok_or_else(|| io::Error::other("Cargo left no bitcode here")).at(&variants)?;
    Ok(variants.join(format!("{name}.bc")))
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The file `name` in `start`, or in the closest folder above it that has one.
fn nearest(start: &Path, name: &str) -> Option<PathBuf> {
    start.ancestors().map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// The variables that `env!` read in any crate that was built in `folder`, but for Cargo's own.
/// Only rustc's dep-info has them. One too many costs a rebuild at worst.
fn variables_read(folder: &Path) -> Vec<String> {
    let lists = files_in(folder)
        .filter(|file| file.extension().is_some_and(|d| d == "d"))
        .flat_map(|file| dep_info::read(&file));
    let mut names: Vec<_> = lists
        .flat_map(|list| list.variables)
        .filter(|name| !name.starts_with("CARGO") && name != "OUT_DIR")
        .collect();
    names.sort();
    names.dedup();
    names
}
