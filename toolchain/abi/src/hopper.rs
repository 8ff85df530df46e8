//! Hopper's instructions, as the device library hands them to the simulator.
//!
//! As on a GPU, they name places in shared memory by 32-bit addresses, which [`SharedMemory`] assigns.

use crate::MAX_TENSOR_MAP_RANK;
use crate::sim::{Site, Statics};

/// The type of the operands of a `wgmma`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `f16`, with sums in `f32`.
    F16,
    /// `bf16`, with sums in `f32`.
    Bf16,
    /// The upper 19 bits of an `f32`, with sums in `f32`.
    Tf32,
    /// `i8`, with sums in `i32`.
    I8,
    /// `f8e4m3`, with sums in `f32`.
    E4M3,
    /// `f8e5m2`, with sums in `f32`.
    E5M2,
}

/// Where the left operand of a `wgmma` is.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    /// In shared memory, with this descriptor.
    Shared(u64),
    /// In these registers of each thread.
    Registers([u32; 4]),
}

/// One `wgmma.mma_async`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    /// The type of both operands.
    pub format: Format,
    /// Its N.
    pub columns: u32,
    /// The left operand.
    pub a: Left,
    /// The descriptor of the right operand.
    pub b: u64,
    /// Whether A and B are K-major.
    pub is_k_major: [bool; 2],
    /// Whether it adds to the old sums.
    pub accumulates: bool,
}

/// What the 128 bytes of a tensor map hold on the simulator. Its axes start with the contiguous one.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct SimulatedMap {
    /// [`Self::MAGIC`], which tells it from a driver's encoding.
    pub magic: u64,
    /// The address of the array's first element.
    pub address: usize,
    /// The stride of each axis in bytes. The first is ignored.
    pub strides: [u64; MAX_TENSOR_MAP_RANK],
    /// The array's length along each axis.
    pub lengths: [u32; MAX_TENSOR_MAP_RANK],
    /// The box's length along each axis.
    pub box_lengths: [u32; MAX_TENSOR_MAP_RANK],
    /// The number of axes.
    pub rank: u32,
    /// The bytes in an element.
    pub element_size: u32,
    /// The width of the swizzle in bytes, or zero.
    pub swizzle: u32,
    /// It fills the 128 bytes.
    pub unused: [u32; 5],
}

impl SimulatedMap {
    /// The first word of every simulated map.
    pub const MAGIC: u64 = u64::from_le_bytes(*b"fk tmap1");
}

/// The two ends of a TMA copy.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TensorCopy {
    /// The array.
    pub map: *const SimulatedMap,
    /// The box's first element, with the contiguous axis first.
    pub corner: [i32; MAX_TENSOR_MAP_RANK],
    /// How many coordinates were given.
    pub rank: u32,
    /// The tile's address.
    pub tile: u32,
}

/// A `cp.async` that has read its source.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct SmallCopy {
    /// The address that it writes to.
    pub target: u32,
    /// How many of the bytes it writes.
    pub len: u32,
    /// What it has read.
    pub bytes: [u8; 16],
}

/// An instruction that the simulator runs for a thread. The functions in `ferrokern_std::hopper`
/// document the operands.
#[repr(C, u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Instruction {
    /// `mbarrier.init`.
    Init { barrier: u32, arrivals: u32 },
    /// `mbarrier.arrive`, with `expect_tx` of `bytes`.
    Arrive { barrier: u32, bytes: u32 },
    /// `mbarrier.arrive` in the cluster's block of this rank.
    ArriveInBlock { barrier: u32, block: u32 },
    /// `cp.async.mbarrier.arrive.noinc`. The barrier takes over the thread's pending copies.
    ArriveAfterCopies { barrier: u32, copies: *const SmallCopy, count: usize },
    /// `cp.async.wait_group`, for copies that a barrier has taken over.
    WaitForCopies,
    /// `mbarrier.try_wait`. It is in a loop, unless it `may_fail`.
    Wait { barrier: u32, parity: u32, may_fail: bool },
    /// `fence.proxy.async`.
    Fence,
    /// `cp.async.bulk.tensor` to this block's shared memory.
    Load { copy: TensorCopy, barrier: u32 },
    /// The same, to each block whose bit is set.
    Multicast { copy: TensorCopy, barrier: u32, blocks: u16 },
    /// `cp.async.bulk.tensor` to global memory, as a group of its own.
    Store { copy: TensorCopy },
    /// `cp.reduce.async.bulk.tensor`, which is such a store that adds `f32` atomically.
    Add { copy: TensorCopy },
    /// `cp.async.bulk.wait_group.read`.
    WaitForReads { pending: u32 },
    /// `bar.sync` if it `waits`, and otherwise `bar.arrive`.
    NamedBarrier { id: u32, threads: u32, waits: bool },
    /// `barrier.cluster.arrive` and `barrier.cluster.wait`.
    ClusterSync,
    /// `setmaxnreg`.
    SetRegisters { count: u32 },
    /// `wgmma.fence`.
    Begin,
    /// `wgmma.mma_async`.
    Multiply(Product),
    /// `wgmma.commit_group`.
    Commit,
    /// `wgmma.wait_group`.
    WaitForProducts { pending: u32 },
    /// Gives the first `count` accumulators the results of products that have been waited for.
    Settle { count: usize },
}

impl Instruction {
    /// The number of the first architecture that has it.
    pub const fn first_arch(&self) -> u32 {
        match self {
            Self::NamedBarrier { .. } | Self::Settle { .. } => 75,
            Self::Init { .. }
            | Self::Arrive { bytes: 0, .. }
            | Self::ArriveAfterCopies { .. }
            | Self::WaitForCopies
            | Self::Wait { may_fail: true, .. } => 80,
            _ => 90,
        }
    }
}

/// A thread's call of the simulator.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Request {
    /// What to do.
    pub instruction: Instruction,
    /// Where the kernel asks for it.
    pub site: Site,
    /// The simulator sets this if a wait has given up.
    pub has_failed: bool,
}

/// The two parts of a simulated block's shared memory. The dynamic part has the lower addresses, and
/// each byte's address is aligned as its pointer is, up to 1024.
#[derive(Clone, Copy, Debug)]
pub struct SharedMemory([(u32, *mut u8, usize); 2]);

impl SharedMemory {
    /// `dynamic` must be aligned to 1024 bytes.
    pub fn new(dynamic: *mut u8, dynamic_bytes: u32, statics: Statics) -> Self {
        const PAGE: u32 = 1024;
        // A gap follows the dynamic part, so that an access past its end is noticed.
        let after = PAGE + (dynamic_bytes + 1).next_multiple_of(PAGE);
        let statics = (after + statics.data.addr() as u32 % PAGE, statics.data, statics.size);
        Self([(PAGE, dynamic, dynamic_bytes as usize), statics])
    }

    /// The address of `pointer`, if it is in shared memory or at its end.
    pub fn address_of(&self, pointer: *const u8) -> Option<u32> {
        self.0.iter().find_map(|&(first, data, size)| {
            let offset = pointer.addr().wrapping_sub(data.addr());
            (offset <= size).then(|| first + offset as u32)
        })
    }

    /// The pointer to the `len` bytes at `address`, if all of them are in shared memory.
    pub fn pointer_to(&self, address: u32, len: usize) -> Option<*mut u8> {
        self.0.iter().find_map(|&(first, data, size)| {
            let offset = address.checked_sub(first)? as usize;
            (offset + len <= size).then(|| data.wrapping_add(offset))
        })
    }
}
