//! What the code that `#[kernel]` writes relies on. None of it is for direct use.

#[cfg(not(target_os = "cuda"))]
mod cpu;
#[cfg(target_os = "cuda")]
mod description;
#[cfg(target_os = "cuda")]
mod gpu;
#[cfg(not(any(target_os = "cuda", ferrokern_loaded)))]
mod linked;
#[cfg(ferrokern_loaded)]
mod loaded;
mod scope;
#[cfg(target_os = "cuda")]
mod signature;
mod unroll;

#[cfg(ferrokern_loaded)]
pub use loaded::print;
pub use scope::*;
pub use unroll::unrolled;
#[cfg(not(target_os = "cuda"))]
pub use {crate::cpu_kernel, cpu::*};
#[cfg(target_os = "cuda")]
pub use {
    crate::platform::mailbox::forward as forward_panic, crate::platform::print::print,
    crate::ptx_kernel, description::check_parameter, gpu::*, signature::*,
};
