//! What the code that `#[kernel]` writes relies on. None of it is for direct use.

#[cfg(not(target_os = "cuda"))]
mod cpu;
#[cfg(target_os = "cuda")]
mod description;
mod form;
#[cfg(target_os = "cuda")]
mod gpu;
#[cfg(not(any(target_os = "cuda", ferrokern_loaded)))]
mod linked;
#[cfg(ferrokern_loaded)]
pub(crate) mod loaded;
mod pipeline;
mod scope;
#[cfg(target_os = "cuda")]
mod signature;
#[cfg(ferrokern_loaded)]
pub(crate) mod traced;
mod unroll;

pub use ferrokern_macros::HostPlain;
pub use form::{Form, field_size};
pub use pipeline::*;
pub use scope::*;
pub use unroll::unrolled;

// `crate::Plain` is also a derive, in whose place the crate `ferrokern` exports `HostPlain`.
pub use crate::plain::Plain as PlainTrait;
#[cfg(not(target_os = "cuda"))]
pub use {crate::cpu_kernel, cpu::*};
#[cfg(target_os = "cuda")]
pub use {
    crate::platform::mailbox::forward as forward_panic, crate::ptx_kernel,
    description::check_parameter, gpu::*, signature::*,
};
#[cfg(any(target_os = "cuda", ferrokern_loaded))]
pub use {
    crate::print::{Values, print, print_text},
    ferrokern_macros::expand_print,
};
