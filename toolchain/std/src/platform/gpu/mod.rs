//! The primitives as PTX.

mod arithmetic;
mod atomics;
mod hints;
mod memory;
mod threads;
mod tiles;

pub use arithmetic::*;
pub use atomics::*;
pub use hints::*;
pub use memory::*;
pub use threads::*;
pub use tiles::*;

// The builder's link step defines these.
unsafe extern "C" {
    pub safe static FERROKERN_ARCH: u32;
    /// One for `sm_90a`, and otherwise zero.
    pub safe static FERROKERN_HAS_WGMMA: u32;
}

/// The number of the architecture that the module is for, such as 90. The link step makes it a constant.
#[inline(always)]
pub fn arch() -> u32 {
    FERROKERN_ARCH
}
