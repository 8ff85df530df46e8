//! The launches that share a mailbox, and what is known of a panic among them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use ferrokern_abi::Ticket;

use super::inbox::{Inbox, TrackedKernel};
use crate::base::Panic;
use crate::runtime::stream::{Stream, StreamPosition};

/// The operating system's id for a thread. Unlike a `pthread_t`, it is not reused as soon as the
/// thread ends.
pub type ThreadId = i64;

pub fn current_thread() -> ThreadId {
    thread_local!(static ID: Cell<ThreadId> = const { Cell::new(0) });
    if ID.get() == 0 {
        // SAFETY: this system call takes no arguments, and cannot fail.
        ID.set(unsafe { libc::syscall(libc::SYS_gettid) });
    }
    ID.get()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// One thread's launches on one stream. Those that write another library's memory are kept
    /// apart, so that a panic that needs an interruption never finds the mailbox full of one that
    /// does not.
    Launches { is_exposed: bool },
    /// The replays of one of our graphs.
    Graph,
    /// Launches in another library's CUDA graph, which may run them at any time and on any stream.
    Captured,
}

/// Who is to raise a panic that has been reported.
#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    /// Any wait that depends on it.
    ByWait,
    /// The monitor will interrupt a thread, unless a wait is faster.
    Urgent,
    /// The monitor has interrupted this thread.
    Promised(ThreadId),
}

/// A panic that is in the mailbox.
pub struct Pending {
    pub panic: Panic,
    pub launch: u64,
    pub delivery: Delivery,
    seen: Instant,
}

impl Pending {
    /// The time since the host first saw it.
    pub fn age(&self) -> Duration {
        self.seen.elapsed()
    }
}

pub struct Channel {
    pub inbox: Inbox,
    pub purpose: Purpose,
    /// The thread that launched last.
    pub thread: ThreadId,
    /// The handle of the stream, unless the launches may be on several.
    pub stream: Option<usize>,
    /// The kernels that may still report, by the numbers on their tickets.
    pub kernels: Vec<TrackedKernel>,
    /// The position in the stream after the last launch.
    pub last: Option<StreamPosition>,
    /// The number of the last launch.
    pub launch: u64,
    /// The thread that is in one of our waits, and will raise any panic that comes.
    pub waiter: Option<ThreadId>,
    is_reserved: bool,
    pending: Option<Pending>,
}

impl Channel {
    pub fn new(inbox: Inbox) -> Self {
        Self {
            inbox,
            purpose: Purpose::Graph,
            thread: 0,
            stream: None,
            kernels: Vec::new(),
            last: None,
            launch: 0,
            waiter: None,
            is_reserved: false,
            pending: None,
        }
    }

    /// Whether the current thread's launches for `purpose` on `stream` belong here.
    pub fn serves(&self, stream: &Stream, purpose: Purpose) -> bool {
        let is_own = self.purpose == purpose && self.thread == current_thread();
        match purpose {
            Purpose::Launches { .. } => is_own && self.stream == Some(stream.handle()),
            Purpose::Graph => false,
            Purpose::Captured => is_own,
        }
    }

    /// Whether any of its launches may not have ended yet.
    pub fn may_be_running(&self) -> bool {
        self.purpose == Purpose::Captured || self.last.as_ref().is_some_and(|it| !it.is_complete())
    }

    /// Whether its launches have ended and it holds no panic, so that it can be reused.
    pub fn is_free(&self) -> bool {
        !self.is_reserved && !self.may_be_running() && !self.inbox.is_full()
    }

    pub fn reserve(&mut self, purpose: Purpose, launch: u64) -> Ticket {
        if self.is_free() {
            self.kernels.clear();
            self.waiter = None;
        }
        (self.purpose, self.launch, self.is_reserved) = (purpose, launch, true);
        Ticket { mailbox: self.inbox.address(), launch, kernel: 0 }
    }

    pub fn release(&mut self) {
        self.is_reserved = false;
    }

    pub fn number_of(&mut self, kernel: TrackedKernel) -> u64 {
        let known = self.kernels.iter().rposition(|known| *known == kernel);
        known.unwrap_or_else(|| {
            self.kernels.push(kernel);
            self.kernels.len() - 1
        }) as u64
    }

    /// Notes that the current thread is about to launch on `stream`. `exposed` is the launch's
    /// number if a panic in it must wait for the monitor, because another library can read its output.
    pub fn begin(&mut self, stream: &Stream, exposed: Option<u64>) {
        let handle = Some(stream.handle());
        let is_known = self.stream == handle || !(self.may_be_running() || self.inbox.is_full());
        self.stream = handle.filter(|_| is_known && self.purpose != Purpose::Captured);
        self.thread = current_thread();
        if let Some(launch) = exposed {
            self.inbox.hold_until_answered(launch);
        }
    }

    pub fn pending(&mut self) -> Option<&mut Pending> {
        if self.pending.is_none() && self.inbox.is_full() {
            let (panic, launch) = self.inbox.read(&self.kernels);
            let is_held = launch <= self.inbox.held_until();
            let delivery = if is_held { Delivery::Urgent } else { Delivery::ByWait };
            self.pending = Some(Pending { panic, launch, delivery, seen: Instant::now() });
        }
        self.pending.as_mut()
    }

    /// The number of the launch whose panic has been seen, if there is one.
    pub fn launch_that_panicked(&self) -> Option<u64> {
        self.pending.as_ref().map(|pending| pending.launch)
    }

    /// Takes the panic, and makes room for the next.
    pub fn take(&mut self) -> Option<Panic> {
        self.pending()?;
        self.inbox.clear();
        let Pending { panic, delivery, .. } = self.pending.take()?;
        Some(Panic { is_promised: delivery == Delivery::Promised(current_thread()), ..panic })
    }
}
