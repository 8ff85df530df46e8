//! What the code that `#[kernel]` writes relies on. None of it is for direct use.

#[cfg(not(target_os = "cuda"))]
mod cpu;
#[cfg(target_os = "cuda")]
mod gpu;
#[cfg(target_os = "cuda")]
mod signature;

#[cfg(not(target_os = "cuda"))]
pub use cpu::*;
#[cfg(target_os = "cuda")]
pub use {crate::ptx_kernel, gpu::*, signature::*};
