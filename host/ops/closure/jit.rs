//! All that closures need of the builder. Without the feature `jit`, `no_jit.rs` takes its place.

use ferrokern_builder::{Arch, Library, Sources};

use crate::base::Result;
use crate::kernel::launch::Program;
use crate::kernel::launch::compile::compile_program;

static ENGINES: Library =
    Library { name: "ferrokern_engines", files: &[("", ferrokern_gpu::SOURCES)] };

/// The number of parameters of `closure`, which is the text of the argument called `name`.
pub fn arity(name: &str, closure: &str) -> Result<usize> {
    Ok(ferrokern_builder::closure_arity(name, closure)?)
}

/// Compiles `files` against the built-in engines. The first file is the crate's root.
pub fn compile(files: Vec<(&str, String)>) -> Result<&'static Program> {
    let files = files.into_iter().map(|(name, text)| (name.into(), text.into()));
    let sources = Sources::from_files(files.collect())?;
    compile_program(sources, Arch::default(), Some(&ENGINES))
}
