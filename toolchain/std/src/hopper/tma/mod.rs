//! The Tensor Memory Accelerator (TMA), which copies boxes of an array to and from shared memory.
//!
//! One thread starts a copy, and the hardware does the rest. A load fills the part of a box that
//! lies outside the array with zeros, and a store leaves that part out.
//!
//! TMA finds an array through a *tensor map*. A kernel takes an [`InputMap`] or an [`OutputMap`],
//! its caller passes an array, and the launch encodes the map.
//!
//! ```
//! use ferrokern_std::hopper::Barrier;
//! use ferrokern_std::hopper::tma::{self, Box2d, InputMap, OutputMap};
//! use ferrokern_std::prelude::*;
//!
//! type Tile = Box2d<64, 32>;
//!
//! /// Copies one tile of `x` in each block.
//! #[kernel(block = 1, shared_bytes = 64 * 32 * 4 + 8)]
//! pub fn copy(x: InputMap<f32, 2, Tile>, out: OutputMap<f32, 2, Tile>) {
//!     let corner = [thread::block_idx_y() as i32 * 64, thread::block_idx_x() as i32 * 32];
//!     let tile = shared::dynamic_shared_mem::<f32>();
//!     // SAFETY: the block has one thread, and its shared memory holds a tile and then a barrier.
//!     unsafe {
//!         let arrived = &*tile.add(64 * 32).cast::<Barrier>();
//!         arrived.init(1);
//!         Barrier::publish();
//!         arrived.arrive_expecting(x.box_bytes());
//!         x.load(corner, tile, arrived);
//!         arrived.wait(0);
//!         out.store(corner, tile);
//!         tma::wait_for_reads::<0>();
//!     }
//! }
//! # fn main() {}
//! ```

mod box_shape;
mod parameter;
mod tensor_map;

pub use box_shape::{Box2d, BoxShape};
#[doc(hidden)]
pub use parameter::MapShape;
pub use parameter::{InputMap, OutputMap};
pub use tensor_map::{Corner, TensorMap};

/// Orders this thread's reads and writes of shared memory before what TMA and the tensor cores do
/// with it later. A barrier alone does not.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn fence() {
    // SAFETY: a fence only orders accesses.
    unsafe { instruction!(Fence => "fence.proxy.async.shared::cta;") }
}

/// Waits until all but the last `PENDING` stores of this thread have read their tiles.
#[inline(always)]
#[cfg_attr(not(target_os = "cuda"), track_caller)]
pub fn wait_for_reads<const PENDING: u32>() {
    // SAFETY: a store needs no other thread in order to finish, so the wait ends.
    unsafe {
        instruction!(
            WaitForReads { pending: PENDING } => "cp.async.bulk.wait_group.read {};", const PENDING
        )
    }
}
