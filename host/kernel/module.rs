//! Loads kernels from Rust source or from PTX.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ferrokern_abi::{Finding, signature};
use ferrokern_builder::{Arch, Sources};

use super::{Function, Kernel, Tuner, Warning};
use crate::base::{Error, Result};
use crate::kernel::launch::compile::compile_program;
use crate::kernel::launch::{GpuCode, Origin, Program};

/// The kernels of one file or crate. It is a handle, and cheap to clone.
#[derive(Clone)]
pub struct Module {
    program: &'static Program,
    tuner: Arc<Tuner>,
}

impl Module {
    fn new(program: &'static Program) -> Self {
        Self { program, tuner: Arc::new(Tuner::new(program)) }
    }

    /// Compiles the Rust file at `path`, or the crate in that folder, or finds it in the cache.
    /// `min_arch`, such as `sm_80`, raises the target. Where there is a GPU, the PTX of each
    /// instance is generated at its first launch.
    pub fn compile(path: &Path, min_arch: Option<&str>) -> Result<Self> {
        Self::from_sources(Sources::read(path)?, min_arch)
    }

    /// As [`compile`](Self::compile), for the text of a file. The other arguments are those of
    /// [`Sources::from_text`].
    pub fn compile_text(
        name: &str,
        text: &str,
        dependencies: Option<&str>,
        min_arch: Option<&str>,
    ) -> Result<Self> {
        Self::from_sources(Sources::from_text(name, text, dependencies)?, min_arch)
    }

    fn from_sources(sources: Sources, min_arch: Option<&str>) -> Result<Self> {
        let arch = min_arch.map_or(Ok(Arch::default()), str::parse)?;
        compile_program(sources, arch, None).map(Self::new)
    }

    /// Takes PTX that ferrokern built. With its source [`files`](Self::files), it runs on `cpu` and
    /// `sim` too.
    pub fn from_ptx(ptx: &str, files: Option<Vec<(PathBuf, Vec<u8>)>>) -> Result<Self> {
        let sources = files.map(Sources::from_files).transpose()?;
        let origin =
            sources.map_or(Origin::Ptx, |sources| Origin::Sources { sources, library: None });
        Program::new(GpuCode::Ptx(ptx.to_owned().into()), origin).map(Self::new)
    }

    /// Takes PTX from elsewhere. Each kernel to be used comes with its parameters, as in
    /// `("add", "a: &[f32], out: *mut f32")`.
    pub fn from_foreign_ptx<'a>(
        ptx: &str,
        signatures: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        if signature::parse(ptx) != Ok(None) {
            return Err(Error::Invalid(
                "this PTX has its own signatures, so `signatures` must not be given".into(),
            ));
        }
        // At the end, the header leaves the line numbers in the driver's log as they are.
        let header = ferrokern_builder::foreign_header(signatures)?;
        Self::from_ptx(&format!("{ptx}\n{header}"), None)
    }

    /// The PTX of all kernels with their signatures, in one module for each target. If they have the
    /// same target, any loader takes it. PTX that was loaded is returned as it is.
    pub fn ptx(&self) -> Result<Cow<'static, str>> {
        Ok(self.tuner.annotate(match &self.program.gpu_code {
            GpuCode::Ptx(file) => Cow::Borrowed(&**file),
            GpuCode::Compiled(compiled) => compiled.merged()?.into(),
        }))
    }

    /// As [`ptx`](Self::ptx), but with a module for each instance. Only
    /// [`from_ptx`](Self::from_ptx) takes it, and a GPU then loads just the instances that it runs.
    pub fn split_ptx(&self) -> Result<Cow<'static, str>> {
        Ok(self.tuner.annotate(match &self.program.gpu_code {
            GpuCode::Ptx(file) => Cow::Borrowed(&**file),
            GpuCode::Compiled(compiled) => compiled.all_modules()?.into(),
        }))
    }

    /// The path and contents of each source file, the entry first.
    pub fn files(&self) -> Option<&'static [(PathBuf, Vec<u8>)]> {
        match &self.program.origin {
            Origin::Sources { sources, library: None } => Some(sources.files()),
            _ => None,
        }
    }

    /// Every kernel. A generic function gives several with one name, in the order that it lists them.
    pub fn kernels(&self) -> impl Iterator<Item = Kernel> {
        self.program.kernels()
    }

    /// The warnings about the PTX that exists so far. [`Kernel::take_warnings`] gives
    /// the rest, and does not repeat these.
    pub fn warnings(&self) -> Vec<Warning> {
        let findings = self.kernels().flat_map(Kernel::tell_findings);
        Finding::warnings(findings)
            .iter()
            .map(|it| Warning::of(it, &self.program.signatures))
            .collect()
    }

    /// Every `#[kernel]` function, each with its instances.
    pub fn functions(&self) -> Vec<Function> {
        let all: Vec<_> = self.kernels().collect();
        let each = all.chunk_by(|a, b| a.signature().name == b.signature().name);
        each.map(|instances| Function::new(instances, self.tuner.clone())).collect()
    }

    /// What chooses the candidates of its tuned kernels.
    pub fn tuner(&self) -> &Tuner {
        &self.tuner
    }

    /// The same kernels, with the tuning results that were exported to `path`. Its PTX carries them too.
    /// If they are for other sources, it has none of them, and comes with a warning.
    pub fn with_tuning(&self, path: &Path) -> std::io::Result<(Self, Option<String>)> {
        let (tuner, warning) = self.tuner.importing(path)?;
        Ok((Self { program: self.program, tuner: Arc::new(tuner) }, warning))
    }
}
