//! Unpacks and compiles the device library: `ferrokern-std` and the crates around it.

use std::fs;
use std::path::{Path, PathBuf};

use crate::cache::{Cache, digest};
use crate::cargo::Project;
use crate::embedded::{DEVICE_LIBRARY, digest_of, unpack};
use crate::error::At;
use crate::inputs::Reader;
use crate::toolchain::{Toolchain, VERSION};
use crate::{Arch, DebugInfo, Result, Target, process};

/// The folders of the crates. The crate in the folder `abi` is `ferrokern-abi`, and so on.
pub const CRATES: [&str; 4] = ["abi", "macros", "sim", "std"];

/// Every crate and every file shares the compiled library, so no profile in the user's Cargo
/// configuration may change it. rustc lets these flags override a profile's.
const FLAGS: [&str; 3] = ["-Copt-level=3", "-Coverflow-checks=off", "-Cdebug-assertions=off"];

/// Writes the sources of `ferrokern-std`, `ferrokern-sim` and the crates under them to `folder`,
/// for a project that wants its own copy.
pub fn write_device_library(folder: &Path) -> Result<()> {
    unpack(DEVICE_LIBRARY, folder)
}

/// The folder in the cache that has those sources.
pub fn sources(cache: &Cache) -> Result<PathBuf> {
    cache.entry(&format!("device-library-{}", digest_of(DEVICE_LIBRARY)), write_device_library)
}

/// The name of the cache entry that [`compiled`] makes.
pub fn entry_name() -> String {
    let sources = digest_of(DEVICE_LIBRARY);
    format!("compiled-{VERSION}-{}", digest(FLAGS.into_iter().chain([sources.as_str()])))
}

/// A folder with `libferrokern_std.rlib`, `libferrokern_abi.rlib` and all that they need, so that
/// plain rustc can compile a file in a fraction of Cargo's time.
pub fn compiled(toolchain: &Toolchain, cache: &Cache, target: Target) -> Result<PathBuf> {
    let entry = cache.entry(&entry_name(), |entry| {
        let (work, target_dir) = (&entry.join("work"), &entry.join("work/target"));
        write_device_library(work)?;
        // A workspace of its own keeps Cargo from looking for one above the cache.
        let manifest = work.join("Cargo.toml");
        fs::write(&manifest, "[workspace]\nmembers = ['std']\nresolver = '3'\n").at(&manifest)?;
        // Both targets are built now, so that neither needs the network later.
        for target in [Target::Gpu(Arch::default()), Target::Cpu { checked: false }] {
            target.flags(toolchain, cache)?;
            let step =
                format!("compiling the device library for the {}", target.name().to_uppercase());
            process::announce(&step);
            let (debug, source) = (DebugInfo::None, &work.join("std"));
            let (reader, variables) = (&Reader::new(None), &[]);
            let project = Project {
                toolchain,
                cache,
                target,
                debug,
                source,
                reader,
                variables,
                work,
                target_dir,
            };
            keep_libraries(&project.build_library(&step, &FLAGS)?, &entry.join(target.name()))?;
        }
        fs::remove_dir_all(work).at(work)
    })?;
    Ok(entry.join(target.name()))
}

/// Copies to `folder` those of Cargo's `files` that rustc needs to compile a kernel.
fn keep_libraries(files: &[PathBuf], folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).at(folder)?;
    // A library needs only the metadata of its dependencies, so it may be finished before them.
    let std = files
        .iter()
        .find(|file| file.ends_with("libferrokern_std.rlib"))
        .and_then(|file| file.parent());
    for file in files {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        // The other libraries are the macros' own dependencies, built for the compiler's use.
        let is_for_target = name.ends_with(".rlib") && std.is_some_and(|std| file.starts_with(std));
        if is_for_target || name.ends_with(".so") {
            let name =
                if name.starts_with("libferrokern_abi-") { "libferrokern_abi.rlib" } else { &name };
            fs::copy(file, folder.join(name)).at(file)?;
        }
    }
    // The entry is kept for good, so an incomplete one must fail now.
    ["libferrokern_abi.rlib", "libferrokern_std.rlib"].iter().try_for_each(|name| {
        let library = folder.join(name);
        library.metadata().map(drop).at(&library)
    })
}
