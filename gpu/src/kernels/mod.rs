//! The `#[kernel]` functions: the instances that exist, and how each must be launched.

mod map;

pub use map::*;
