//! Compiles a kernel crate and its dependencies, with Cargo.

pub mod config;
mod freshness;
mod packages;
pub mod single_file;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

pub use config::Config;
use packages::Report;
use toml::{Table, Value};

use crate::cache::Cache;
use crate::error::At;
use crate::inputs::{Input, Inputs, Reader};
use crate::layouts::Scope;
use crate::toolchain::Toolchain;
use crate::{DebugInfo, Error, Result, Target, device_library, process};

/// The settings of the release profile that only Cargo has, besides [`Target::settings`]. A user's
/// manifest cannot change either.
const PROFILE: [&str; 3] = ["debug=false", "incremental=false", "build-override.opt-level=0"];

/// The device library and its dependencies. They never get the flags for the race detector or for reading
/// types, so those builds share them with the ordinary ones. The first defines what traced code calls.
const LIBRARIES: [&str; 8] = [
    "ferrokern-std",
    "ferrokern-abi",
    "cfg-if",
    "half",
    "libm",
    "num-complex",
    "num-traits",
    "zerocopy",
];

/// Further flags for rustc.
enum Flags<'a> {
    /// For every package.
    All(&'a [&'a str]),
    /// For the kernel crate and its dependencies, except the [`LIBRARIES`].
    Own(&'a [&'a str]),
}

/// A kernel crate, and all that Cargo needs to build it for one target.
pub struct Project<'a> {
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
    pub target: Target,
    pub debug: DebugInfo,
    /// The folder with the crate's `Cargo.toml`. Nothing is written there.
    pub source: &'a Path,
    /// Reads the crate's inputs, and has its configuration.
    pub reader: &'a Reader<'a>,
    /// Environment variables to set, or to remove, for the build.
    pub variables: &'a [(String, Option<OsString>)],
    /// A folder for this crate alone.
    pub work: &'a Path,
    /// Cargo's target folder, which several crates may take turns in.
    pub target_dir: &'a Path,
}

/// What a build made, and what it read.
pub struct Built {
    /// Bitcode for the GPU, or a shared library for the CPU.
    pub product: PathBuf,
    /// The files, by absolute path, and the variables that it depends on.
    pub inputs: Inputs,
}

