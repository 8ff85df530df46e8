//! The interface for Rust: the element type is in an array's type, and borrows say who may write.
//!
//! # Why it is sound
//!
//! - Work that writes an array takes it by `&mut`, so no other thread can be queueing work on it.
//!   Work that is already queued is ordered by the array itself, and keeps its memory from reuse.
//! - A [`Graph`](crate::Graph) is the exception, since it writes arrays that it does not borrow. So
//!   a replay is queued, or on `cpu` and `sim` run, while no other work is; see `graph`.
//! - No new array is given out before work that fills it has been queued. The exception is
//!   [`Array::empty`], where the memory already holds valid items.
//! - An item has no padding, so every byte of an array is initialised, and a kernel keeps it so.

pub mod access;
pub mod array;
mod bitcast;
pub mod element;
pub mod elementwise;
pub mod foreign;
mod graph;
mod host;
mod item;
pub mod launcher;
pub mod matmul;
#[cfg(feature = "ndarray")]
mod ndarray;
pub mod operand;
pub mod primitives;
pub mod reductions;
mod views;

use graph::between_replays;

use crate::base::Result;
use crate::ops::Planned;
use crate::runtime::Stream;
use crate::typed::access::Writable;
use crate::typed::array::Array;
use crate::typed::element::Value;

fn run<T: Value>(stream: &Stream, plan: &impl Planned) -> Result<Array<T>> {
    Array::filled_by(stream, plan.shape(), |out| plan.run(stream, out))
}

fn run_into<T>(
    stream: &Stream,
    plan: &impl Planned,
    out: &mut Array<T, impl Writable>,
) -> Result<()> {
    between_replays(|| plan.run(stream, &out.untyped))
}
