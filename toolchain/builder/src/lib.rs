//! Compiles `#[kernel]` functions, from a build script. For `ferrokern::include_kernels!`:
//!
//! ```no_run
//! ferrokern_builder::build("kernels.rs")?;
//! # Ok::<(), ferrokern_builder::Error>(())
//! ```
//!
//! Or to a PTX file, as in rust-cuda:
//!
//! ```no_run
//! let out = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
//! ferrokern_builder::CudaBuilder::new("kernels").copy_to(out.join("kernels.ptx")).build()?;
//! # Ok::<(), ferrokern_builder::Error>(())
//! ```
//!
//! It needs Rust 1.95.0 and a C linker, but no CUDA toolkit and no GPU. rustc compiles the crate
//! for `nvptx64-nvidia-cuda`, and a link step finishes the job with that compiler's own LLVM.

mod build_script;
mod cache;
mod cargo;
mod cuda_builder;
mod dep_info;
mod device_library;
mod disk;
mod embedded;
mod error;
mod inputs;
mod installation;
mod jit;
mod launchers;
mod layouts;
mod libcuda;
mod linker;
mod pipeline;
mod process;
mod rust_src;
mod scratch;
mod store;
mod symbols;
mod syntax;
mod sysroot;
mod target;
mod toolchain;
mod tuning;

pub use cuda_builder::{CudaBuilder, Module};
pub use error::Error;
pub use ferrokern_abi::{Arch, UnknownArch};
pub use launchers::{build, build_tuned};
pub use target::DebugInfo;
// These serve the `ferrokern` crate, and may change in any release.
#[doc(hidden)]
pub use {
    device_library::write_device_library,
    installation::{Installation, set_up},
    jit::{Compiled, Jit, Library, Sources, loadable_folder},
    symbols::{source_line, static_at},
    syntax::{closure_arity, foreign_header},
    target::Target,
    tuning::file as tuning_file,
};

type Result<T> = std::result::Result<T, Error>;
