//! Finds data races in a kernel that reports its accesses to memory.
//!
//! Two accesses race if different threads make them to the same byte, at least one writes, at least
//! one is not atomic, and nothing orders them. That does not depend on which of the two the simulator
//! happens to run first. [`timeline`] tracks what is ordered, and [`shadow`] the earlier accesses.

mod background;
mod clock;
mod recorder;
mod shadow;
mod stacks;
mod timeline;

pub(crate) use background::{Actor, Channel, Trace};
pub(crate) use clock::VectorClock;
use ferrokern_abi::Dim3;
pub(crate) use recorder::{BlockRecorder, Recorder, on_event};
pub use shadow::AccessKind;

/// Two accesses to the same byte that nothing orders.
#[derive(Clone, Debug)]
pub struct Race {
    /// The byte.
    pub memory: Memory,
    /// The accesses, in the order in which the simulator has run them.
    pub accesses: [RacingAccess; 2],
    /// Whether the two are ordered, but the second is one of TMA or a tensor core, and no proxy fence
    /// follows the first.
    pub lacks_only_fence: bool,
}

/// A byte of a kernel's memory.
#[derive(Clone, Copy, Debug)]
pub enum Memory {
    /// The byte at this offset in the block's dynamic shared memory.
    DynamicShared(usize),
    /// The byte of a shared static, at this address in the library's file.
    SharedStatic(usize),
    /// The byte of any other static, at this address in the library's file.
    Static(usize),
    /// The byte at this address in the process.
    Other(usize),
}

/// One side of a [`Race`].
#[derive(Clone, Debug)]
pub struct RacingAccess {
    /// The block's position in the grid.
    pub block: Dim3,
    /// The thread's position in the block.
    pub thread: Dim3,
    /// What it did.
    pub kind: AccessKind,
    /// Whether a copy or a product that it had started did that.
    pub is_in_background: bool,
    /// The return addresses of its call stack, innermost first, as addresses in the library's file.
    pub stack: Vec<usize>,
}
