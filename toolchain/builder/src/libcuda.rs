//! Lets a program that uses cust link and start where there is no driver.
//!
//! cust asks the linker for `libcuda`. It gets a shim that loads the real driver at run time, whose
//! source is in `libcuda/`.

use std::fs;
use std::path::Path;

use crate::error::At;
use crate::toolchain::Toolchain;
use crate::{Result, process};

const SOURCE: &str = include_str!("../libcuda/lib.rs");
const FUNCTIONS: &str = include_str!("../libcuda/functions.txt");

/// Builds the shim in `folder`, and has Cargo add that folder to the linker's search path.
pub fn provide(toolchain: &Toolchain, folder: &Path) -> Result<()> {
    let source = format!("{SOURCE}\nforward! {{\n{FUNCTIONS}}}\n");
    fs::create_dir_all(folder)
        .and_then(|()| fs::write(folder.join("lib.rs"), source))
        .at(folder)?;
    let mut rustc = toolchain.command("rustc");
    // An rlib is an ordinary archive, and unlike a staticlib has no second copy of `core`.
    rustc.args(["--edition=2024", "--crate-type=rlib", "--crate-name=libcuda", "-olibcuda.a"]);
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Ccodegen-units=1", "-Cembed-bitcode=no"]);
    rustc.args(["-Zdefault-visibility=hidden", "lib.rs"]).current_dir(folder);
    process::run("compiling the libcuda shim", &mut rustc)?;
    println!("cargo::rustc-link-search=native={}", folder.display());
    Ok(())
}
