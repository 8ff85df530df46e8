//! Builds kernels for every device, and writes a typed Rust function that launches each.

mod argument;
mod code;
mod composite;
mod names;
mod structs;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::tuning::{Identity, Tuned};

use crate::error::At;
use crate::tuning::file::{Imported, import};
use crate::{Arch, DebugInfo, Error, Jit, Result, Sources, Target, build_script};

/// Compiles kernels from a build script, for `ferrokern::include_kernels!`.
///
/// `path` is a `.rs` file or a crate's folder. Its name, without `.rs` and with `_` for `-`, is what
/// the macro is given. The program then carries the kernels for `cuda`, `cpu` and `sim`, and needs
/// no Rust to run them.
///
/// They have line tables, or full debug information if `FERROKERN_DEBUG` is `1`.
pub fn build(path: impl AsRef<Path>) -> Result<()> {
    build_with(path.as_ref(), None)
}

/// As [`build`], and the program also carries the results that were exported to the file `tuning`. For
/// the cards and calls that they cover, its tuned kernels time nothing.
pub fn build_tuned(path: impl AsRef<Path>, tuning: impl AsRef<Path>) -> Result<()> {
    build_with(path.as_ref(), Some(tuning.as_ref()))
}

fn build_with(path: &Path, tuning: Option<&Path>) -> Result<()> {
    let out = env::var_os("OUT_DIR").map(PathBuf::from).ok_or_else(|| {
        Error::Invalid("OUT_DIR is not set: call `ferrokern_builder::build` from build.rs".into())
    })?;
    let debug = DebugInfo::configured()?;
    let mut sources = Sources::read(path)?;
    let folder = sources.folder().unwrap_or(path).to_owned();
    let name = claim_name(path, &folder)?;
    let file = |extension| out.join(format!("ferrokern_{name}.{extension}"));

    let targets = [
        ("ptx", Target::Gpu(Arch::default())),
        ("cpu", Target::Cpu { checked: false }),
        ("sim", Target::Cpu { checked: true }),
    ];
    for (extension, target) in targets {
        let jit = Jit { target, debug, library: None, only: None, interrupted: || false };
        fs::write(file(extension), jit.compile(&mut sources)?).at(file(extension))?;
    }
    println!("cargo::rerun-if-env-changed=FERROKERN_DEBUG");

    let ptx = fs::read_to_string(file("ptx")).at(file("ptx"))?;
    build_script::warn([&ptx]);
    let signatures = signature::parse(&ptx).map_err(Error::Invalid)?.unwrap_or_default();
    for library in ["cpu", "sim"].map(file) {
        structs::check_same_on_cpu(&signatures, || fs::read(&library).at(&library))?;
    }
    if let Some(tuning) = tuning {
        let results = tuning_comments(tuning, &ptx, &signatures)?;
        fs::write(file("ptx"), ptx + &results).at(file("ptx"))?;
    }
    let module = code::module(&signatures, targets.map(|(extension, _)| file(extension)), &folder)?;
    fs::write(file("rs"), module).at(file("rs"))
}

/// The results in the exported `file`, as comments to append to `ptx`.
fn tuning_comments(file: &Path, ptx: &str, signatures: &[Signature]) -> Result<String> {
    println!("cargo::rerun-if-changed={}", file.display());
    let source = Identity::find_in(ptx).unwrap_or_default().source;
    match import(file, &source, signatures).map_err(|error| Error::Invalid(error.to_string()))? {
        Imported::Results(results) => Ok(results.iter().map(Tuned::to_comment).collect()),
        Imported::Stale(warning) => {
            println!("cargo::warning={warning}");
            Ok(String::new())
        }
    }
}

/// The name of the module, which no other kernels of this build script may have.
fn claim_name(path: &Path, folder: &Path) -> Result<String> {
    static TAKEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let name = if path.is_dir() { folder.file_name() } else { path.file_stem() };
    let name = name.unwrap_or_default().to_string_lossy().replace('-', "_");
    let refuse =
        |why| Err(Error::Invalid(format!("{}: `{name}` {why}; rename it", path.display())));
    if name.starts_with(char::is_numeric) || !name.chars().all(|c| c.is_alphanumeric() || c == '_')
    {
        return refuse("cannot be the name of a module");
    }
    let mut taken = TAKEN.lock().unwrap_or_else(PoisonError::into_inner);
    if taken.contains(&name) {
        return refuse("is the name of other kernels in this build script");
    }
    taken.push(name.clone());
    Ok(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_an_identifier_and_is_given_once() {
        let claim = |path| claim_name(Path::new(path), Path::new("")).map_err(|e| e.to_string());
        assert_eq!(claim("x/my-kernels.rs").unwrap(), "my_kernels");
        assert!(claim("y/my_kernels.rs").unwrap_err().contains("other kernels"));
        for path in ["my.kernels.rs", "1st.rs"] {
            assert!(claim(path).unwrap_err().contains("cannot be the name"));
        }
    }
}
