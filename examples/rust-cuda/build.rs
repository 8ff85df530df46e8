use std::path::PathBuf;

use cuda_builder::CudaBuilder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    CudaBuilder::new("kernels").copy_to(out.join("kernels.ptx")).build()?;
    Ok(())
}
