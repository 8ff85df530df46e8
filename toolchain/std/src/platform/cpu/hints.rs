//! The hints to a GPU's compiler, as plain code.

use core::mem::MaybeUninit;

#[inline(always)]
pub fn keep_rolled() {}

/// # Safety
/// None is needed on the CPU.
#[inline(always)]
pub unsafe fn opaque(value: usize, _most: usize) -> usize {
    value
}

#[inline(always)]
pub fn computed<V: Copy>(value: V) -> V {
    value
}

#[inline(always)]
pub fn scalar_fallback<T>(access: impl FnOnce() -> T) -> T {
    access()
}

/// The same word, with some value in place of each uninitialised byte.
#[inline(always)]
pub fn freeze(word: MaybeUninit<u64>) -> u64 {
    let frozen;
    // SAFETY: the assembly is only a comment, and in a register every bit has a value.
    unsafe {
        core::arch::asm!("/* {} */", inout(reg) word => frozen, options(pure, nomem, nostack));
    }
    frozen
}

#[inline(always)]
pub fn hide_counter(number: usize) -> usize {
    number
}

#[inline(always)]
pub fn may_be(flag: bool) -> bool {
    flag
}

#[inline(always)]
pub fn is_usual(condition: bool) -> bool {
    condition
}

#[inline(always)]
pub fn launch_constant(value: u32) -> u32 {
    value
}

#[inline(always)]
pub fn is_always_multiple(_value: usize, _factor: usize) -> bool {
    false
}

#[inline(always)]
pub fn lanes() -> usize {
    1
}

#[inline(always)]
pub fn next_item(position: usize, lanes: usize, skip: usize, _end: usize) -> usize {
    let next = position.wrapping_add(1);
    next.wrapping_add(if next & (lanes - 1) == 0 { skip } else { 0 })
}

/// # Safety
/// If `condition` holds, `pointer` must not be null.
#[inline(always)]
pub unsafe fn pointer_if<T>(condition: bool, pointer: *const T) -> Option<core::ptr::NonNull<T>> {
    // SAFETY: the caller guarantees that it is not null.
    condition.then(|| unsafe { core::ptr::NonNull::new_unchecked(pointer.cast_mut()) })
}
