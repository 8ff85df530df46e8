//! Tells Cargo when to rerun a build script that compiles kernels, and what to warn of.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use ferrokern_abi::{Finding, signature};

use crate::inputs::{Input, Inputs};

pub fn is_running() -> bool {
    // Cargo sets OUT_DIR for tests and examples too, but NUM_JOBS only for build scripts.
    ["OUT_DIR", "NUM_JOBS"].iter().all(|name| env::var_os(name).is_some())
}

/// Has Cargo show the warnings that are recorded in these PTX `modules`.
pub fn warn<'a>(modules: impl IntoIterator<Item = &'a String>) {
    let modules = Vec::from_iter(modules.into_iter().filter(|_| is_running()));
    let headers = modules.iter().filter_map(|ptx| signature::parse(ptx).ok()?);
    let signatures = Vec::from_iter(headers.flatten());
    for warning in Finding::warnings(modules.iter().flat_map(|ptx| Finding::all_in(ptx))) {
        let advice = match warning.place {
            Some(_) => "",
            None => ". `CudaBuilder::debug(DebugInfo::LineTables)` shows the line",
        };
        // Cargo would read anything after a line break as another instruction.
        println!(
            "cargo::warning={}{advice}",
            warning.message(&signatures).replace(['\r', '\n'], " ")
        );
    }
}

/// Tells Cargo to rerun the script when the `inputs` of the sources in `folder` change, or the
/// configuration `files` do. `outputs` are the paths that the script itself writes, which must not
/// trigger a rerun.
///
/// Cargo compares modification times, and a file that is moved into place keeps its old time. But a
/// move or a new file changes the time of its folder, so the inputs' folders are watched too.
pub fn watch(folder: &Path, inputs: &Inputs, files: &[PathBuf], outputs: &[&Path]) {
    if !is_running() {
        return;
    }
    // Resolves links in a path that may not exist yet, as an output may not.
    let real = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.ancestors()
            .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)))
    };
    let outputs: Vec<_> = outputs.iter().filter_map(|path| real(path)).collect();
    let own = ["OUT_DIR", "CARGO_MANIFEST_DIR"].map(env::var_os).into_iter().flatten();
    let busy: Vec<_> = own.filter_map(|path| real(path.as_ref())).chain(outputs.clone()).collect();
    // Cargo scans a watched folder recursively, so watch only a folder that holds nothing but
    // sources.
    let has_only_sources = |folder: &Path| {
        folder.ancestors().any(|above| above.join("Cargo.toml").is_file())
            && !folder.join("target").exists()
            && !busy.iter().any(|path| path.starts_with(folder))
    };

    let mut paths: BTreeSet<_> = inputs.missing.iter().map(|path| folder.join(path)).collect();
    paths.extend(files.iter().cloned());
    for input in &inputs.read {
        match input {
            Input::Variable(name) => println!("cargo::rerun-if-env-changed={name}"),
            Input::Folder(path) => drop(paths.insert(folder.join(path))),
            Input::File(path) | Input::LargeFile(path) => {
                let path = folder.join(path);
                let parent = path.parent().and_then(|parent| parent.canonicalize().ok());
                paths.extend(parent.filter(|parent| has_only_sources(parent)));
                let is_output = |real: PathBuf| outputs.iter().any(|it| real.starts_with(it));
                paths
                    .extend(path.canonicalize().is_ok_and(|real| !is_output(real)).then_some(path));
            }
            _ => {}
        }
    }
    for path in paths {
        // Cargo would read anything after a line break as another instruction.
        let path = path.to_string_lossy();
        println!("cargo::rerun-if-changed={}", path.lines().next().unwrap_or_default());
    }
}
