//! Products of tiles on tensor cores, for kernels such as a linear layer or flash attention.
//!
//! The kernel is a sequential loop. It loads each [`Operand`] from a parameter of the type [`Operands`],
//! multiplies two of them into a [`Matrix`] in registers, and stores that to its [`Products`].
//!
//! ```
//! use ferrokern_std::prelude::*;
//!
//! #[kernel]
//! pub fn matmul(
//!     mut a: Operands<bf16, 2, Shape2<128, 64>>,
//!     mut b: Operands<bf16, 2, Shape2<64, 128>>,
//!     out: Products<f32, 2, Shape2<128, 128>>,
//! ) {
//!     for out in out {
//!         let [row, column] = out.origin();
//!         let mut sum = Matrix::splat(0.0);
//!         for k in (0..a.shape()[1]).step_by(64) {
//!             sum.add_product(&a.load([row, k]), &b.load([k, column]));
//!         }
//!         out.store(&sum);
//!     }
//! }
//! # fn main() {}
//! ```
//!
//! # How it runs
//!
//! The kernel's body runs in two roles. In the *producer*, a load starts a copy into the next stage of a
//! ring in shared memory, and every operation on a matrix does nothing, so it runs ahead. In the
//! *consumers*, a load waits for that copy, and dropping the operand releases its stage.
//!
//! On the CPU, what only `sim` runs is marked as cold. It would otherwise be unrolled, and slow to compile.
//!
//! # Why it is sound
//!
//! - **All threads take the same path.** No method hands out an item of a matrix but to a closure, which
//!   cannot change what it captures. So the code outside closures sees only the parameters, the block's
//!   tiles and arrays that nothing writes. The link step refuses a kernel that reads its thread's position,
//!   or that has an atomic, a print or an allocation outside a closure.
//! - **No wait is for ever.** An operand borrows its parameter, so a kernel holds at most one stage of each
//!   ring, and in a long ring also the one before it. The producer therefore waits only for the release of
//!   earlier loads, all of which it has started.
//!
//!   ```compile_fail,E0499
//!   # use ferrokern_std::prelude::*;
//!   fn two(mut x: Operands<f16, 2, Shape2<64, 64>>) {
//!       let (first, second) = (x.load([0, 0]), x.load([64, 0]));
//!       first.times(&second);
//!   }
//!   ```
//! - **A product's operands outlast it**, and its sums cannot be read early. `add_product` may return before
//!   the tensor cores are done, so it marks them all: a reader of the sums then waits, and a stage is released
//!   only after a later wait. Where sums are moved meanwhile, ptxas sees that, and runs the products one by
//!   one. The other calls borrow them until the end:
//!
//!   ```compile_fail,E0502
//!   # use ferrokern_std::prelude::*;
//!   fn early(mut x: Operands<f16, 2, Shape2<64, 64>>, mut sum: Matrix<f32, 64, 64>) {
//!       let x = x.load([0, 0]);
//!       sum.add_product_while(&x, &x, || sum.row_sum());
//!   }
//!   ```
//! - **Outputs.** Each tile goes to one block, each of its items to one thread, and storing consumes it.
//!   [`Sums`] cannot be read, and every addition to them is atomic.
//! - **The scratch** holds one operand at a time, which the link step checks. A warp writes it only when all have
//!   read the last, and reads it only when all have written.
//! - **Panics.** A warp must not end while the rest of its warpgroup issues `wgmma`. So a thread that has
//!   reported a panic goes on to the end of its closure, where the warpgroup looks for such threads, and
//!   they end together. The producer then lets its copies land, and tells the other consumers.

mod barrier;
mod boxes;
mod chunks;
#[cfg_attr(target_os = "cuda", path = "gpu.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "cpu.rs")]
mod current;
mod fragments;
mod lease;
mod load;
mod matrix;
mod multiply;
mod operand;
mod operands;
mod operators;
mod products;
mod reduce;
mod roles;
mod schedule;
mod scratch;
mod signals;
mod stage;
mod store;
mod sums;

pub use matrix::Matrix;
pub use multiply::{Factor, Left};
pub use operand::Operand;
pub use operands::{Operands, Stacked};
pub use operators::Broadcast;
pub use products::{ProductTile, Products, ProductsOfBlock};
pub(super) use roles::{is_pipelined, once};
pub use sums::Sums;
#[doc(hidden)]
pub use {roles::play_roles, stage::Staged};
