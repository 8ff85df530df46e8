//! Compiles a single file with plain rustc.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Jit, Library, Sources};
use crate::cache::{Cache, digest};
use crate::embedded::{digest_of, unpack};
use crate::inputs::{Input, Inputs};
use crate::layouts::Scope;
use crate::toolchain::{GPU_TARGET, Toolchain, is_withheld};
use crate::{Result, Target, dep_info, device_library, process};

/// Compiles the entry of `sources`, which lie in `folder`. Returns the bitcode or shared library,
/// which is in `scratch`, and what was read.
pub fn compile(
    jit: &Jit<'_>,
    toolchain: &Toolchain,
    cache: &Cache,
    sources: &Sources,
    folder: &Path,
    scratch: &Path,
) -> Result<(PathBuf, Inputs)> {
    let target = jit.target;
    let mut rustc = root_command(jit, toolchain, cache)?;
    // Without `link`, rustc skips link-time optimisation.
    rustc.arg(if target.is_gpu() {
        "--emit=dep-info,llvm-bc,link"
    } else {
        "--emit=dep-info,link"
    });
    run(rustc, sources, folder, scratch)?;
    let product = scratch.join(if target.is_gpu() { "kernels.bc" } else { "libkernels.so" });
    let (list, mut inputs) = (dep_info::read(&scratch.join("kernels.d"))?, Inputs::default());
    for file in list.files {
        if !folder.join(&file).exists() {
            inputs.missing.insert(file.clone());
        }
        inputs.read.insert(Input::File(file.strip_prefix(".").unwrap_or(&file).into()));
    }
    let variables = list.variables.into_iter().filter(|name| !is_withheld(name));
    inputs.read.extend(variables.map(Input::Variable));
    Ok((product, inputs))
}

/// Compiles the same again for its types, and returns the path of the LLVM IR that has them.
pub fn emit_types(
    jit: &Jit<'_>,
    toolchain: &Toolchain,
    cache: &Cache,
    sources: &Sources,
    folder: &Path,
    scratch: &Path,
) -> Result<PathBuf> {
    let mut rustc = root_command(jit, toolchain, cache)?;
    rustc.args(Scope::Root.flags_for_root());
    run(rustc, sources, folder, scratch).map(|()| scratch.join("kernels.ll"))
}

fn root_command(jit: &Jit<'_>, toolchain: &Toolchain, cache: &Cache) -> Result<Command> {
    let target = jit.target;
    let libraries = device_library::compiled(toolchain, cache, target)?;
    let mut rustc = command(toolchain, cache, target, &libraries)?;
    // It has the panic handler, so even a file that never names it must link it.
    rustc
        .arg("-Zunstable-options")
        .args(external("force:cuda_std", &libraries.join("libferrokern_std.rlib")));
    if let Some(library) = jit.library {
        rustc.args(external(
            library.name,
            &compile_library(toolchain, cache, target, &libraries, library)?,
        ));
    }
    // Unlike `--crate-name`, this overrides a `#![crate_name]` in the file, and does not conflict with it.
    rustc.arg("-Zcrate-attr=crate_name=\"kernels\"");
    rustc.arg(target.crate_type()).args(target.root_flags(jit.debug));
    rustc.args(target.tracing());
    // `#[kernel]` reads this.
    rustc.envs(jit.only.map(|symbols| ("FERROKERN_ONLY_INSTANCES", symbols.join(" "))));
    Ok(rustc)
}

fn run(mut rustc: Command, sources: &Sources, folder: &Path, scratch: &Path) -> Result<()> {
    // A relative name keeps messages short, and the result valid wherever the sources move.
    // rustc takes `@NAME` for a file of arguments, even after `--`.
    let is_ambiguous = sources.entry().as_os_str().as_encoded_bytes().starts_with(b"@");
    let entry = Path::new(if is_ambiguous { "." } else { "" }).join(sources.entry());
    rustc.arg("--out-dir").arg(scratch).arg("--").arg(entry).current_dir(folder);
    process::set_variables(rustc.env("TMPDIR", scratch), &sources.variables());
    process::run(&format!("compiling {}", sources.describe()), &mut rustc).map(drop)
}

fn command(
    toolchain: &Toolchain,
    cache: &Cache,
    target: Target,
    libraries: &Path,
) -> Result<Command> {
    let mut rustc = toolchain.command("rustc");
    rustc.args(["--edition=2024", "--color=never", "-Cstrip=debuginfo"]);
    rustc.args(target.settings().map(|(key, value)| format!("-C{key}={value}")));
    if target.is_gpu() {
        rustc.args(["--target", GPU_TARGET]);
    }
    rustc.args(target.flags(toolchain, cache)?).arg("-L").arg(libraries);
    rustc.args(external("ferrokern_std", &libraries.join("libferrokern_std.rlib")));
    Ok(rustc)
}

fn external(name: &str, path: &Path) -> [OsString; 2] {
    let mut value = OsString::from(format!("{name}="));
    value.push(path);
    ["--extern".into(), value]
}

fn compile_library(
    toolchain: &Toolchain,
    cache: &Cache,
    target: Target,
    libraries: &Path,
    library: &Library,
) -> Result<PathBuf> {
    let beneath = libraries.parent().and_then(Path::file_name).unwrap_or_default();
    let version = digest([beneath.as_encoded_bytes(), digest_of(library.files).as_bytes()]);
    let entry = cache.entry(&format!("{}-{}-{version}", library.name, target.name()), |entry| {
        unpack(library.files, entry)?;
        let mut rustc = command(toolchain, cache, target, libraries)?;
        rustc.args(external("ferrokern_abi", &libraries.join("libferrokern_abi.rlib")));
        rustc
            .args(["--crate-type=rlib", "--crate-name", library.name, "lib.rs"])
            .current_dir(entry);
        process::run(&format!("compiling `{}`", library.name), &mut rustc).map(drop)
    })?;
    Ok(entry.join(format!("lib{}.rlib", library.name)))
}
