//! The built-in kernels of ferrokern.
//!
//! They use only the public interface of `ferrokern-std`. The crate is compiled twice: to PTX by
//! ferrokern's build script, and for the CPU, where the host library takes from it the kernels'
//! parameter types, the element operations for `cpu`, and with the feature `sim` the kernels' entry
//! points for the simulator.
//!
//! Every function is inlined on the GPU. A few that each kernel calls in many unrolled places are
//! never inlined on the CPU, where that would only lengthen the build.
//!
//! Each unsafe kernel takes a *job*, a struct that the host fills in, and cannot panic. The safe kernels
//! take arrays and have bounds checks, as a user's do.
#![no_std]
// Counted loops over register arrays mirror the arithmetic, and unroll most reliably.
#![allow(clippy::needless_range_loop)]

mod access;
pub mod axes;
#[macro_use]
pub mod element;
#[cfg(feature = "builtins")]
pub mod draw;
#[cfg(all(feature = "builtins", any(target_os = "cuda", feature = "sim")))]
pub mod kernels;
pub mod map;
#[cfg(feature = "builtins")]
mod math;
#[cfg(feature = "builtins")]
pub mod matmul;
#[cfg(feature = "builtins")]
pub mod order;
pub mod reduce;
#[cfg(feature = "builtins")]
pub mod scan;

use ferrokern_std::thread;

/// Threads per block, in every kernel but those for tensor cores.
pub const THREADS: u32 = 256;

/// The items of a mask that one block compacts.
pub const COMPACTION_TILE: usize = 4096;

/// This thread's position in a grid of blocks of [`THREADS`], which may pass 2^32.
#[inline(always)]
fn global_thread() -> u64 {
    u64::from(thread::block_idx_x()) * u64::from(THREADS) + u64::from(thread::thread_idx_x())
}

/// This crate's sources. Closures are compiled against them, without the feature `builtins`.
#[cfg(all(feature = "builtins", not(target_os = "cuda")))]
pub const SOURCES: include_dir::Dir<'static> = include_dir::include_dir!("$CARGO_MANIFEST_DIR/src");
