//! How a kernel that was compiled for the race detector reports its accesses to the simulator.

/// What a thread does.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// A read that is not atomic.
    Read,
    /// A write that is not atomic.
    Write,
    /// An atomic load.
    Load,
    /// An atomic store.
    Store,
    /// An atomic read-modify-write.
    Update,
    /// A compare-and-swap that has succeeded.
    Exchanged,
    /// A compare-and-swap that has failed.
    NotExchanged,
    /// A fence that counts only within the block.
    BlockFence,
    /// Any other fence.
    DeviceFence,
    /// It frees memory on the heap, which another thread may then allocate.
    Free,
    /// It is about to hand an instruction to the simulator, which needs only its call stack.
    Instruction,
}

/// One action of the running thread.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// What it does.
    pub action: Action,
    /// The first byte that it touches, or zero for a fence.
    pub address: usize,
    /// How many bytes it touches.
    pub size: usize,
    /// Whether its memory ordering is `Acquire` or stronger.
    pub acquires: bool,
    /// Whether its memory ordering is `Release` or stronger.
    pub releases: bool,
    /// The frame pointer of the function that reports it.
    pub frame: usize,
}

/// What the simulator answers to an [`Event`].
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Reply {
    /// The address after the thread's stack, or zero. Accesses to a stack need not be reported.
    pub stack_end: usize,
    /// Whether the thread is polling an atomic, and should call [`spin`](crate::sim::Runtime::spin).
    pub is_spinning: bool,
}

/// Records an event. The thread must not be preempted during the call.
pub type Tracer = unsafe extern "C" fn(event: &Event) -> Reply;
