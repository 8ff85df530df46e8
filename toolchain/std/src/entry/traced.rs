//! Reports a kernel's accesses to the simulator's race detector.
//!
//! For that, the builder compiles the kernel with LLVM's ThreadSanitizer pass. The pass puts a call
//! before each load and store, and replaces each copy and atomic operation with a call. This module
//! defines those functions, in the place of the sanitizer's own runtime.
//!
//! The device library is compiled without the pass. So any of its functions that touches a kernel's
//! memory must be generic or `#[inline]`, which compiles it along with the kernel.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicPtr, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize};
use core::{mem, ptr};

use ferrokern_abi::sim::STACK_BYTES;
use ferrokern_abi::trace::{Action, Event, Tracer};

use super::loaded::uninterrupted;
use crate::platform;

/// The simulator's [`Tracer`], or null if this library was not compiled for the race detector.
static TRACER: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// The end of a stack that this launch uses, or zero. Most accesses of unoptimised code are to the
/// running thread's stack, and this spares them the call of the tracer.
static STACK_END: AtomicUsize = AtomicUsize::new(0);

/// The simulator calls this before each launch, and runs only one at a time.
pub(super) extern "C" fn trace_to(tracer: Tracer) {
    STACK_END.store(0, Relaxed);
    TRACER.store(tracer as *mut (), Release);
}

/// A memory ordering, numbered as in C.
type Order = u32;

const RELAXED: Order = 0;
const ACQUIRE: Order = 2;
const RELEASE: Order = 3;
const ACQ_REL: Order = 4;

/// Runs `operation` on the `size` bytes at `address`, and reports the action that it returns. No
/// other thread runs in between, so the detector sees atomic operations in their true order.
#[inline(always)]
fn traced<T>(address: *const u8, size: usize, operation: impl FnOnce() -> (T, Action, Order)) -> T {
    unsafe extern "C" {
        #[link_name = "llvm.frameaddress.p0"]
        safe fn frame_address(level: i32) -> *const u8;
    }
    // SAFETY: the pointer is null, or else `trace_to` has made it from a `Tracer`.
    let tracer: Option<Tracer> = unsafe { mem::transmute(TRACER.load(Acquire)) };
    let Some(tracer) = tracer else { return operation().0 };
    let frame = frame_address(0).expose_provenance();
    let (result, reply) = uninterrupted(|| {
        let (result, action, order) = operation();
        let acquires = order == ACQUIRE || order >= ACQ_REL;
        let address = address.expose_provenance();
        let event = Event { action, address, size, acquires, releases: order >= RELEASE, frame };
        // SAFETY: if the action is atomic, then `operation` has just accessed these bytes.
        (result, unsafe { tracer(&event) })
    });
    STACK_END.store(reply.stack_end, Relaxed);
    if reply.is_spinning {
        platform::spin();
    }
    result
}

/// Reports an action that is not atomic, unless it is on a stack.
#[inline(always)]
pub(super) fn report(action: Action, address: *const u8, size: usize) {
    if !(1..=STACK_BYTES).contains(&STACK_END.load(Relaxed).wrapping_sub(address.addr())) {
        traced(address, size, || ((), action, RELAXED));
    }
}

/// LLVM has no fence for a block on the CPU, so the device library reports that one itself.
pub fn report_block_fence() {
    traced(ptr::null(), 0, || ((), Action::BlockFence, ACQ_REL));
}

/// Leaves the call stack for the accesses that the simulator makes in the thread's next instruction.
#[inline(never)]
pub fn report_instruction() {
    traced(ptr::null(), 0, || ((), Action::Instruction, RELAXED));
}

#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_thread_fence(order: Order) {
    traced(ptr::null(), 0, || ((), Action::DeviceFence, order));
}

/// A `compiler_fence` orders nothing between threads.
#[unsafe(no_mangle)]
extern "C" fn __tsan_atomic_signal_fence(_: Order) {}

