//! The entrance to the pipeline for `fk.load`, closures and `build`. It caches what rustc makes of
//! some sources, so that loading them again needs no compiler.

mod compiled;
mod record;
mod rustc;
mod sources;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use compiled::Compiled;
use record::Record;
pub use sources::Sources;

use crate::cache::{self, Cache, digest};
use crate::cargo::{Built, Project};
use crate::embedded::{Files, digest_of};
use crate::error::At;
use crate::inputs::{Inputs, Reader, relative};
use crate::layouts::Scope;
use crate::pipeline::{Description, Pipeline};
use crate::process::{self, Supervision};
use crate::scratch::Scratch;
use crate::toolchain::{GPU_TARGET, Toolchain, VERSION};
use crate::{DebugInfo, Error, Result, Target, build_script, disk, embedded};

/// Cargo's target folder in the cache is emptied once it is larger than this.
const MOST_BUILD_BYTES: u64 = 2 << 30;

/// The size limit of the [`loadable_folder`] in the cache.
const MOST_LOADING_BYTES: u64 = 256 << 20;

/// A crate that a single file may use besides the device library, given as source.
#[derive(Debug, PartialEq)]
pub struct Library {
    /// The name by which the file knows it.
    pub name: &'static str,
    /// Its files, with the root in `lib.rs`.
    pub files: &'static Files,
}

/// The settings for compiling one file or crate to one target.
#[derive(Clone, Copy, Debug)]
pub struct Jit<'a> {
    /// What to compile for.
    pub target: Target,
    /// What to tell debuggers and profilers.
    pub debug: DebugInfo,
    /// A crate that the file may use besides the device library.
    pub library: Option<&'static Library>,
    /// The symbols of the instances that a shared library must have, if not all. That of a crate has all.
    pub only: Option<&'a [&'a str]>,
    /// Polled many times a second while a compiler runs. Returning true stops the compiler.
    pub interrupted: fn() -> bool,
}

