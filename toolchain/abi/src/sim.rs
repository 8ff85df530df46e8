//! How a kernel that was compiled for the CPU talks to the simulator.
//!
//! The two may come from different compilers, so everything here is `repr(C)`.

use crate::Dim3;
use crate::hopper::Request;
use crate::trace::Tracer;

/// The size of a simulated thread's stack. It is twice what a GPU allows, and only the pages that a
/// thread touches take memory.
pub const STACK_BYTES: usize = 1 << 20;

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
    /// The number of the simulated architecture, such as 90.
    pub arch: u32,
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
    /// Waits for the lanes in `mask`, then copies the `size` bytes at each lane's `value` to that
    /// lane's slot among the 32 at `gathered`. The mask of the lanes that took part is written to
    /// `present`.
    pub warp_gather: unsafe extern "C" fn(
        mask: u32,
        value: *const u8,
        size: usize,
        gathered: *mut u8,
        present: &mut u32,
    ) -> bool,
    /// Lets other threads run, because the calling thread is waiting for one of them to write.
    pub spin: unsafe extern "C" fn() -> bool,
    /// Runs one of Hopper's instructions, and waits if that does. `sums` must point at the thread's
    /// accumulators if the instruction has any, and the pointers in it must be valid.
    pub hopper: unsafe extern "C" fn(request: *mut Request, sums: *mut u32) -> bool,
    /// Reports the calling thread's panic. A line of zero means that its location is unknown.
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

/// The host memory that holds a library's shared statics on the CPU.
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
/// The library's threads never unwind. One that panics, overflows its stack or is interrupted is
/// discarded at once, and so are the other threads of its launch. As on a GPU, no destructor runs.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Library {
    /// Its shared statics.
    pub statics: Statics,
    /// A signal handler calls this when it has interrupted one of the library's threads. It calls
    /// `pause`, during which other threads may run, unless the thread holds a lock that they could
    /// need. It returns whether it paused.
    pub preempt: unsafe extern "C" fn(pause: unsafe extern "C" fn()) -> bool,
    /// Clears what discarded threads have left in the calling system thread's local variables.
    pub recover: unsafe extern "C" fn(),
    /// Sets the function that gets what its kernels print.
    pub print_to: extern "C" fn(Printer),
    /// Sets the function that gets its kernels' accesses, if it was compiled for the race detector.
    pub trace_to: extern "C" fn(Tracer),
}

/// Takes one of the messages that [`print`](crate::print) describes.
pub type Printer = unsafe extern "C" fn(message: *const u8, len: usize);

impl Library {
    /// The name of the `extern "C" fn() -> Library` to call once, before the first launch.
    pub const SYMBOL: &str = "ferrokern_library";
}
