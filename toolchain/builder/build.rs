//! Embeds the sources that the builder compiles on the user's machine: the device library with
//! the crates it needs, and the link step.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut code = String::from("pub const DEVICE_LIBRARY: &Files = &[\n");
    for name in ["abi", "macros", "sim", "std"] {
        let root = path_from(&format!("DEP_FERROKERN_{}_ROOT", name.to_uppercase()));
        for part in ["Cargo.toml", "build.rs", "src"] {
            embed(&root.join(part), &Path::new(name).join(part), &mut code)?;
        }
    }
    code.push_str("];\npub const LINKER: &Files = &[\n");
    // The link step includes two files of ferrokern-abi by their paths, so all keep their places.
    embed(&path_from("CARGO_MANIFEST_DIR").join("linker"), Path::new("builder/linker"), &mut code)?;
    let abi = path_from("DEP_FERROKERN_ABI_ROOT");
    for file in ["src/arch.rs", "src/mode.rs"] {
        embed(&abi.join(file), &Path::new("abi").join(file), &mut code)?;
    }
    code.push_str("];\n");
    fs::write(path_from("OUT_DIR").join("embedded.rs"), code)
}

fn path_from(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("Cargo sets {variable}")).into()
}

fn embed(source: &Path, name: &Path, code: &mut String) -> io::Result<()> {
    println!("cargo::rerun-if-changed={}", source.display());
    if source.is_file() {
        return writeln!(code, "({name:?}, include_str!({source:?})),").map_err(io::Error::other);
    }
    let entries = fs::read_dir(source)?.map(|entry| Ok(entry?.file_name()));
    let mut entries = entries.collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| embed(&source.join(entry), &name.join(entry), code))
}
