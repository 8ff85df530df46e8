//! Finds the sources of `core`, and installs them if they are missing.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache::Cache;
use crate::error::At;
use crate::toolchain::{Toolchain, VERSION, without_installing};
use crate::{Error, Result, process};

/// Where both rustup and conda-forge put them, below their prefix.
const LIBRARY: &str = "lib/rustlib/src/rust/library";

/// The `library` folder: from `FERROKERN_RUST_SRC`, the toolchain or the cache.
pub fn find(toolchain: &Toolchain, cache: &Cache) -> Result<PathBuf> {
    if let Some(chosen) = std::env::var_os("FERROKERN_RUST_SRC").filter(|path| !path.is_empty()) {
        // rustc would take a relative path that starts with `-` or `@` for an option.
        let chosen = std::path::absolute(&chosen).at(&chosen)?;
        let candidates = [chosen.clone(), chosen.join("library"), chosen.join(LIBRARY)];
        return candidates.into_iter().find(|folder| has_core(folder)).ok_or_else(|| {
            let chosen = chosen.display();
            Error::NoRustSrc(format!(
                "FERROKERN_RUST_SRC is {chosen}, which has no core/src/lib.rs."
            ))
        });
    }
    let installed = toolchain.root.join(LIBRARY);
    if has_core(&installed) {
        return Ok(installed);
    }
    let entry = format!("rust-src-{VERSION}");
    let fetched = cache.path("toolchain").join(&entry).join("library");
    if has_core(&fetched) {
        return Ok(fetched);
    }
    let mut failures = String::new();
    for installer in Installer::in_order(std::env::var_os("RUSTUP_AUTO_INSTALL").as_deref()) {
        let outcome = match installer {
            Installer::Rustup => install_with_rustup().map(|()| &installed),
            Installer::Micromamba => {
                cache.entry(&entry, install_from_conda_forge).map(|_| &fetched)
            }
        };
        match outcome {
            Ok(library) if has_core(library) => return Ok(library.clone()),
            Ok(library) => failures += &format!("They are not in {}.\n", library.display()),
            Err(Error::Interrupted) => return Err(Error::Interrupted),
            Err(Error::Io { path, .. }) if path == Path::new("micromamba") => {}
            Err(error) => failures += &format!("An attempt to get them ended with: {error}\n"),
        }
    }
    Err(Error::NoRustSrc(failures.trim_end().into()))
}

#[derive(Debug, PartialEq)]
enum Installer {
    Rustup,
    Micromamba,
}

impl Installer {
    /// rustup comes first, unless `RUSTUP_AUTO_INSTALL` says that it should not download unasked.
    fn in_order(auto_install: Option<&OsStr>) -> [Self; 2] {
        match auto_install.is_some_and(|it| it == "0") {
            true => [Self::Micromamba, Self::Rustup],
            false => [Self::Rustup, Self::Micromamba],
        }
    }
}

fn has_core(library: &Path) -> bool {
    library.join("core/src/lib.rs").is_file()
}

fn install_from_conda_forge(entry: &Path) -> Result<()> {
    process::run("micromamba", Command::new("micromamba").arg("--version"))?;
    process::announce("installing rust-src from conda-forge, with micromamba");
    let prefix = entry.join("prefix");
    let mut command = Command::new("micromamba");
    command.args([
        "create",
        "--yes",
        "--quiet",
        "--no-deps",
        "--always-copy",
        "--override-channels",
    ]);
    command.args(["--channel", "conda-forge", &format!("rust-src={VERSION}"), "--prefix"]);
    process::run("micromamba create", command.arg(&prefix))?;
    fs::rename(prefix.join(LIBRARY), entry.join("library")).at(prefix.join(LIBRARY))?;
    fs::remove_dir_all(&prefix).at(&prefix)
}

fn install_with_rustup() -> Result<()> {
    process::announce("installing rust-src, with rustup");
    let arguments = ["component", "add", "rust-src", "--toolchain", VERSION];
    process::run("rustup component add", without_installing("rustup").args(arguments)).map(drop)
}

#[cfg(test)]
mod tests {
    use super::Installer::{self, Micromamba, Rustup};

    #[test]
    fn rustup_comes_first_unless_it_is_told_not_to_install() {
        assert_eq!(Installer::in_order(None), [Rustup, Micromamba]);
        assert_eq!(Installer::in_order(Some("1".as_ref())), [Rustup, Micromamba]);
        assert_eq!(Installer::in_order(Some("0".as_ref())), [Micromamba, Rustup]);
    }
}
