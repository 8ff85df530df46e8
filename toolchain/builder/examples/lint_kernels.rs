//! Runs clippy on a kernel crate, as the GPU sees it.
//!
//! usage: lint_kernels CRATE TARGET_DIR

use ferrokern_builder::CudaBuilder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [source, target] = &arguments[..] else {
        return Err("usage: lint_kernels CRATE TARGET_DIR".into());
    };
    Ok(CudaBuilder::new(source).target_dir(target).lint()?)
}
