//! Builds or lints a kernel crate from the command line.
//!
//! usage: kernels build CRATE TARGET_DIR    prints the path of each kernel's PTX
//!        kernels lint CRATE TARGET_DIR     runs clippy on the code as the GPU sees it

use ferrokern_builder::CudaBuilder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [action, source, target] = &arguments[..] else {
        return Err("usage: kernels build|lint CRATE TARGET_DIR".into());
    };
    let builder = CudaBuilder::new(source).target_dir(target);
    match action.as_str() {
        "build" => {
            builder.build_modules()?.iter().for_each(|module| println!("{}", module.path.display()))
        }
        "lint" => builder.lint()?,
        other => return Err(format!("unknown action `{other}`; expected build or lint").into()),
    }
    Ok(())
}
