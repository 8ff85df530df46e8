//! What a panic does on the GPU.
//!
//! A `trap` would destroy the CUDA context, and with it other libraries' work. So the first thread
//! to panic reports to the host, and every thread that panics simply exits.
//!
//! The link step inlines every panic up to its call of [`ferrokern_report_panic`]. A message that
//! needs formatting is then dead code, and so is `core::fmt`.

use core::panic::{Location, PanicInfo};
use core::sync::atomic::{AtomicU32, Ordering};

use ferrokern_abi::{FaultRecord, Ticket};

use super::mailbox::{self, Message};
use crate::Dim3;

#[unsafe(no_mangle)]
static mut FERROKERN_FAULT: FaultRecord = FaultRecord {
    claimed: 0,
    line: 0,
    column: 0,
    file_len: 0,
    file: 0,
    block: Dim3::new(0, 0, 0),
    thread: Dim3::new(0, 0, 0),
};

unsafe extern "C" {
    /// The launch's ticket, if it has one. The link step defines this.
    safe fn ferrokern_ticket() -> Option<&'static Ticket>;
}

#[panic_handler]
fn on_panic(info: &PanicInfo<'_>) -> ! {
    let location = info.location().unwrap_or(Location::caller());
    panic_at(location, info.message().as_str().unwrap_or(""), [])
}

/// Panics with a message in which the host replaces each `{}` by one of the `numbers`. A third
/// number must be below 256, as an axis is.
#[inline(always)]
pub fn panic_at<const N: usize>(location: &Location<'_>, text: &str, numbers: [usize; N]) -> ! {
    const { assert!(N <= 3) };
    let number = |i: usize| numbers.get(i).map_or(0, |&number| number as u64);
    // The message is truncated anyway, so its length needs only 16 bits. The other 16 hold the
    // count and the third number.
    let packed = text.len().min(0xffff) as u32 | (N as u32) << 16 | (number(2) as u32) << 24;
    let text = text.as_ptr();
    let ticket = ferrokern_ticket();
    // SAFETY: the low half of `packed` is no more than the length of `text`.
    unsafe { ferrokern_report_panic(ticket, location, text, number(0), number(1), packed) }
}

/// Every panic in a module calls this one function. It must work when the stack has overflowed, so
/// it makes no calls, and its parameters fit the twelve registers in which ptxas passes them. Any
/// more would be passed on the stack.
///
/// # Safety
/// `text` must point at as many bytes as the low half of `packed` says.
#[unsafe(no_mangle)]
#[inline(never)]
#[cold]
unsafe extern "C" fn ferrokern_report_panic(
    ticket: Option<&Ticket>,
    location: &Location<'_>,
    text: *const u8,
    first: u64,
    second: u64,
    packed: u32,
) -> ! {
    let place = || FaultRecord {
        claimed: 1,
        line: location.line(),
        column: location.column(),
        file_len: location.file().len() as u32,
        file: location.file().as_ptr() as u64,
        block: super::block_idx(),
        thread: super::thread_idx(),
    };
    // All active lanes would report to the same mailbox, so only the first of them tries.
    if super::lane_id() == super::active_lanes().trailing_zeros() {
        let (len, number_count, third) = (packed & 0xffff, packed >> 16 & 0xff, packed >> 24);
        let message = Message { text, len, numbers: [first, second, third.into()], number_count };
        match ticket {
            // SAFETY: only the host makes tickets, the file name's length comes from the name
            // itself, and the caller guarantees the length of `text`.
            Some(ticket) => unsafe { mailbox::post(ticket, place, message) },
            None => record_in_module(place()),
        }
    }
    super::exit()
}

#[inline(always)]
fn record_in_module(place: FaultRecord) {
    let record = &raw mut FERROKERN_FAULT;
    // SAFETY: only the thread that wins the swap writes the other fields. It writes them one by
    // one, because copying the whole record would give every kernel a stack frame.
    unsafe {
        if AtomicU32::from_ptr(&raw mut (*record).claimed).swap(1, Ordering::Relaxed) == 0 {
            (*record).line = place.line;
            (*record).column = place.column;
            (*record).file = place.file;
            (*record).file_len = place.file_len;
            (*record).block = place.block;
            (*record).thread = place.thread;
        }
    }
}

// The link step replaces `core`'s panic functions, which format their messages, with these. The
// last parameter is the one that `#[track_caller]` adds to the originals.

#[unsafe(no_mangle)]
fn ferrokern_panic_bounds_check(index: usize, len: usize, location: &Location<'_>) -> ! {
    panic_at(location, "index out of bounds: the len is {} but the index is {}", [len, index])
}

#[unsafe(no_mangle)]
fn ferrokern_slice_index_fail(start: usize, end: usize, len: usize, location: &Location<'_>) -> ! {
    let (text, numbers) = if start > len {
        ("range start index {} out of range for slice of length {}", [start, len])
    } else if start > end && end <= len {
        ("slice index starts at {} but ends at {}", [start, end])
    } else {
        ("range end index {} out of range for slice of length {}", [end, len])
    };
    panic_at(location, text, numbers)
}

#[unsafe(no_mangle)]
fn ferrokern_expect_failed(message: &str, location: &Location<'_>) -> ! {
    panic_at(location, message, [])
}

#[unsafe(no_mangle)]
fn ferrokern_unwrap_failed(message: &str, _: &dyn core::fmt::Debug, location: &Location<'_>) -> ! {
    panic_at(location, message, [])
}
