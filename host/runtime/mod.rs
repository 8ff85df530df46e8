//! Devices, streams, memory, arrays and graphs, and the path from a GPU's panic to its caller.
//!
//! This layer orders work and keeps its memory alive. It does not know what the work computes.
//!
//! Each module here adds to [`Device`](crate::Device) and [`Stream`] the methods that are its
//! business, and keeps its own state for each device. From the bottom up they are `device`, `lineage`,
//! `stream`, `memory`, `printing`, `panics`, `ordering` and `array`, and then `graph`, `timestamp` and
//! `transfer`.

mod array;
mod device;
pub mod graph;
mod lineage;
pub mod memory;
mod ordering;
pub mod panics;
pub mod printing;
mod stream;
mod timestamp;
pub mod transfer;

pub use array::{DynArray, ELEMENT_COPY, ForeignMemory, NOT_IN_A_GRAPH};
pub use graph::Graph;
pub use ordering::ordered;
pub use stream::{Allocator, Stream};
pub use timestamp::Timestamp;