impl Project<'_> {
    /// Compiles the crate to bitcode for the GPU, or to a shared library for the CPU.
    pub fn compile(&self) -> Result<Built> {
        let step = match single_file::is_one(self.source) {
            true => "compiling the kernels with their dependencies".into(),
            false => format!("compiling the kernels in {}", self.source.display()),
        };
        let report = self.run(&step, "rustc", Flags::Own(self.target.tracing()), |cargo| {
            cargo.args([self.target.crate_type(), "--"]).args(self.target.root_flags(self.debug));
            if self.target.is_gpu() {
                cargo.arg("--emit=llvm-bc");
            }
        })?;
        // The crate itself is built last.
        let library = report.files.last();
        let library = library
            .ok_or_else(|| Error::Compile { step, output: "Cargo made no library".into() })?;
        let product = if self.target.is_gpu() {
            packages::companion(library, "bc")?
        } else {
            library.clone()
        };

        let mut inputs = Inputs::default();
        let lock = workspace_of(self.source).join("Cargo.lock");
        inputs.read.extend([Input::Settings, Input::File(lock)]);
        for package in report.packages.into_values() {
            if package.is_local {
                // Cargo finds a new build.rs by itself, so its absence is an input too.
                let (own, workspace) = (&package.folder, workspace_of(&package.folder));
                let files =
                    [own.join("Cargo.toml"), own.join("build.rs"), workspace.join("Cargo.toml")];
                inputs.read.extend(files.map(Input::File));
            }
            for part in [package.compiled, package.scripted] {
                inputs.read.extend(part.read);
                inputs.missing.extend(part.missing);
            }
        }
        Ok(Built { product, inputs })
    }

    /// Compiles the crate again for its types, and returns the path of the LLVM IR that has them.
    pub fn emit_types(&self, scope: Scope) -> Result<PathBuf> {
        let step = format!("reading the types in {}", self.source.display());
        let report = self.run(&step, "rustc", Flags::Own(scope.flags_for_all()), |cargo| {
            cargo.args([self.target.crate_type(), "--"]).args(self.target.root_flags(self.debug));
            cargo.args(scope.flags_for_root());
        })?;
        let missing = || Error::Compile { step, output: "Cargo made no library".into() };
        packages::companion(report.files.last().ok_or_else(missing)?, "ll")
    }

    /// Builds the crate as a library, with these further `flags` for rustc. Returns the files of it and
    /// of its dependencies.
    pub fn build_library(&self, step: &str, flags: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(self.run(step, "build", Flags::All(flags), |_| ())?.files)
    }

    /// Runs clippy over the crate, and over the crates of its workspace that it uses.
    pub fn lint(&self) -> Result<()> {
        let configure = |cargo: &mut Command| {
            cargo.env("RUSTC_WORKSPACE_WRAPPER", self.toolchain.program("clippy-driver"));
            // The builder adds `no_std` to crates that have it already.
            let flags = ["-Dwarnings", "-Aclippy::duplicated_attributes"];
            cargo.env("CLIPPY_ARGS", flags.map(|it| format!("{it}__CLIPPY_HACKERY__")).concat());
        };
        self.run("linting the kernels", "check", Flags::All(&[]), configure).map(drop)
    }

    /// Runs `cargo SUBCOMMAND` with further `flags` for rustc. `finish` adds the last arguments.
    fn run(
        &self,
        step: &str,
        subcommand: &str,
        flags: Flags<'_>,
        finish: impl FnOnce(&mut Command),
    ) -> Result<Report> {
        if let Some(error) = &self.reader.config().error {
            return Err(Error::Compile { step: step.into(), output: error.clone() });
        }
        let (for_all, for_own) = match flags {
            Flags::All(flags) => (flags, &[][..]),
            Flags::Own(flags) => (&[][..], flags),
        };
        // Only its owner can read it, since a configuration may have a registry's token.
        let mut config =
            tempfile::NamedTempFile::with_suffix_in(".toml", self.work).at(self.work)?;
        config.write_all(self.configuration(for_own)?.as_bytes()).at(config.path())?;
        let flags = self.rustc_flags(for_all)?;
        let command = |subcommand| self.command(subcommand, config.path(), &flags);

        // Left to itself, Cargo would ask the registry for the newest versions, even if the packages
        // on this machine are enough. So each question is first asked offline.
        let ask = |subcommand, arguments: &[&str]| {
            let attempt = |flags: &[&str]| {
                let mut cargo = command(subcommand)?;
                cargo.args(arguments).args(flags).env("CARGO_TARGET_DIR", self.target_dir);
                process::run(step, &mut cargo)
            };
            attempt(&["--offline"]).or_else(|error| {
                let Error::Compile { .. } = error else { return Err(error) };
                process::show_progress("fetching crates");
                attempt(&[])
            })
        };
        let features = match single_file::is_one(self.source) {
            true => single_file::libm_features(step, &ask("metadata", &["--format-version=1"])?)?,
            false => None,
        };
        // `cargo tree` downloads exactly the packages that the build needs.
        ask("tree", &Vec::from_iter(["--edges=no-dev"].into_iter().chain(features.as_deref())))?;

        let mut cargo = command(subcommand)?;
        cargo.args(["--lib", "--release", "--message-format=json-render-diagnostics"]);
        cargo.arg("--target-dir").arg(self.target_dir);
        finish(cargo.args(&features).arg("--offline"));
        let start = SystemTime::now();
        freshness::forget_stale_packages(self)?;
        let (messages, outcome) =
            process::run_for_output(step, &mut cargo, packages::show_progress)?;
        // Even a failed build is recorded, so that the packages which did compile are kept.
        let report = Report::read(self, &messages)
            .and_then(|report| freshness::record(self, &report, start).map(|()| report));
        outcome.and(report)
    }

    /// The user's configuration, with the builder's on top. `flags` are those of [`Flags::Own`].
    fn configuration(&self, flags: &[&str]) -> Result<String> {
        let mut own = Table::new();
        let mut set =
            |keys: &[&str], value: Value| config::merge(&mut own, config::nested(keys, value));
        // A crate that asks the registry for the device library gets this builder's own.
        let library = device_library::sources(self.cache)?;
        for name in device_library::CRATES {
            let path = library.join(name).to_string_lossy().into_owned();
            set(&["patch", "crates-io", &format!("ferrokern-{name}"), "path"], path.into());
        }
        for (key, value) in self.target.settings() {
            // Cargo refuses a number that is written as a string.
            set(&["profile", "release", key], value.parse().map_or(value.into(), Value::Integer));
        }
        if !flags.is_empty() {
            set(&["unstable", "profile-rustflags"], true.into());
            set(&["profile", "release", "rustflags"], flags.to_vec().into());
            let none = || Value::Array(Vec::new());
            for package in LIBRARIES {
                set(&["profile", "release", "package", package, "rustflags"], none());
            }
            // Build scripts and macros do not link the functions that traced code calls.
            set(&["profile", "release", "build-override", "rustflags"], none());
        }
        // The builder looks for files in Cargo's target folder, so it needs the usual layout.
        set(&["unstable", "build-dir-new-layout"], false.into());
        Ok(self.reader.config().for_cargo(own))
    }

    /// Cargo, with the file `config` as its configuration and `flags` for rustc.
    fn command(&self, subcommand: &str, config: &Path, flags: &[OsString]) -> Result<Command> {
        let manifest = self.source.join("Cargo.toml");
        fs::metadata(&manifest).at(&manifest)?;
        let mut cargo = self.toolchain.command("cargo");
        // Cargo looks for configuration above its working directory, and must find only what it is given.
        cargo.current_dir("/");
        if let Some(home) =
            std::env::var_os("CARGO_HOME").and_then(|it| std::path::absolute(it).ok())
        {
            cargo.env("CARGO_HOME", home);
        }
        process::set_variables(&mut cargo, self.variables);
        let platform = if subcommand == "metadata" { "--filter-platform" } else { "--target" };
        cargo.args([subcommand, "--quiet", "--color=never", platform, self.target.tuple()]);
        cargo.arg("--manifest-path").arg(manifest);
        cargo.args(PROFILE.map(|setting| format!("--config=profile.release.{setting}")));
        cargo.arg("--config").arg(config);
        // An outer build may hold the lock of the user's build folder. Braces in this setting are a
        // template, so it is left alone where it can be.
        if self.reader.config().sets_build_dir() {
            cargo.env("CARGO_BUILD_BUILD_DIR", self.target_dir);
        }

        // Cargo otherwise compares times, and misses a file that was restored from an older copy.
        cargo.arg("-Zchecksum-freshness");

        // Versions come from the crate's own lock file, but only this copy of it may change.
        let lock = self.work.join("Cargo.lock");
        let original = workspace_of(self.source).join("Cargo.lock");
        if original.is_file() {
            fs::write(&lock, fs::read(&original).at(&original)?).at(&lock)?;
        }
        cargo.arg("-Zlockfile-path").env("CARGO_RESOLVER_LOCKFILE_PATH", lock);

        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join(OsStr::new("\x1f")));
        Ok(cargo)
    }

    /// rustc's flags for every crate: the target's own, the user's `--cfg` flags, and `more`.
    fn rustc_flags(&self, more: &[&str]) -> Result<Vec<OsString>> {
        let mut flags = self.target.flags(self.toolchain, self.cache)?;
        let configured = self.reader.config().cfg_flags(self.target);
        flags.extend(configured.chain(more.iter().copied()).map(OsString::from));
        Ok(flags)
    }
}

fn manifest_in(folder: &Path) -> Option<Table> {
    fs::read_to_string(folder.join("Cargo.toml")).ok()?.parse().ok()
}

/// The folder of the workspace of the package in `folder`. It has the lock file, and may have settings
/// for the package.
fn workspace_of(folder: &Path) -> PathBuf {
    let named = manifest_in(folder).and_then(|manifest| {
        folder.join(manifest.get("package")?.get("workspace")?.as_str()?).canonicalize().ok()
    });
    let is_root = |root: &&Path| {
        manifest_in(root).and_then(|mut it| it.remove("workspace")).is_some_and(|workspace| {
            let lists = |key| {
                let paths = workspace.get(key).and_then(Value::as_array).into_iter().flatten();
                paths.filter_map(Value::as_str).any(|path| folder.starts_with(root.join(path)))
            };
            lists("members") || !lists("exclude")
        })
    };
    named.unwrap_or_else(|| folder.ancestors().find(is_root).unwrap_or(folder).into())
}