macro_rules! plain {
    ($($size:literal)*) => {$(
        plain!(@one "read", $size, Read);
        plain!(@one "write", $size, Write);
        plain!(@one "unaligned_read", $size, Read);
        plain!(@one "unaligned_write", $size, Write);
    )*};
    (@one $name:literal, $size:literal, $action:ident) => {
        const _: () = {
            #[unsafe(export_name = concat!("__tsan_", $name, $size))]
            extern "C" fn hook(address: *const u8) {
                report(Action::$action, address, $size);
            }
        };
    };
}

plain!(1 2 4 8 16);

/// Each operation is sequentially consistent, which is at least as strong as the kernel has asked.
macro_rules! atomics {
    ($($bits:literal: $atomic:ident, $int:ident;)*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_load"))]
            extern "C" fn load(cell: &$atomic, order: Order) -> $int {
                traced(cell.as_ptr().cast(), $bits / 8, || (cell.load(SeqCst), Action::Load, order))
            }

            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_store"))]
            extern "C" fn store(cell: &$atomic, value: $int, order: Order) {
                let operation = || (cell.store(value, SeqCst), Action::Store, order);
                traced(cell.as_ptr().cast(), $bits / 8, operation);
            }

            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_compare_exchange_val"))]
            extern "C" fn exchange(
                cell: &$atomic,
                expected: $int,
                value: $int,
                success: Order,
                failure: Order,
            ) -> $int {
                traced(cell.as_ptr().cast(), $bits / 8, || {
                    match cell.compare_exchange(expected, value, SeqCst, SeqCst) {
                        Ok(old) => (old, Action::Exchanged, success),
                        Err(old) => (old, Action::NotExchanged, failure),
                    }
                })
            }
        };
        atomics!(@updates $bits, $atomic, $int: "exchange" swap, "fetch_add" fetch_add,
            "fetch_sub" fetch_sub, "fetch_and" fetch_and, "fetch_or" fetch_or,
            "fetch_xor" fetch_xor, "fetch_nand" fetch_nand);
    )*};
    (@updates $bits:literal, $atomic:ident, $int:ident: $($name:literal $method:ident),*) => {$(
        const _: () = {
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_", $name))]
            extern "C" fn update(cell: &$atomic, value: $int, order: Order) -> $int {
                let operation = || (cell.$method(value, SeqCst), Action::Update, order);
                traced(cell.as_ptr().cast(), $bits / 8, operation)
            }
        };
    )*};
}

atomics! {
    8: AtomicU8, u8;
    16: AtomicU16, u16;
    32: AtomicU32, u32;
    64: AtomicU64, u64;
}

macro_rules! copies {
    ($($name:ident)*) => {$(
        /// # Safety
        /// `from` must be readable and `to` writable for `size` bytes.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(to: *mut u8, from: *const u8, size: usize) -> *mut u8 {
            report(Action::Read, from, size);
            report(Action::Write, to, size);
            // SAFETY: the caller guarantees both ranges.
            unsafe { to.copy_from(from, size) };
            to
        }
    )*};
}

copies!(__tsan_memcpy __tsan_memmove);

/// # Safety
/// `to` must be writable for `size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tsan_memset(to: *mut u8, value: i32, size: usize) -> *mut u8 {
    report(Action::Write, to, size);
    // SAFETY: the caller guarantees the range.
    unsafe { to.write_bytes(value as u8, size) };
    to
}

/// The builder links this in the place of C's `memcmp`, by which `==` compares slices of integers.
/// The pass leaves those calls alone.
///
/// # Safety
/// `a` and `b` must be readable for `size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_memcmp(a: *const u8, b: *const u8, size: usize) -> i32 {
    report(Action::Read, a, size);
    report(Action::Read, b, size);
    // SAFETY: the caller guarantees both ranges.
    let difference = |i| unsafe { i32::from(a.add(i).read()) - i32::from(b.add(i).read()) };
    (0..size).map(difference).find(|&it| it != 0).unwrap_or(0)
}
