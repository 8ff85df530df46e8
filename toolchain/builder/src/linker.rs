//! Builds and runs the link step, whose source is in `linker/`.
//!
//! It is a program of its own, because LLVM answers an error by ending the process.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::Cache;
use crate::embedded::{digest_of, unpack};
use crate::error::At;
use crate::scratch::Scratch;
use crate::toolchain::{Toolchain, VERSION};
use crate::{Arch, Error, Result, embedded, process};

/// The program spends nearly all its time in LLVM, and every first build waits for it to compile. So
/// it gets only the few passes that remove the cost of Rust's iterators and wrappers.
const FLAGS: [&str; 5] = [
    "-Copt-level=1",
    "-Clto=off",
    "-Cpanic=abort",
    "-Cno-prepopulate-passes",
    "-Cpasses=cgscc(inline,function(sroa,early-cse,simplifycfg)),globaldce",
];

pub struct Linker {
    program: PathBuf,
    libraries: PathBuf,
}

/// Who may load a PTX module. That decides where the values of a `print!` are formatted.
#[derive(Clone, Copy)]
pub enum Loader {
    /// The host formats them, which keeps `core::fmt` and its stack out of the module.
    Ferrokern,
    /// The module formats them, since a loader such as plain cust offers only the driver's `printf`.
    Any,
}

impl Loader {
    /// The link step's command for such PTX.
    pub fn stage(self) -> &'static str {
        match self {
            Self::Ferrokern => "generate",
            Self::Any => "generate-standalone",
        }
    }
}

pub fn entry_name() -> String {
    format!("linker-{VERSION}-{}", digest_of(embedded::LINKER))
}

impl Linker {
    pub fn get(toolchain: &Toolchain, cache: &Cache) -> Result<Self> {
        let libraries = toolchain.root.join("lib");
        let entry = cache.entry(&entry_name(), |folder| {
            unpack(embedded::LINKER, folder)?;
            let mut llvm = std::ffi::OsString::from("-Clink-arg=");
            llvm.push(find_llvm(&libraries)?);
            let mut rustc = toolchain.command("rustc");
            rustc.args(FLAGS).args(["--edition=2024", "-Cstrip=symbols", "-o", "link"]);
            rustc.arg(llvm).arg("builder/linker/main.rs").current_dir(folder);
            process::run("compiling the link step (it needs a C linker, `cc`)", &mut rustc)
                .map(drop)
        })?;
        Ok(Self { program: entry.join("link"), libraries })
    }

    /// Checks the kernels in the file `bitcode`, and returns their
    /// [`Description`](crate::pipeline::Description) as bytes.
    pub fn describe(&self, bitcode: &Path) -> Result<Vec<u8>> {
        let file = bitcode.with_extension("description");
        process::run("checking the kernels", self.command("describe").arg(bitcode).arg(&file))?;
        let description = fs::read(&file).at(&file)?;
        fs::remove_file(&file).at(&file).map(|()| description)
    }

    /// Generates a PTX module for the kernels of each of the signature `headers`, from the
    /// `prepared` bitcode of a description. A kernel's `min_arch` overrides a lower `arch`.
    pub fn generate(
        &self,
        prepared: &[u8],
        arch: Arch,
        loader: Loader,
        headers: &[&str],
    ) -> Result<Vec<String>> {
        Scratch::with(|scratch| {
            let write = |name: String, bytes: &[u8]| {
                let file = scratch.join(name);
                fs::write(&file, bytes).at(&file).map(|()| file)
            };
            let bitcode = write("prepared.bc".into(), prepared)?;
            let files = headers.iter().enumerate();
            let files =
                files.map(|(index, header)| write(format!("{index}.ptx"), header.as_bytes()));
            let files = files.collect::<Result<Vec<_>>>()?;
            let mut command = self.command(loader.stage());
            process::run(
                "generating PTX",
                command.arg(bitcode).arg(arch.to_string()).args(&files),
            )?;
            files.iter().map(|file| fs::read_to_string(file).at(file)).collect()
        })
    }

    fn command(&self, stage: &str) -> Command {
        let mut command = Command::new(&self.program);
        command.arg(stage).env("LD_LIBRARY_PATH", &self.libraries);
        command
    }
}

fn find_llvm(libraries: &Path) -> Result<PathBuf> {
    let mut entries = fs::read_dir(libraries).at(libraries)?.flatten();
    let llvm = entries.find(|entry| entry.file_name().to_string_lossy().starts_with("libLLVM.so."));
    // A distribution's Rust keeps LLVM elsewhere, and perhaps without the NVPTX back end.
    llvm.map(|entry| entry.path()).ok_or(Error::NoToolchain)
}
