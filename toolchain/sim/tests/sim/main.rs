//! Runs real `#[kernel]` functions through `Launch`.

mod arrays;
mod atomics;
mod barriers;
mod faults;
mod indices;
mod launch;
mod parameters;
mod shared_memory;
mod tiles;
mod unroll;
mod warps;
