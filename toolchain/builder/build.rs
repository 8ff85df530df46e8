//! Tells `src/embedded.rs` where the device library's crates are, so that it can embed their sources.

use std::env;

fn main() -> Result<(), env::VarError> {
    for name in ["ABI", "MACROS", "SIM", "STD"] {
        let root = env::var(format!("DEP_FERROKERN_{name}_ROOT"))?;
        println!("cargo::rustc-env=FERROKERN_{name}_ROOT={root}");
        // rustc tracks the files that it has embedded, but it would not notice a new one.
        println!("cargo::rerun-if-changed={root}/src");
    }
    println!("cargo::rerun-if-changed=linker");
    Ok(())
}
