//! The GPU's side of a [`Mailbox`].

use core::arch::asm;
use core::sync::atomic::{Ordering, fence};

use ferrokern_abi::{Dim3, FaultRecord, Mailbox, Text, Ticket};

/// The longest that a thread waits for the host. It is well below the few seconds after which the
/// watchdog of a GPU with a display kills a kernel.
const TIMEOUT_NANOSECONDS: u64 = 1_000_000_000;

/// A panic's message, in the form that a `Report` holds.
pub struct Message {
    pub text: *const u8,
    pub len: u32,
    pub numbers: [u64; 3],
    pub number_count: u32,
}

/// Reports a panic, unless the mailbox is full or another thread claims it first. If the host has
/// asked for it, the thread then waits for the host's answer, which keeps the launch from
/// finishing.
///
/// # Safety
/// The ticket must come from the host. The file name and the message must point at as many bytes as
/// their lengths say.
#[inline(always)]
pub unsafe fn post(ticket: &Ticket, place: impl FnOnce() -> FaultRecord, message: Message) {
    // SAFETY: the host never frees a mailbox.
    let mailbox = unsafe { &*(ticket.mailbox as *const Mailbox) };
    let number = mailbox.taken.load(Ordering::Relaxed) + 1;
    // The plain load saves most threads an atomic operation over PCIe.
    if mailbox.claimed.load(Ordering::Relaxed) >= number
        || mailbox.claimed.fetch_max(number, Ordering::Relaxed) >= number
    {
        return;
    }
    // SAFETY: this thread has won the claim, and the host reads nothing until it is posted.
    let report = unsafe { &mut *mailbox.report.get() };
    report.numbers[0] = message.numbers[0];
    report.numbers[1] = message.numbers[1];
    report.numbers[2] = message.numbers[2];
    report.number_count = message.number_count;
    // SAFETY: the caller guarantees the message's length.
    unsafe { copy_text(message.text, message.len, &mut report.message) };
    let place = place();
    (report.launch, report.kernel) = (ticket.launch, ticket.kernel);
    (report.line, report.column) = (place.line, place.column);
    // Copying a `Dim3` as a whole can give the kernel a stack frame, so this copies its fields.
    let copy = |to: &mut Dim3, from: &Dim3| (to.x, to.y, to.z) = (from.x, from.y, from.z);
    copy(&mut report.block, &place.block);
    copy(&mut report.thread, &place.thread);
    // SAFETY: the caller guarantees the name's length.
    unsafe { copy_text(place.file as *const u8, place.file_len, &mut report.file) };
    fence(Ordering::SeqCst);
    mailbox.posted.store(number, Ordering::Relaxed);
    // The host raises `wait_until` and then looks for a report. With a fence on each side, at least
    // one of the two sees what the other wrote.
    fence(Ordering::SeqCst);
    if ticket.launch <= mailbox.wait_until.load(Ordering::Relaxed) {
        let deadline = nanoseconds() + TIMEOUT_NANOSECONDS;
        while mailbox.answered.load(Ordering::Relaxed) < number && nanoseconds() < deadline {
            // SAFETY: it only pauses this thread.
            unsafe { asm!("nanosleep.u32 20000;", options(nostack)) };
        }
    }
}

/// Moves a panic that a kernel has left in its module's fault record to a mailbox, and clears the
/// record.
///
/// # Safety
/// The ticket must come from the host, and `record` must point at a module's fault record.
#[inline(always)]
pub unsafe fn forward(record: *mut FaultRecord, ticket: &Ticket) {
    let message = Message { text: core::ptr::null(), len: 0, numbers: [0; 3], number_count: 0 };
    // SAFETY: a claimed record holds the address and length of a name in its module.
    unsafe {
        // A launch on another stream may have claimed it, and not yet written it.
        if (*record).claimed != 0 && (*record).file != 0 {
            (*record).claimed = 0;
            post(ticket, || *record, message);
        }
    }
}

/// # Safety
/// `from` must point at `len` bytes.
#[inline(always)]
unsafe fn copy_text(from: *const u8, len: u32, to: &mut Text) {
    to.len = len.min(Text::CAPACITY as u32);
    for i in 0..to.len as usize {
        // The pragma is there because an unrolled loop would cost every kernel registers.
        // SAFETY: `i` is below both `len` and the capacity of `to`.
        unsafe {
            asm!(".pragma \"nounroll\";", options(nostack));
            to.bytes.as_mut_ptr().add(i).write(from.add(i).read());
        }
    }
}

#[inline(always)]
fn nanoseconds() -> u64 {
    let now;
    // SAFETY: it only reads a special register.
    unsafe { asm!("mov.u64 {}, %globaltimer;", out(reg64) now, options(nostack)) };
    now
}
