//! Compiles the kernels in gpu/ to PTX, for the library to embed.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use ferrokern_builder::{CudaBuilder, DebugInfo};

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut table = String::from("&[\n");
    let debug = if cfg!(feature = "line-tables") { DebugInfo::LineTables } else { DebugInfo::None };
    for module in
        CudaBuilder::new(env::var("DEP_FERROKERN_GPU_ROOT")?).debug(debug).build_modules()?
    {
        writeln!(table, "({:?}, include_str!({:?})),", module.symbol, module.path)?;
    }
    fs::write(out.join("ptx.rs"), table + "]")?;
    Ok(())
}
