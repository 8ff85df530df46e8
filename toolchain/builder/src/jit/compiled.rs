//! Kernels that rustc has compiled, and whose PTX is generated when it is first needed.

use std::collections::BTreeMap;

use ferrokern_abi::signature::Signature;
use ferrokern_abi::tuning::Identity;
use once_cell::race::OnceBox;

use super::Sources;
use crate::cache::{Cache, digest};
use crate::linker::{self, Loader};
use crate::pipeline::{Description, Pipeline};
use crate::process::{self, Supervision};
use crate::toolchain::Toolchain;
use crate::{Arch, Result, disk, tuning};

/// The kernels of one file or crate, divided into PTX modules. It no longer needs their sources.
#[derive(Debug)]
pub struct Compiled {
    kernels: Description,
    arch: Arch,
    /// What tuning results go by, if any of its kernels is tuned.
    identity: Option<Identity>,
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
        sources: &Sources,
        arch: Arch,
        toolchain: Option<Toolchain>,
        interrupted: fn() -> bool,
    ) -> Result<Self> {
        let count = kernels.modules.len();
        let generated = vec![OnceBox::new(); count];
        let candidates = tuning::candidates_in(&kernels.header())?;
        tuning::check_parameters(&candidates)?;
        let identity = (!candidates.is_empty()).then(|| {
            let code = kernels.modules.iter().map(|module| module.fingerprint.clone());
            let rest = [linker::entry_name(), arch.to_string(), kernels.header()];
            Identity { source: sources.portable_digest(), build: digest(code.chain(rest)) }
        });
        let cache = Cache::locate()?;
        let compiled = Self { kernels, arch, identity, cache, toolchain, interrupted, generated };
        let is_urgent = |&module: &usize| count == 1 || compiled.kernels.modules[module].is_suspect;
        compiled.fill((0..count).filter(is_urgent))?;
        Ok(compiled)
    }

    /// The signature header of all kernels, without the lines that only generating can add.
    pub fn header(&self) -> String {
        self.kernels.header()
    }

    /// What tuning results go by, if any of its kernels is tuned.
    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_ref()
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

    /// Generates the modules that calls on `cpu` and `sim` use by default, and so finds their errors. That
    /// leaves out the later candidates of a tuned kernel, and the older forms of one that multiplies tiles.
    pub fn generate_defaults(&self) -> Result<()> {
        let is_default = tuning::defaults_in(&self.header())?;
        let mut modules = self.kernels.modules_for(Arch::SM_90A);
        modules.retain(|&at| self.kernels.modules[at].kernels.iter().any(|&it| is_default[it]));
        // Only the other candidates can tell whether such a kernel can be built at all.
        match self.candidates_of(modules)?.iter().any(|it| it.refusal.is_some()) {
            true => self.generate_all(),
            false => Ok(()),
        }
    }

    /// Generates every module, so that the cache can serve a machine without Rust.
    pub fn generate_all(&self) -> Result<()> {
        tuning::check_refusals(&self.candidates_of((0..self.generated.len()).collect())?)
    }

    /// Generates `modules`, and returns the signatures of the candidates in them.
    fn candidates_of(&self, modules: Vec<usize>) -> Result<Vec<Signature>> {
        self.fill(modules.iter().copied())?;
        let mut candidates = Vec::new();
        for index in modules.into_iter().filter(|_| self.identity.is_some()) {
            candidates.extend(tuning::candidates_in(self.module(index)?)?);
        }
        Ok(candidates)
    }

    /// A PTX file with every module as it is, from which a loader takes only those that it needs.
    pub fn all_modules(&self) -> Result<String> {
        Ok(self.file_of(&self.each_module()?))
    }

    /// A PTX file with one module for each target. If all kernels have the same target, it is plain
    /// PTX that any loader takes. Merging needs Rust, unless the cache has the result.
    pub fn merged(&self) -> Result<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (module, ptx) in self.each_module()?.into_iter().enumerate() {
            let target = ptx.lines().find(|line| line.starts_with(".target"));
            // The module of a candidate that was refused is only comments, and stays alone.
            let alone = target.is_none().then_some(module);
            // Kernels cannot be timed in a module that has a mutable static.
            let has_state = self.identity.is_some() && !ptx.contains("\n// stateless\n");
            // Beside a kernel that multiplies tiles, another would be optimised by that one's rules.
            let is_pipelined = ptx.contains("\n// pipelined ");
            groups.entry((alone, target, has_state, is_pipelined)).or_default().push(module);
        }
        let merged = self.generate(&groups.into_values().collect::<Vec<_>>())?;
        Ok(self.file_of(&merged.iter().map(String::as_str).collect::<Vec<_>>()))
    }

    /// A file of several modules starts with the header of all kernels, which gives their order.
    fn file_of(&self, modules: &[&str]) -> String {
        let contents = if modules.len() > 1 { self.header() } else { String::new() };
        contents + &modules.concat() + &self.identity().map_or(String::new(), Identity::to_comment)
    }

    fn each_module(&self) -> Result<Vec<&str>> {
        self.generate_all()?;
        (0..self.generated.len()).map(|index| self.module(index)).collect()
    }

    /// Gets the PTX of those `modules` that have none yet, with one run of the link step.
    pub fn fill(&self, modules: impl IntoIterator<Item = usize>) -> Result<()> {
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
