//! How a kernel that was compiled for the CPU talks to the simulator.
//!
//! The two may come from different compilers, so everything here is `repr(C)`.

use crate::Dim3;

/// One launch parameter, as the driver would take it.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Argument {
    /// The parameter's bytes.
    pub data: *const u8,
    /// How many there are.
    pub size: usize,
}

impl Argument {
    /// The bytes of `value`, which must outlive the launch call.
    pub const fn of<T>(value: &T) -> Self {
        Self { data: core::ptr::from_ref(value).cast(), size: size_of::<T>() }
    }
}

/// What one simulated thread knows about itself.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Thread {
    /// The thread's position in its block.
    pub thread_idx: Dim3,
    /// The block's position in the grid.
    pub block_idx: Dim3,
    /// Threads per block.
    pub block_dim: Dim3,
    /// Blocks in the grid.
    pub grid_dim: Dim3,
    /// The block's dynamic shared memory.
    pub shared: *mut u8,
    /// The size of the block's dynamic shared memory.
    pub shared_bytes: u32,
    /// The block's memory for reductions.
    pub scratch: *mut BlockScratch,
}

/// The memory through which the warps of one block combine their results.
#[repr(C, align(16))]
pub struct BlockScratch([u8; 1040]);

/// The simulator's services. A waiting function returns `false` when the launch was abandoned;
/// the kernel must then unwind to its entry point.
#[repr(C)]
pub struct Runtime {
    /// Waits for every live thread of the block. `site` tells one barrier in the source from
    /// another.
    pub barrier: unsafe extern "C" fn(site: &Site) -> bool,
    /// Waits for the lanes in `mask`, then copies the `size` bytes that each gave at `value` to
    /// its place among the 32 at `gathered`. The lanes that took part are written to `present`.
    pub warp_gather: unsafe extern "C" fn(
        mask: u32,
        value: *const u8,
        size: usize,
        gathered: *mut u8,
        present: &mut u32,
    ) -> bool,
    /// Reports the calling thread's panic. A line of zero says that its place is not known.
    pub panicked: unsafe extern "C" fn(site: &Site, message: *const u8, message_len: usize),
}

/// A place in a kernel's source.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Site {
    /// The file's name, in UTF-8.
    pub file: *const u8,
    /// The length of the file's name.
    pub file_len: usize,
    /// The line, counted from one.
    pub line: u32,
    /// The column, counted from one.
    pub column: u32,
}

/// Runs one thread of a kernel, given its launch parameters.
pub type Entry = unsafe extern "C" fn(
    runtime: &'static Runtime,
    thread: &Thread,
    arguments: *const Argument,
    count: usize,
);

/// The memory that stands in for a library's shared statics.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Statics {
    /// Its first byte.
    pub data: *mut u8,
    /// Its size, which is zero if there are none.
    pub size: usize,
}

/// What a shared library of kernels exports besides their entry points.
///
/// Its threads never unwind. One that panics, overflows its stack or is interrupted is discarded
/// where it stands, and so are the others of its launch. No destructor runs, as on a GPU.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Library {
    /// Its shared statics.
    pub statics: Statics,
    /// For a signal handler that has interrupted one of its threads. Calls `pause`, during which
    /// other threads may run, unless the thread holds a lock that they could need.
    pub preempt: unsafe extern "C" fn(pause: unsafe extern "C" fn()) -> bool,
    /// Clears what discarded threads have left in the calling system thread's local variables.
    pub recover: unsafe extern "C" fn(),
}

impl Library {
    /// The name of the `extern "C" fn() -> Library` to call once, before the first launch.
    pub const SYMBOL: &str = "ferrokern_library";
}
