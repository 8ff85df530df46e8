//! The few primitives that differ between the GPU and the simulator.

/// An instruction that only a GPU can run. It takes what `asm!` takes.
#[cfg(target_os = "cuda")]
macro_rules! ptx {
    ($($asm:tt)*) => { core::arch::asm!($($asm)*, options(nostack)) };
}

#[cfg(not(target_os = "cuda"))]
macro_rules! ptx {
    ($($asm:tt)*) => {
        $crate::platform::not_simulated()
    };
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

#[cfg_attr(target_os = "cuda", path = "gpu.rs")]
#[cfg_attr(not(target_os = "cuda"), path = "cpu.rs")]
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

pub(crate) use current::*;

/// How a warp shuffle chooses the lane that it reads.
#[derive(Clone, Copy)]
pub(crate) enum Shuffle {
    Index,
    Up,
    Down,
    Xor,
}

#[inline(always)]
fn word_of([low, high]: [u16; 2]) -> u32 {
    u32::from(low) | u32::from(high) << 16
}
