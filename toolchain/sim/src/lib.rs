//! Runs the threads of a GPU kernel on the CPU.
//!
//! Each thread of a block is a fiber, which runs until it ends or must wait at a barrier or for
//! its warp. Blocks run one after another, except for those of a cluster. What would hang a GPU is an
//! [`Error`] here.
//!
//! Kernels in a shared [`Library`] get two more features. A timer preempts a long-running thread,
//! so that threads can spin on each other and a launch can be stopped. And a stack overflow is
//! reported as an error. A library that reports its accesses can also be searched for data races.

mod block;
mod clock;
mod cluster;
mod fiber;
mod grid;
mod hopper;
mod library;
mod order;
mod races;
mod runtime;
mod signals;
mod stack;
mod testing;
mod ticker;

use std::fmt;
use std::sync::{Mutex, PoisonError};

use ferrokern_abi::sim::{Argument, Entry, Statics};
use ferrokern_abi::{Arch, Dim3};
use ferrokern_std::entry::shared_statics;
pub use grid::Grid;
pub use library::Library;
pub use order::Order;
#[doc(hidden)]
pub use races::{AccessKind, Memory, Race, RacingAccess};
pub use testing::{Outputs, run, run_with_shared};

/// A kernel, its launch configuration and its parameters.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The kernel's entry point on the CPU.
    pub entry: Entry,
    /// The number of blocks.
    pub grid: Dim3,
    /// The number of threads in each block.
    pub block: Dim3,
    /// The size of each block's dynamic shared memory.
    pub shared_bytes: u32,
    /// The launch parameters.
    pub arguments: &'a [Argument],
}

impl Launch<'_> {
    /// Runs every block of a kernel that is a part of this program, and stops at the first that fails.
    ///
    /// All such kernels have their shared statics in one place, so their launches take turns.
    ///
    /// # Safety
    /// The arguments must be what the kernel expects, with addresses in this process's memory.
    pub unsafe fn run(&self) -> Result<(), Error> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let options = Options { statics: Some(shared_statics()), ..Options::default() };
        // SAFETY: the caller guarantees that the arguments match the kernel, and the lock guards
        // the statics. No other thread can reach this grid.
        unsafe { Grid::new(*self, options, 1).work(None) }
    }
}

/// How a [`Grid`] runs a [`Launch`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The shared library that the kernel is in, unless it is a part of this program.
    pub library: Option<&'static Library>,
    /// The order in which blocks and threads run.
    pub order: Order,
    /// The kernel's shared statics. They are filled with NaNs before each block starts.
    pub statics: Option<Statics>,
    /// The blocks in each cluster, if the kernel has clusters. The grid's x must be a multiple of it.
    pub cluster_blocks: Option<u32>,
    /// The architecture to simulate, if it is not [`NEWEST_ARCH`].
    pub arch: Option<Arch>,
    /// Whether each thread has 32 MiB of stack in place of 1 MiB, as large tiles need.
    pub has_large_stacks: bool,
}

/// The newest architecture whose instructions the simulator runs: Hopper, with those of `sm_90a`.
pub const NEWEST_ARCH: Arch = Arch::SM_90;

impl Options {
    fn blocks_per_cluster(&self) -> u32 {
        self.cluster_blocks.unwrap_or(1).max(1)
    }
}

/// A place in a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    /// The file, as the compiler named it.
    pub file: String,
    /// The line, counted from one.
    pub line: u32,
    /// The column, counted from one.
    pub column: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Why a launch did not finish, and in which thread.
#[derive(Clone, Debug, thiserror::Error)]
#[error("block {block}, thread {thread} {fault}")]
pub struct Error {
    /// The block's position in the grid.
    pub block: Dim3,
    /// The thread's position in the block.
    pub thread: Dim3,
    /// What happened.
    pub fault: Fault,
}

/// What stopped a thread.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// It panicked, at this location and with this message.
    #[error("panicked at {0}: {1}")]
    Panic(Location, String),
    /// It waits at the first barrier, while an earlier thread waits at the second.
    #[error("waits at the barrier at {0}, while other threads wait at a different one, at {1}")]
    DivergentBarrier(Location, Location),
    /// It waits for the lanes in this mask, which wait for something else.
    #[error("waits for ever for lanes {0:#010x} of its warp, which wait elsewhere")]
    Deadlock(u32),
    /// It breaks a rule of the Hopper instruction at this location, or waits there for ever.
    #[error("at {0} {1}")]
    Instruction(Location, String),
    /// The system had no memory for its stack.
    #[error("could not get a stack: {0}")]
    NoStack(String),
    /// The system could not create the timer or the signal stack that preempts it and catches its
    /// stack overflow.
    #[error("could not get a timer and a signal stack: {0}")]
    NoTimer(String),
    /// It needed more stack than a thread has.
    #[error(
        "overflowed its stack of 1 MiB (32 MiB with tiles), by recursion or with large local variables"
    )]
    StackOverflow,
}
