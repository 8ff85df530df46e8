//! Builds `core` and `alloc` for the GPU, once.

use std::fs;
use std::path::PathBuf;

use crate::cache::{Cache, digest};
use crate::error::At;
use crate::toolchain::{GPU_TARGET, Toolchain, VERSION};
use crate::{Result, process, rust_src};

const FLAGS: [&str; 6] = [
    "--edition=2024",
    "--crate-type=rlib",
    "--cap-lints=allow",
    "-Copt-level=3",
    "-Ctarget-cpu=sm_70",
    "-Zforce-unstable-if-unmarked",
];

/// Each crate's name, folder and extra flags, in dependency order.
const CRATES: [(&str, &str, &[&str]); 3] = [
    ("core", "core", &[]),
    (
        "compiler_builtins",
        "compiler-builtins/compiler-builtins",
        &["--cfg=feature=\"compiler-builtins\"", "--cfg=feature=\"mem\""],
    ),
    ("alloc", "alloc", &[]),
];

pub fn entry_name() -> String {
    format!("sysroot-{VERSION}-{}", digest(FLAGS))
}

pub fn get(toolchain: &Toolchain, cache: &Cache) -> Result<PathBuf> {
    cache.entry(&entry_name(), |sysroot| {
        let library = rust_src::find(toolchain, cache)?;
        process::announce("compiling Rust's core library for the GPU");
        let output = sysroot.join("lib/rustlib").join(GPU_TARGET).join("lib");
        fs::create_dir_all(&output).at(&output)?;
        // A panic inside `core` then names a short path that is the same on every machine.
        let mut remap = std::ffi::OsString::from("--remap-path-prefix=");
        remap.extend([library.as_os_str(), "=library".as_ref()]);
        for (name, folder, flags) in CRATES {
            let mut rustc = toolchain.command("rustc");
            rustc.args(FLAGS).args(flags).args(["--crate-name", name, "--target", GPU_TARGET]);
            rustc.arg(&remap).arg("--sysroot").arg(sysroot).arg("--out-dir").arg(&output);
            rustc.arg(library.join(folder).join("src/lib.rs"));
            process::run(&format!("compiling `{name}` for the GPU"), &mut rustc)?;
        }
        Ok(())
    })
}
