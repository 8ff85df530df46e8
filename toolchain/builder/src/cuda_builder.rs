//! The entrance to the pipeline for build scripts that want PTX files.

use std::fs;
use std::path::{Path, PathBuf};

use ferrokern_abi::signature::Signature;

use crate::cache::{self, Cache};
use crate::cargo::{Built, Project};
use crate::error::At;
use crate::inputs::Reader;
use crate::linker::Loader;
use crate::pipeline::{Description, Pipeline};
use crate::toolchain::Toolchain;
use crate::{Arch, DebugInfo, Result, Target, build_script, disk, libcuda};

/// Compiles a kernel crate to PTX. It stands in for rust-cuda's type of the same name.
///
/// The crate is compiled as `no_std`, whether it says so or not. In a build script, Cargo is told
/// to run it again when a source of the kernels changes, and is given a `libcuda` for cust to link
/// with, which opens the real driver when it is first called.
#[derive(Clone, Debug)]
pub struct CudaBuilder {
    source: PathBuf,
    arch: Arch,
    debug: DebugInfo,
    copy_to: Option<PathBuf>,
    target_dir: Option<PathBuf>,
}

/// One kernel's PTX file, from [`CudaBuilder::build_modules`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Module {
    /// The kernel's name in the PTX.
    pub symbol: String,
    /// The file.
    pub path: PathBuf,
}

impl CudaBuilder {
    /// A builder for the crate whose `Cargo.toml` is in `crate_folder`.
    pub fn new(crate_folder: impl AsRef<Path>) -> Self {
        let source = crate_folder.as_ref().to_owned();
        Self {
            source,
            arch: Arch::default(),
            debug: DebugInfo::None,
            copy_to: None,
            target_dir: None,
        }
    }

    /// Raises the target above `sm_75`. A kernel's own `min_arch` raises it further.
    #[must_use]
    pub fn arch(self, arch: Arch) -> Self {
        Self { arch, ..self }
    }

    /// Sets what the PTX tells debuggers and profilers. The default is nothing.
    #[must_use]
    pub fn debug(self, debug: DebugInfo) -> Self {
        Self { debug, ..self }
    }

    /// Makes [`build`](Self::build) also put the PTX at `file`.
    #[must_use]
    pub fn copy_to(self, file: impl AsRef<Path>) -> Self {
        Self { copy_to: Some(file.as_ref().to_owned()), ..self }
    }

    /// Sets where intermediate files go. For a build script the default is in Cargo's own target folder,
    /// and otherwise it is `target` in the crate's folder.
    #[must_use]
    pub fn target_dir(self, folder: impl AsRef<Path>) -> Self {
        Self { target_dir: Some(folder.as_ref().to_owned()), ..self }
    }

    /// Builds one PTX file with every kernel, and returns its path.
    ///
    /// The file is one module, so its target is the newest architecture that any kernel needs.
    /// A kernel that multiplies tiles has only the code for that, so set [`arch`](Self::arch) for it.
    pub fn build(self) -> Result<PathBuf> {
        let ptx = self.with_project(|project| {
            let (pipeline, kernels) = self.compile(project, |_| true)?;
            let all = kernels.modules_for(self.arch);
            let ptx = pipeline.generate(&kernels, self.arch, Loader::Any, &[all])?;
            let file = project.work.join("kernels.ptx");
            build_script::warn(&ptx);
            fs::write(&file, ptx.concat()).at(&file).map(|()| file)
        })?;
        let Some(copy) = self.copy_to else { return Ok(ptx) };
        if let Some(folder) = copy.parent() {
            fs::create_dir_all(folder).at(folder)?;
        }
        fs::copy(&ptx, &copy).at(&copy)?;
        Ok(copy)
    }

