//! The way from Rust to PTX, which `Jit`, `CudaBuilder` and `build` all take.
//!
//! 1. **Compile.** rustc or Cargo turns a crate into one file of unoptimised LLVM bitcode.
//! 2. **Describe.** The link step checks the kernels, reads their signatures and divides them into
//!    modules, one for each instance as a rule.
//! 3. **Generate.** The link step optimises some of those modules, and writes their PTX. This is
//!    the slow part, so each result is cached under the fingerprint of its own code.

mod description;

use std::fs;
use std::path::Path;

pub use description::Description;

use crate::cache::{Cache, digest};
use crate::error::At;
use crate::linker::{self, Linker, Loader};
use crate::toolchain::Toolchain;
use crate::{Arch, Result, store};

#[derive(Clone, Copy)]
pub struct Pipeline<'a> {
    pub cache: &'a Cache,
    /// The compiler, if it has been found already. Otherwise only a cache miss looks for it.
    pub toolchain: Option<&'a Toolchain>,
}

impl Pipeline<'_> {
    /// Describes the kernels in the file `bitcode`.
    pub fn describe(self, bitcode: &Path) -> Result<Description> {
        Description::parse(&self.linker()?.describe(bitcode)?)
    }

    /// As [`describe`](Self::describe), with the result cached under the bitcode's digest.
    pub fn describe_cached(self, bitcode: &Path) -> Result<Description> {
        let key = digest([linker::entry_name().into_bytes(), fs::read(bitcode).at(bitcode)?]);
        if let Some(known) = store::get(self.cache, &key) {
            return Description::parse(&known);
        }
        let description = self.describe(bitcode)?;
        store::put(self.cache, &[(&key, &description.to_bytes())]);
        Ok(description)
    }

    /// One PTX module for each of `selections`, which lists the modules of `kernels` to merge into
    /// it. Each starts with its signature header, and targets `arch` or what its kernels need.
    pub fn generate(
        self,
        kernels: &Description,
        arch: Arch,
        loader: Loader,
        selections: &[Vec<usize>],
    ) -> Result<Vec<String>> {
        let (version, target) = (linker::entry_name(), format!("{arch} {}", loader.stage()));
        let (mut all, mut misses) = (Vec::new(), Vec::new());
        for (index, selection) in selections.iter().enumerate() {
            let header = kernels.header_of(selection);
            let fingerprints = selection.iter().map(|&module| &kernels.modules[module].fingerprint);
            let key = digest([&version, &target, &header].into_iter().chain(fingerprints));
            let known = store::get(self.cache, &key).and_then(|ptx| String::from_utf8(ptx).ok());
            if known.is_none() {
                misses.push((index, key, header));
            }
            all.push(known.unwrap_or_default());
        }
        if misses.is_empty() {
            return Ok(all);
        }

        let headers: Vec<_> = misses.iter().map(|(_, _, header)| header.as_str()).collect();
        let generated = self.linker()?.generate(&kernels.bitcode, arch, loader, &headers)?;
        for (&(index, ..), ptx) in misses.iter().zip(generated) {
            all[index] = ptx;
        }
        let entries = misses.iter().map(|(index, key, _)| (key.as_str(), all[*index].as_bytes()));
        store::put(self.cache, &entries.collect::<Vec<_>>());
        Ok(all)
    }

    fn linker(self) -> Result<Linker> {
        match self.toolchain {
            Some(toolchain) => Linker::get(toolchain, self.cache),
            None => Linker::get(&Toolchain::find()?, self.cache),
        }
    }
}