impl Jit<'_> {
    /// The PTX of every kernel, or the shared library. It comes from the cache, which needs no
    /// compiler, or else it is compiled. `sources` gains all else that the code depends on.
    pub fn compile(&self, sources: &mut Sources) -> Result<Vec<u8>> {
        match self.target {
            Target::Gpu(_) => Ok(self.describe(sources)?.all_modules()?.into()),
            Target::Cpu { .. } | Target::Traced => Ok(self.find_or_build(sources)?.0),
        }
    }

    /// As [`compile`](Self::compile) for a GPU, but it leaves PTX to be generated when it is needed.
    pub fn describe(&self, sources: &mut Sources) -> Result<Compiled> {
        let Target::Gpu(arch) = self.target else {
            return Err(Error::Invalid("only kernels for a GPU have PTX".into()));
        };
        let (description, toolchain) = self.find_or_build(sources)?;
        Compiled::new(Description::parse(&description)?, sources, arch, toolchain, self.interrupted)
    }

    /// The bytes of the description or of the shared library, and the compiler if it had to run.
    fn find_or_build(&self, sources: &mut Sources) -> Result<(Vec<u8>, Option<Toolchain>)> {
        let cache = Cache::locate()?;
        let record = Record::new(&cache, self.key(sources));
        let ((code, missing), toolchain) = match record.find(sources) {
            Some(hit) if hit.is_certain => (sources.accept(hit), None),
            hit => process::supervised(Supervision::new(self.interrupted)?, || {
                match (Toolchain::find(), hit) {
                    (Err(Error::NoToolchain), Some(hit)) => Ok((sources.accept(hit), None)),
                    (toolchain, _) => {
                        let toolchain = toolchain?;
                        let built = Scratch::with(|scratch| {
                            self.build(&toolchain, &cache, &record, sources, scratch)
                        });
                        let built = built.map_err(|error| disk::explain(error, None))?;
                        Ok::<_, Error>((built, Some(toolchain)))
                    }
                }
            })?,
        };
        if let Some(folder) = sources.folder().filter(|_| build_script::is_running()) {
            let inputs =
                Inputs { read: sources.inputs().collect(), missing: missing.into_iter().collect() };
            let reader = Reader::new(Some(folder));
            let configuration = if sources.is_crate() { &reader.config().files[..] } else { &[] };
            build_script::watch(folder, &inputs, configuration, &[]);
        }
        Ok((code, toolchain))
    }

    /// Compiles, and keeps the result. Returns the code, and the paths that were named but missing.
    fn build(
        &self,
        toolchain: &Toolchain,
        cache: &Cache,
        record: &Record<'_>,
        sources: &mut Sources,
        scratch: &Path,
    ) -> Result<(Vec<u8>, Vec<PathBuf>)> {
        let start = SystemTime::now();
        let spare = scratch.canonicalize().at(scratch)?.join("sources");
        let folder = sources.on_disk(&spare)?;
        let reader = Reader::new(Some(&folder));
        let (code, inputs) = if sources.is_crate() {
            self.compile_crate(toolchain, cache, sources, &folder, &reader)?
        } else {
            let (product, inputs) =
                rustc::compile(self, toolchain, cache, sources, &folder, scratch)?;
            let types = |_| rustc::emit_types(self, toolchain, cache, sources, &folder, scratch);
            (self.finish(toolchain, cache, &product, types)?, inputs)
        };
        let missing: Vec<_> =
            inputs.missing.iter().map(|path| relative(&folder.join(path), &folder)).collect();
        // If a file was saved during the build, the code may be for either version. Do not cache it.
        if sources.adopt(&inputs.read, &folder, &spare, &reader, start)? {
            record.keep(sources, &missing, &code);
        }
        Ok((code, missing))
    }

    fn key(&self, sources: &Sources) -> String {
        let tools = [
            embedded::DEVICE_LIBRARY,
            embedded::LINKER,
            self.library.map_or(&[], |library| library.files),
        ];
        let flags = [&self.target.root_flags(self.debug), self.target.tracing()].concat().join(" ");
        // Only full debug information says where the sources are.
        let folder = sources.folder().filter(|_| self.debug == DebugInfo::Full);
        let folder = folder.map(Path::to_string_lossy).unwrap_or_default();
        // The bitcode is the same for every GPU architecture.
        let machine = if self.target.is_gpu() { GPU_TARGET } else { std::env::consts::ARCH };
        let versions =
            [env!("CARGO_PKG_VERSION"), VERSION, machine, &flags, &folder, &sources.digest()];
        let only = self.only.filter(|_| !sources.is_crate()).map(|symbols| symbols.join(" "));
        digest(versions.map(str::to_owned).into_iter().chain(tools.map(digest_of)).chain(only))
    }

    fn compile_crate(
        &self,
        toolchain: &Toolchain,
        cache: &Cache,
        sources: &Sources,
        source: &Path,
        reader: &Reader<'_>,
    ) -> Result<(Vec<u8>, Inputs)> {
        // Crates share one folder, so that their common dependencies are compiled once.
        let builds = cache.folder("builds")?;
        let _turn = cache::lock(&builds.with_extension("lock"))?;
        if size_of_tree(&builds) > MOST_BUILD_BYTES {
            fs::remove_dir_all(&builds).at(&builds)?;
        }
        let work = &builds.join(digest([source.as_os_str().as_encoded_bytes()]));
        fs::create_dir_all(work).at(work)?;
        let project = Project {
            toolchain,
            cache,
            target: self.target,
            debug: self.debug,
            source,
            reader,
            variables: &sources.variables(),
            work,
            target_dir: &builds.join("target"),
        };
        let Built { product, inputs } = project.compile()?;
        Ok((self.finish(toolchain, cache, &product, |scope| project.emit_types(scope))?, inputs))
    }

    /// What the cache keeps of rustc's `product`: a shared library as it is, and bitcode as its
    /// description. `emit_types` is as for [`Description::with_layouts`].
    fn finish(
        &self,
        toolchain: &Toolchain,
        cache: &Cache,
        product: &Path,
        emit_types: impl Fn(Scope) -> Result<PathBuf>,
    ) -> Result<Vec<u8>> {
        if !self.target.is_gpu() {
            return fs::read(product).at(product);
        }
        let kernels = Pipeline { cache, toolchain: Some(toolchain) }.describe(product)?;
        // The host has the very same types as a library's kernels, so it needs no layouts.
        Ok(kernels.with_layouts(|_| self.library.is_none(), emit_types)?.to_bytes())
    }
}

/// A folder where a compiled library can be written and then loaded. The system's temporary folder
/// may forbid running code, so it comes second.
pub fn loadable_folder() -> PathBuf {
    Cache::locate()
        .and_then(|cache| cache.bounded("loading", MOST_LOADING_BYTES, 0))
        .ok()
        .filter(|folder| disk::shortage(folder).is_none() && tempfile::tempfile_in(folder).is_ok())
        .unwrap_or_else(std::env::temp_dir)
}

fn size_of_tree(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(data) if data.is_dir() => size_of_tree(&entry.path()),
        data => data.map_or(0, |data| data.len()),
    };
    entries.map(size).sum()
}
