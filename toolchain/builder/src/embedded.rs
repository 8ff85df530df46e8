//! The sources that the builder carries inside itself, and compiles on the user's machine.

use std::fs;
use std::path::Path;

use include_dir::{Dir, DirEntry, File, include_dir};

use crate::Result;
use crate::cache::digest;
use crate::error::At;

/// A tree of source files. Each part comes with the relative path of the folder that it goes into.
pub type Files = [(&'static str, Dir<'static>)];

/// Like `include_dir!`, but only for the named files below the folder in the variable `$root`.
macro_rules! include_files {
    ($root:literal: $($name:literal),*) => {
        Dir::new("", &[$(
            DirEntry::File(File::new($name, include_bytes!(concat!(env!($root), "/", $name))))
        ),*])
    };
}

/// `ferrokern-std`, `ferrokern-sim` and the two crates that they depend on, without their tests.
pub static DEVICE_LIBRARY: &Files = &[
    ("abi", include_files!("FERROKERN_ABI_ROOT": "Cargo.toml", "build.rs")),
    ("abi/src", include_dir!("$FERROKERN_ABI_ROOT/src")),
    ("macros", include_files!("FERROKERN_MACROS_ROOT": "Cargo.toml", "build.rs")),
    ("macros/src", include_dir!("$FERROKERN_MACROS_ROOT/src")),
    ("sim", include_files!("FERROKERN_SIM_ROOT": "Cargo.toml", "build.rs")),
    ("sim/src", include_dir!("$FERROKERN_SIM_ROOT/src")),
    ("std", include_files!("FERROKERN_STD_ROOT": "Cargo.toml", "build.rs")),
    ("std/src", include_dir!("$FERROKERN_STD_ROOT/src")),
];

/// The link step. It includes files of `ferrokern-abi` by relative path, so the folders are laid out
/// as in the repository.
pub static LINKER: &Files = &[
    (
        "abi",
        include_files!("FERROKERN_ABI_ROOT": "src/arch.rs", "src/mode.rs", "src/pipeline.rs", "src/ptxas.rs", "src/tiles.rs"),
    ),
    ("builder/linker", include_dir!("$CARGO_MANIFEST_DIR/linker")),
];

/// Writes `files` below `folder`.
pub fn unpack(files: &Files, folder: &Path) -> Result<()> {
    for (part, file) in each_file(files) {
        let path = folder.join(part).join(file.path());
        fs::create_dir_all(path.parent().unwrap_or(folder)).at(&path)?;
        fs::write(&path, file.contents()).at(&path)?;
    }
    Ok(())
}

/// A short name that changes whenever the path or the contents of one of `files` does.
pub fn digest_of(files: &Files) -> String {
    digest(each_file(files).into_iter().flat_map(|(part, file)| {
        [part.as_bytes(), file.path().as_os_str().as_encoded_bytes(), file.contents()]
    }))
}

/// Every file at any depth, with the folder of its part.
fn each_file(files: &Files) -> Vec<(&str, &File<'static>)> {
    let mut folders: Vec<_> = files.iter().map(|(part, folder)| (*part, folder)).collect();
    let mut found = Vec::new();
    while let Some((part, folder)) = folders.pop() {
        found.extend(folder.files().map(|file| (part, file)));
        folders.extend(folder.dirs().map(|inner| (part, inner)));
    }
    found
}
