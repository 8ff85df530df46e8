//! Who owns an array's bytes, and when those bytes may be reused.

mod deferred;
mod pinned;
mod pool;
mod readback;
mod sharing;
mod storage;
mod system;
mod usage;

pub use deferred::{DeferredDrops, Owner};
pub use pinned::StagingBuffers;
pub use pool::{MemoryInfo, on_out_of_memory};
pub use readback::Readback;
pub use sharing::order_unless_captured;
pub use storage::{Origin, Storage};
pub use usage::Access;
