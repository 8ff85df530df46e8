//! The primitives as PTX.

mod arithmetic;
mod atomics;
mod hints;
mod memory;
mod threads;

pub use arithmetic::*;
pub use atomics::*;
pub use hints::*;
pub use memory::*;
pub use threads::*;

// The builder's link step defines this.
unsafe extern "C" {
    pub safe static FERROKERN_ARCH: u32;
}
