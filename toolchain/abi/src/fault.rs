//! How a panic gets from a GPU thread to the host.
//!
//! Stored PTX depends on all of these layouts, so none may change within a format version.

use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicU32, AtomicU64};

use crate::Dim3;

/// Where a kernel first panicked, in a launch that has no [`Ticket`]. Each PTX module that can
/// panic has one, as a global.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct FaultRecord {
    /// Zero until a thread claims the record.
    pub claimed: u32,
    /// The line of the panic, counted from one.
    pub line: u32,
    /// The column of the panic, counted from one.
    pub column: u32,
    /// The length of the file's name, in bytes.
    pub file_len: u32,
    /// The device address of the file's name, in UTF-8.
    pub file: u64,
    /// The block that panicked.
    pub block: Dim3,
    /// The thread that panicked.
    pub thread: Dim3,
}

impl FaultRecord {
    /// The name of the global.
    pub const SYMBOL: &str = "FERROKERN_FAULT";
}

/// Tells a kernel which launch it is, and where to report a panic.
///
/// It is an extra launch parameter, which the host appends as it loads the PTX. Stored PTX does not
/// have it, so any CUDA program can launch that PTX with the parameters that the source shows.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    /// The address of a [`Mailbox`].
    pub mailbox: u64,
    /// The launch's sequence number, which increases with each launch.
    pub launch: u64,
    /// The id that the host has given the kernel.
    pub kernel: u64,
}

impl Ticket {
    /// The name of the launch parameter.
    pub const PARAMETER: &str = "__ferrokern_ticket";
    /// The prefix that comments out each instruction that needs the parameter, in stored PTX.
    pub const DISABLED: &str = "//with a ticket: ";
}

/// Host memory that is mapped into the GPU, and holds one [`Report`] at a time.
///
/// Reports are numbered from one. The GPU's atomic operations are not atomic with respect to the
/// host, so each word is written by only one side. The two sides' words are a cache line apart.
#[repr(C)]
pub struct Mailbox {
    /// The number of the last report that the host has taken. Until it takes the next one, further
    /// panics are dropped.
    pub taken: AtomicU32,
    /// The number of the last report that the host has answered. The thread that posted it may stop
    /// waiting.
    pub answered: AtomicU32,
    /// A thread waits for an answer if its [`Ticket::launch`] is at most this.
    pub wait_until: AtomicU64,
    _gap: [u8; 128],
    /// The number of the last report that a thread has won the right to write.
    pub claimed: AtomicU32,
    /// The number of the last report that is complete.
    pub posted: AtomicU32,
    /// A thread writes this after it raises `claimed`, and before it raises `posted`.
    pub report: UnsafeCell<Report>,
    _gap_to_next: [u8; 128],
}

/// Everything that the host learns about a panic. Reading it needs no driver call.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Report {
    /// From the [`Ticket`].
    pub launch: u64,
    /// From the [`Ticket`].
    pub kernel: u64,
    /// The first `number_count` of these replace the `{}` placeholders in the message.
    pub numbers: [u64; 3],
    /// How many numbers there are.
    pub number_count: u32,
    /// The line of the panic, counted from one.
    pub line: u32,
    /// The column of the panic, counted from one.
    pub column: u32,
    /// The block that panicked.
    pub block: Dim3,
    /// The thread that panicked.
    pub thread: Dim3,
    /// The name of the source file.
    pub file: Text,
    /// Empty if the message would have had to be formatted.
    pub message: Text,
}

/// A string, truncated to a fixed capacity.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Text {
    /// How many of the bytes are in use.
    pub len: u32,
    /// UTF-8, perhaps cut off in the middle of a character.
    pub bytes: [u8; Self::CAPACITY],
}

impl Text {
    /// The most bytes that are kept.
    pub const CAPACITY: usize = 1024;
}
