//! The host's side of a [`Mailbox`].

use std::sync::atomic::Ordering;

use ferrokern_abi::signature::Signature;
use ferrokern_abi::{Mailbox, Text};
use ferrokern_sim::Location;

use crate::base::{Panic, Result};
use crate::driver::Gpu;

/// Pinning memory is slow, so several mailboxes are made at once.
const BATCH: usize = 16;

/// What the panic tracker needs to know about a kernel that can panic.
#[derive(Clone, Copy)]
pub struct TrackedKernel {
    /// Each kernel has its own, so the address identifies the kernel.
    pub signature: &'static Signature,
    /// Whether it may print through the driver, which writes that output when the host next waits.
    pub uses_printf: bool,
    /// Whether it is a built-in one that panics only at an index that is out of range.
    pub checks_indices: bool,
}

impl PartialEq for TrackedKernel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.signature, other.signature)
    }
}

pub struct Inbox(&'static Mailbox);

// SAFETY: an inbox is the only handle on its mailbox, and any thread may use pinned memory.
unsafe impl Send for Inbox {}

impl Inbox {
    pub fn allocate(gpu: &Gpu) -> Result<Vec<Self>> {
        let first = gpu.pin(BATCH * size_of::<Mailbox>())? as *mut Mailbox;
        // SAFETY: the memory is new, large enough and never freed, and zeros are an empty mailbox.
        let mailboxes = unsafe {
            first.write_bytes(0, BATCH);
            std::slice::from_raw_parts(first, BATCH)
        };
        Ok(mailboxes.iter().map(Self).collect())
    }

    /// With unified addressing, the GPU finds pinned memory at the host's address.
    pub fn address(&self) -> u64 {
        std::ptr::from_ref(self.0) as u64
    }

    fn posted(&self) -> u32 {
        self.0.posted.load(Ordering::SeqCst)
    }

    pub fn is_full(&self) -> bool {
        self.posted() != self.0.taken.load(Ordering::Relaxed)
    }

    /// Makes a GPU thread that panics in this launch, or in an earlier one, wait for
    /// [`answer`](Self::answer).
    pub fn hold_until_answered(&self, launch: u64) {
        if launch > self.held_until() {
            self.0.wait_until.fetch_max(launch, Ordering::SeqCst);
        }
    }

    pub fn held_until(&self) -> u64 {
        self.0.wait_until.load(Ordering::Relaxed)
    }

    /// Lets the GPU thread that has reported a panic exit.
    pub fn answer(&self) {
        self.0.answered.store(self.posted(), Ordering::Release);
    }

    pub fn clear(&self) {
        self.answer();
        self.0.taken.store(self.posted(), Ordering::Release);
    }

    /// The panic and the number of its launch. The mailbox must be full.
    pub fn read(&self, kernels: &[TrackedKernel]) -> (Panic, u64) {
        // SAFETY: no GPU thread writes a full mailbox, and any bytes are a valid report.
        let report = unsafe { self.0.report.get().read_volatile() };
        let mut message = text(&report.message);
        for number in report.numbers.iter().take(report.number_count as usize) {
            message = message.replacen("{}", &number.to_string(), 1);
        }
        let kernel = kernels.get(report.kernel as usize);
        let (line, column) = (report.line, report.column);
        let panic = Panic {
            kernels: kernel.iter().map(|kernel| kernel.signature.name.clone()).collect(),
            place: Some(Location { file: text(&report.file), line, column }),
            block: report.block,
            thread: report.thread,
            message: Some(message).filter(|message| !message.is_empty()),
            is_promised: false,
            is_bad_index: kernel.is_some_and(|kernel| kernel.checks_indices),
        };
        (panic, report.launch)
    }
}

fn text(text: &Text) -> String {
    String::from_utf8_lossy(&text.bytes[..Text::CAPACITY.min(text.len as usize)]).into()
}
