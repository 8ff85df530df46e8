//! Tells Cargo when to run the build script that is compiling kernels again.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use crate::inputs::{Input, Inputs};

pub fn is_running() -> bool {
    // Cargo sets OUT_DIR for tests and examples too, but NUM_JOBS only for build scripts.
    ["OUT_DIR", "NUM_JOBS"].iter().all(|name| env::var_os(name).is_some())
}

/// Has Cargo watch the `inputs` of the sources in `folder`, and the configuration `files`. The script
/// itself writes to `outputs`.
///
/// Cargo goes by times, and a file that is moved into place keeps its own. But the move changes the
/// time of the folder, and so does a new file, so the folders of the inputs are watched too.
pub fn watch(folder: &Path, inputs: &Inputs, files: &[PathBuf], outputs: &[&Path]) {
    if !is_running() {
        return;
    }
    // An output may not be there yet.
    let real = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.ancestors()
            .find_map(|it| Some(it.canonicalize().ok()?.join(path.strip_prefix(it).ok()?)))
    };
    let outputs: Vec<_> = outputs.iter().filter_map(|path| real(path)).collect();
    let own = ["OUT_DIR", "CARGO_MANIFEST_DIR"].map(env::var_os).into_iter().flatten();
    let busy: Vec<_> = own.filter_map(|path| real(path.as_ref())).chain(outputs.clone()).collect();
    // Cargo looks at all that is below a folder, so it must be one that only has sources.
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
        // What followed a line break would be taken for another instruction.
        let path = path.to_string_lossy();
        println!("cargo::rerun-if-changed={}", path.lines().next().unwrap_or_default());
    }
}
