//! Tiles: small arrays that the threads of a block work on together.
//!
//! A kernel that uses tiles is written for one block, and says nothing of threads. A [`Tile`] is in
//! registers, a [`Shared`] tile is in shared memory, and [`Tiles`] gives each tile of an output to one
//! block. The library chooses the layouts and places the barriers.
//!
//! ```
//! use ferrokern_std::prelude::*;
//!
//! type Pixels = Shape2<32, 128>;
//!
//! #[kernel]
//! pub fn laplacian(u: View<f32, 2>, out: Tiles<f32, 2, Pixels>) {
//!     for out in out {
//!         let u = Shared::<_, Pixels, Shape2<1, 1>>::load(u, out.origin(), Edge::Wrap);
//!         out.store(Tile::from_fn(|at| {
//!             let around = [[-1, 0], [1, 0], [0, -1], [0, 1]].map(|step| *u.neighbour(at, step));
//!             around.iter().sum::<f32>() - 4.0 * u[at]
//!         }));
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! # Why it is sound
//!
//! - **Registers.** An item of a [`Tile`] belongs to one thread, which depends only on the shape. No method
//!   reads another thread's items but by a shuffle or through shared memory, and a tile is not `Send`.
//! - **Shared memory** is written only between two barriers, where none of the kernel's own code can read
//!   it. A [`Shared`] tile hands out only `&T`, and [`Shared::replace`] needs `&mut`, so no reference
//!   outlasts the next write:
//!
//!   ```compile_fail,E0502
//!   # use ferrokern_std::prelude::*;
//!   let mut shared = Tile::<f32, Shape1<8>>::splat(0.0).share();
//!   let first = &shared[[0]];
//!   shared.replace(Tile::splat(1.0));
//!   let _ = *first + 1.0;
//!   ```
//!
//!   Tiles that are alive together have different memory. A [`Histogram`] is written at any time, but only
//!   by atomics, and reading it consumes it.
//! - **Outputs.** Block `b` of `n` gets the tiles `b`, `b + n` and so on, and a thread stores only the items
//!   that it holds. Neither [`Tiles`] nor an [`OutputTile`] has a constructor or `Clone`, and splitting a
//!   tile consumes it at a barrier, so no item is written in two layouts at once:
//!
//!   ```compile_fail,E0382
//!   # use ferrokern_std::prelude::*;
//!   fn twice(out: Tiles<f32, 1, Shape1<512>>) {
//!       for out in out {
//!           let parts = out.split::<Shape1<256>>();
//!           out.store(Tile::splat(0.0));
//!       }
//!   }
//!   ```
//!
//!   As for an [`Output`](crate::Output), the host refuses overlap, and the lifetime ends with the launch.
//! - **Barriers.** The link step refuses a block-wide operation that only some threads may reach, and any
//!   operation on a tile inside a tile's closure. A thread that panics is missing at the next barrier, where the others end.
//! - **Closures** cannot change what they capture, because each thread would change a copy of its own:
//!
//!   ```compile_fail,E0594
//!   # use ferrokern_std::prelude::*;
//!   let mut sum = 0.0;
//!   Tile::<f32, Shape1<8>>::splat(1.0).for_each(|item| sum += item);
//!   ```
//!
//!   ```compile_fail,E0277
//!   # use ferrokern_std::prelude::*;
//!   let sum = core::cell::Cell::new(0.0);
//!   Tile::<f32, Shape1<8>>::splat(1.0).for_each(|item| sum.set(sum.get() + item));
//!   ```

mod across;
mod addresses;
#[cfg(target_os = "cuda")]
mod cells;
mod groups;
mod histogram;
mod key;
mod layout;
mod memory;
mod message;
mod origins;
mod output;
pub mod product;
mod pure;
mod radix;
mod rearrange;
mod reduce;
mod registers;
mod scan;
mod select;
mod shape;
mod shared;
mod sort;
mod source;
mod staging;
mod thin;
mod threads;
mod unaligned;
mod zip;

pub use across::{SCAN_PART, ScanOutput, SumsOutput, column_sums, scan_parts, scan_totals};
pub use histogram::{Histogram, Weight};
pub use key::Key;
pub use origins::{Origins, origins};
pub use output::{OutputTile, Parts, Tiles, TilesOfBlock};
pub use product::{Factor, Matrix, Operand, Operands, Products, Stacked, Sums};
pub use pure::Pure;
pub use registers::Tile;
pub use shape::{Shape, Shape1, Shape2, Shape3};
pub use shared::Shared;
pub use source::Edge;
pub use staging::LoadEach;
pub use thin::thin_product;
pub use threads::{THREADS, once};
pub use zip::Zip;
