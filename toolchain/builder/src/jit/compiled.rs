//! Kernels that rustc has compiled, and whose PTX is generated when it is first needed.

use std::collections::BTreeMap;

use once_cell::race::OnceBox;

use crate::cache::Cache;
use crate::linker::Loader;
use crate::pipeline::{Description, Pipeline};
use crate::process::{self, Supervision};
use crate::toolchain::Toolchain;
use crate::{Arch, Result, disk};

/// The kernels of one file or crate, divided into PTX modules. It no longer needs their sources.
#[derive(Debug)]
pub struct Compiled {
    kernels: Description,
    arch: Arch,
    /// The one that was in force at the load, wherever the process has moved since.
    cache: Cache,
    toolchain: Option<Toolchain>,
    interrupted: fn() -> bool,
    /// The PTX of each module, once it has been needed.
    generated: Vec<OnceBox<String>>,
}

impl Compiled {
    /// Generates at once the modules that are likely to be refused, so that the error comes from
    /// loading. It does the same for a module that is the only one, since any call needs that.
    pub(super) fn new(
        kernels: Description,
        arch: Arch,
        toolchain: Option<Toolchain>,
        interrupted: fn() -> bool,
    ) -> Result<Self> {
        let count = kernels.modules.len();
        let generated = vec![OnceBox::new(); count];
        let compiled =
            Self { kernels, arch, cache: Cache::locate()?, toolchain, interrupted, generated };
        let is_urgent = |&module: &usize| count == 1 || compiled.kernels.modules[module].is_suspect;
        compiled.fill((0..count).filter(is_urgent))?;
        Ok(compiled)
    }

    /// The signature header of all kernels, without the lines that only generating can add.
    pub fn header(&self) -> String {
        self.kernels.header()
    }

    /// For each module, the positions of its kernels in the header. If those have several modules, it comes
    /// with the oldest architecture that it is for.
    pub fn modules(&self) -> impl Iterator<Item = (&[usize], Option<Arch>)> {
        self.kernels.modules.iter().map(|module| (&module.kernels[..], module.form))
    }

    /// The PTX of one module, with its own header.
    pub fn module(&self, index: usize) -> Result<&str> {
        self.fill([index])?;
        Ok(self.generated[index].get().expect("`fill` has set it"))
    }

    /// Whether the PTX of a module has been generated yet.
    pub fn has_module(&self, index: usize) -> bool {
        self.generated[index].get().is_some()
    }

    /// Generates every module, so that the cache can serve a machine without Rust.
    pub fn generate_all(&self) -> Result<()> {
        self.fill(0..self.generated.len())
    }

    /// A PTX file with every module as it is, from which a loader takes only those that it needs.
    pub fn all_modules(&self) -> Result<String> {
        Ok(self.file_of(&self.each_module()?))
    }

    /// A PTX file with one module for each target. If all kernels have the same target, it is plain
    /// PTX that any loader takes. Merging needs Rust, unless the cache has the result.
    pub fn merged(&self) -> Result<String> {
        let mut by_target = BTreeMap::<_, Vec<_>>::new();
        for (module, ptx) in self.each_module()?.into_iter().enumerate() {
            let target = ptx.lines().find(|line| line.starts_with(".target"));
            by_target.entry(target).or_default().push(module);
        }
        let merged = self.generate(&by_target.into_values().collect::<Vec<_>>())?;
        Ok(self.file_of(&merged.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    /// A file of several modules starts with the header of all kernels, which gives their order.
    fn file_of(&self, modules: &[&str]) -> String {
        let contents = if modules.len() > 1 { self.header() } else { String::new() };
        contents + &modules.concat()
    }

    fn each_module(&self) -> Result<Vec<&str>> {
        self.generate_all()?;
        (0..self.generated.len()).map(|index| self.module(index)).collect()
    }

    /// Gets the PTX of those `modules` that have none yet, with one run of the link step.
    fn fill(&self, modules: impl IntoIterator<Item = usize>) -> Result<()> {
        let missing = modules.into_iter().filter(|&module| self.generated[module].get().is_none());
        let missing: Vec<_> = missing.map(|module| vec![module]).collect();
        if !missing.is_empty() {
            for (selection, ptx) in missing.iter().zip(self.generate(&missing)?) {
                // Another thread may have been faster, with the same result.
                let _ = self.generated[selection[0]].set(Box::new(ptx));
            }
        }
        Ok(())
    }

    fn generate(&self, selections: &[Vec<usize>]) -> Result<Vec<String>> {
        let pipeline = Pipeline { cache: &self.cache, toolchain: self.toolchain.as_ref() };
        process::supervised(Supervision::new(self.interrupted)?, || {
            pipeline.generate(&self.kernels, self.arch, Loader::Ferrokern, selections)
        })
        .map_err(|error| disk::explain(error, None))
    }
}

/// Equal kernels give the same PTX, whichever modules have been generated so far.
impl PartialEq for Compiled {
    fn eq(&self, other: &Self) -> bool {
        self.arch == other.arch && self.kernels == other.kernels
    }
}
