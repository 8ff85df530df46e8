//! Builds and runs the link step, whose source is in `linker/`.
//!
//! It is a program of its own, because LLVM answers an error by ending the process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::Cache;
use crate::embedded::{digest_of, unpack};
use crate::error::At;
use crate::toolchain::{Toolchain, VERSION};
use crate::{Arch, Error, Result, embedded, process};

/// What the link step writes.
#[derive(Clone, Copy)]
pub enum Output {
    /// One file with every kernel.
    Whole,
    /// A folder with `SYMBOL.ptx` for each kernel.
    Split,
}

pub struct Linker<'a> {
    cache: &'a Cache,
    program: PathBuf,
    libraries: PathBuf,
}

pub fn entry_name() -> String {
    format!("linker-{VERSION}-{}", digest_of(embedded::LINKER))
}

impl<'a> Linker<'a> {
    pub fn get(toolchain: &Toolchain, cache: &'a Cache) -> Result<Self> {
        let libraries = toolchain.root.join("lib");
        let entry = cache.entry(&entry_name(), |folder| {
            unpack(embedded::LINKER, folder)?;
            let mut llvm = std::ffi::OsString::from("-Clink-arg=");
            llvm.push(find_llvm(&libraries)?);
            let mut rustc = toolchain.command("rustc");
            rustc.args(["--edition=2024", "-Copt-level=1", "-Cstrip=symbols", "-o", "link"]);
            rustc.arg(llvm).arg("builder/linker/main.rs").current_dir(folder);
            process::run("compiling the link step (it needs a C linker, `cc`)", &mut rustc)
                .map(drop)
        })?;
        Ok(Self { cache, program: entry.join("link"), libraries })
    }

    /// Turns `bitcode` into PTX at `destination`. A kernel's `min_arch` overrides a lower `arch`.
    pub fn link(
        &self,
        bitcode: &Path,
        arch: Arch,
        output: Output,
        destination: &Path,
    ) -> Result<()> {
        let mut command = Command::new(&self.program);
        command.arg(bitcode).arg(arch.to_string()).arg(destination);
        if let Output::Split = output {
            command.arg(self.cache.bounded("modules", 0)?);
        }
        process::run("generating PTX", command.env("LD_LIBRARY_PATH", &self.libraries)).map(drop)
    }
}

fn find_llvm(libraries: &Path) -> Result<PathBuf> {
    let mut entries = fs::read_dir(libraries).at(libraries)?.flatten();
    let llvm = entries.find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."));
    // A distribution's Rust keeps LLVM elsewhere, and perhaps without the NVPTX back end.
    llvm.map(|entry| entry.path()).ok_or(Error::NoToolchain)
}
