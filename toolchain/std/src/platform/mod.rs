//! The few primitives that differ between the GPU and the simulator.

/// An instruction that only a GPU can run. It takes what `asm!` takes.
#[cfg(target_os = "cuda")]
macro_rules! ptx {
    ($($asm:tt)*) => { core::arch::asm!($($asm)*, options(nostack)) };
}

/// One of Hopper's instructions. A GPU runs what follows the arrow, which is as for `ptx!`. The
/// simulator is handed the `Instruction` before it.
#[cfg(target_os = "cuda")]
macro_rules! instruction {
    ($simulated:expr => $($asm:tt)*) => { ptx!($($asm)*) };
}

#[cfg(not(target_os = "cuda"))]
macro_rules! instruction {
    ($simulated:expr => $($asm:tt)*) => {{
        use ferrokern_abi::hopper::Instruction::*;
        _ = $crate::platform::execute($simulated, core::ptr::null_mut())
    }};
}

/// Like `assert!`, for a message with one or two `{}` for `usize` values. A GPU reports those
/// values too, although it cannot format a message.
macro_rules! check {
    ($condition:expr, $text:literal, $($number:expr),*) => {
        if !$condition {
            #[cfg(target_os = "cuda")]
            $crate::platform::panic::panic_at(core::panic::Location::caller(), $text, [$($number),*]);
            #[cfg(not(target_os = "cuda"))]
            panic!($text, $($number),*);
        }
    };
}

#[cfg_attr(target_os = "cuda", path = "gpu/mod.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "cpu/mod.rs")]
mod current;
#[cfg(target_os = "cuda")]
mod heap;
#[cfg(target_os = "cuda")]
pub mod mailbox;
#[cfg(target_os = "cuda")]
pub mod panic;
#[cfg(target_os = "cuda")]
pub mod print;
#[cfg(target_os = "cuda")]
mod stack;
#[cfg(target_os = "cuda")]
mod symbols;

use core::mem::transmute_copy;
use core::sync::atomic::AtomicU16;

pub(crate) use current::*;

use crate::float::Half;

/// How a warp shuffle chooses the lane that it reads.
#[derive(Clone, Copy)]
pub(crate) enum Shuffle {
    Index,
    Up,
    Down,
    Xor,
}

/// An atomic addition by compare-and-swap. An `f32` has more than twice the precision of a 16-bit
/// float, so rounding the sum twice gives the same as rounding it once.
#[inline(always)]
fn add_in_a_loop<T: Half>(place: *mut T, value: T) -> T {
    const { assert!(size_of::<T>() == 2) };
    // SAFETY: the only caller is the atomic float that owns `place`. `T` is `Plain`, so it converts
    // to and from any 16 bits.
    unsafe {
        let add = |old: u16| T::narrow(transmute_copy::<u16, T>(&old).widen() + value.widen());
        let old = update_u16(AtomicU16::from_ptr(place.cast()), |old| transmute_copy(&add(old)));
        transmute_copy(&old)
    }
}