    /// Builds a PTX file for each kernel, sorted by name.
    ///
    /// The driver compiles a whole file when it loads one, so with many kernels this keeps the
    /// first call fast. It also lets each kernel have its own architecture. Kernels that share a
    /// mutable static share a file.
    pub fn build_modules(self) -> Result<Vec<Module>> {
        self.with_project(|project| {
            // The built-in kernels are built this way. They are many, and the host launches the
            // `unsafe` ones with the very same types, so their layouts would only slow each build.
            let (pipeline, kernels) = self.compile(project, |kernel| kernel.is_safe)?;
            let chosen = kernels.modules_for(self.arch);
            let each: Vec<_> = chosen.iter().map(|&module| vec![module]).collect();
            let generated = pipeline.generate(&kernels, self.arch, Loader::Any, &each)?;
            build_script::warn(&generated);

            // Kernels of an earlier build may be gone now.
            let folder = project.work.join("ptx");
            let _ = fs::remove_dir_all(&folder);
            fs::create_dir(&folder).at(&folder)?;
            let mut modules = Vec::new();
            for (module, ptx) in
                chosen.iter().map(|&module| &kernels.modules[module]).zip(generated)
            {
                let path = folder.join(format!("{}.ptx", kernels.symbol(module.kernels[0])));
                fs::write(&path, ptx).at(&path)?;
                let symbols = module.kernels.iter().map(|&kernel| kernels.symbol(kernel).into());
                modules.extend(symbols.map(|symbol| Module { symbol, path: path.clone() }));
            }
            modules.sort_by(|a, b| a.symbol.cmp(&b.symbol));
            Ok(modules)
        })
    }

    /// Runs clippy over the crate as the GPU sees it, and fails on any warning.
    pub fn lint(self) -> Result<()> {
        self.with_project(|project| project.lint())
    }

    /// Compiles the crate and describes its kernels, with layouts for those that `needs_layouts`.
    fn compile<'a>(
        &self,
        project: &Project<'a>,
        needs_layouts: impl Fn(&Signature) -> bool,
    ) -> Result<(Pipeline<'a>, Description)> {
        let Built { product: bitcode, inputs } = project.compile()?;
        if build_script::is_running() {
            let outputs: Vec<_> =
                self.copy_to.iter().map(|it| &**it).chain([project.work]).collect();
            build_script::watch(project.source, &inputs, &project.reader.config().files, &outputs);
            libcuda::provide(project.toolchain, &project.work.join("libcuda"))?;
        }
        let pipeline = Pipeline { cache: project.cache, toolchain: Some(project.toolchain) };
        // Cargo runs a build script again for each profile, and for clippy, on the same bitcode.
        let kernels = pipeline.describe_cached(&bitcode)?;
        Ok((pipeline, kernels.with_layouts(needs_layouts, |scope| project.emit_types(scope))?))
    }

    fn with_project<T>(&self, action: impl FnOnce(&Project<'_>) -> Result<T>) -> Result<T> {
        let source = fs::canonicalize(&self.source).at(&self.source)?;
        let out_dir = std::env::var_os("OUT_DIR").filter(|_| build_script::is_running());
        let out_dir = out_dir.map(PathBuf::from).filter(|_| self.target_dir.is_none());
        // Cargo gives a script another `OUT_DIR` for clippy, and for each set of features. Compiling the
        // kernels beside all of those, and not in one, saves doing it again each time.
        let scripts = out_dir.as_deref().and_then(|it| it.ancestors().nth(2));
        let shared = scripts.filter(|it| it.ends_with("build")).map(|it| it.join("ferrokern"));
        let parent = self.target_dir.clone().or(out_dir);
        let parent = parent.unwrap_or_else(|| source.join("target"));
        let name = format!("ferrokern-{}", cache::digest([source.as_os_str().as_encoded_bytes()]));
        let in_work = || {
            let work = parent.join(name);
            let work = fs::create_dir_all(&work).and_then(|()| work.canonicalize()).at(&work)?;
            let shared = shared.as_deref().unwrap_or(&work);
            let shared =
                fs::create_dir_all(shared).and_then(|()| shared.canonicalize()).at(shared)?;
            let _lock = cache::lock(&shared.join("lock"))?;
            action(&Project {
                toolchain: &Toolchain::find()?,
                cache: &Cache::locate()?,
                target: Target::Gpu(self.arch),
                debug: self.debug,
                source: &source,
                reader: &Reader::new(Some(&source)),
                variables: &[],
                work: &work,
                target_dir: &shared.join("target"),
            })
        };
        in_work().map_err(|error| disk::explain(error, Some(&parent)))
    }
}
