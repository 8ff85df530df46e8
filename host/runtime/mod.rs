//! Devices, streams, memory, arrays and graphs, and the way from a GPU's panic to its caller.
//!
//! This layer orders work and keeps its memory alive. It does not know what the work computes.

mod array;
pub mod device;
pub mod graph;
pub mod memory;
pub mod panics;
mod stream;
mod timestamp;
pub mod transfer;

pub use array::{DynArray, ELEMENT_COPY, Lender, NOT_IN_A_GRAPH};
pub use graph::Graph;
pub use stream::Stream;
pub use timestamp::Timestamp;
