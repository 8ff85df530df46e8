//! Markers that steer the link step and ptxas. None changes what a kernel computes.

use core::arch::asm;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

// The builder's link step defines these.
unsafe extern "C" {
    safe fn ferrokern_not_null(pointer: *const u8) -> MaybeUninit<*const u8>;
    safe fn ferrokern_is_usual(condition: bool) -> bool;
    safe fn ferrokern_launch_constant(value: u32) -> u32;
    safe fn ferrokern_is_always_multiple(value: usize, factor: usize) -> bool;
    safe fn ferrokern_lanes() -> usize;
    safe fn ferrokern_next_item(position: usize, lanes: usize, skip: usize, end: usize) -> usize;
}

/// At the start of a loop's body, keeps ptxas from unrolling it, which would cost registers.
#[inline(always)]
pub fn keep_rolled() {
    // SAFETY: the assembly is only a hint.
    unsafe { asm!(".pragma \"nounroll\";", options(nomem, nostack)) }
}

/// Runs the scalar fallback of a vectorised access between two compiler barriers. Without them,
/// LLVM would merge the two branches and keep only the scalar accesses.
#[inline(always)]
pub fn scalar_fallback<T>(access: impl FnOnce() -> T) -> T {
    // SAFETY: the assembly is only a comment.
    let compiler_barrier = || unsafe { ptx!("// set apart") };
    compiler_barrier();
    let value = access();
    compiler_barrier();
    value
}

/// The same word, with some value in place of each uninitialised byte.
#[inline(always)]
pub fn freeze(word: MaybeUninit<u64>) -> u64 {
    let frozen;
    // SAFETY: the assembly only copies a register, in which every bit has a value.
    unsafe {
        asm!("mov.b64 {}, {};", out(reg64) frozen, in(reg64) word, options(pure, nomem, nostack));
    }
    frozen
}

/// The same number. Neither LLVM nor the link step can then compute it ahead for later iterations of a loop.
#[inline(always)]
pub fn hide_counter(number: usize) -> usize {
    freeze(MaybeUninit::new(number as u64)) as usize
}

/// True unless the compiler can see that `flag` is false. The result is a constant either way.
#[inline(always)]
pub fn may_be(flag: bool) -> bool {
    !core::intrinsics::is_val_statically_known(flag) || flag
}

/// Chooses a fast path that is valid only if `condition` holds. It may return false even then.
///
/// If `condition` follows from the kernel's parameters and the sizes of its block and grid, the link
/// step compiles the kernel twice, and each version has only one of the paths. A single condition
/// that fails sends the whole launch to the general version. Any other condition counts as false.
#[inline(always)]
pub fn is_usual(condition: bool) -> bool {
    ferrokern_is_usual(condition)
}

/// Returns `value`. If that follows from the kernel's parameters and the sizes of its block and grid, the
/// driver compiles the kernel with it as a constant. Each new value costs a compile, so there must be few.
#[inline(always)]
pub fn launch_constant(value: u32) -> u32 {
    ferrokern_launch_constant(value)
}

/// Whether the launch's parameters show that `value` is a multiple of `factor` in every thread, as they do
/// for the rows of an aligned matrix. `factor` is a power of two. This is a [`launch_constant`], and it may be
/// false even then.
#[inline(always)]
pub fn is_always_multiple(value: usize, factor: usize) -> bool {
    ferrokern_is_always_multiple(value, factor)
}

/// How many consecutive items of an output a thread should get. It is a power of two up to 16, and the
/// same in every call during one launch.
#[inline(always)]
pub fn lanes() -> usize {
    ferrokern_lanes()
}

/// `position + 1`, plus `skip` if that is a multiple of `lanes`. The link step finds a loop over items
/// by this call, and learns from it where the loop ends.
#[inline(always)]
pub fn next_item(position: usize, lanes: usize, skip: usize, end: usize) -> usize {
    ferrokern_next_item(position, lanes, skip, end)
}

/// `condition.then_some(pointer)`, in such a way that matching on the result tests only `condition`.
///
/// # Safety
/// If `condition` holds, `pointer` must not be null.
#[inline(always)]
pub unsafe fn pointer_if<T>(condition: bool, pointer: *const T) -> Option<NonNull<T>> {
    let (pointer, null) = (ferrokern_not_null(pointer.cast()), MaybeUninit::zeroed());
    // SAFETY: the link step's marker returns its argument unless that is null, and a null pointer
    // has the layout of `None`.
    unsafe { core::mem::transmute(core::hint::select_unpredictable(condition, pointer, null)) }
}

/// `value`, which must be at most `most`. The compiler learns nothing else about it, so it keeps each sum with a
/// constant as a sum, and then sees which of the addresses made from those are equal.
///
/// # Safety
/// `value` must be at most `most`.
#[inline(always)]
pub unsafe fn opaque(value: usize, most: usize) -> usize {
    unsafe extern "C" {
        #[link_name = "llvm.nvvm.move.i32"]
        safe fn copy(value: u32) -> u32;
    }
    if most == 0 {
        return 0;
    }
    let value = copy(value as u32);
    // SAFETY: the caller guarantees the bound.
    unsafe { core::hint::assert_unchecked(value <= most as u32) };
    value as usize
}

/// Has `value` computed here. LLVM would otherwise move that down past later branches, and keep all its
/// inputs in registers until then.
#[inline(always)]
pub fn computed<V: Copy>(value: V) -> V {
    let mut value = crate::Aligned(MaybeUninit::new(value));
    for word in 0..size_of::<V>() / 4 {
        // SAFETY: the word is inside the value and aligned, and the assembly is only a comment.
        unsafe {
            let word = value.0.as_mut_ptr().cast::<MaybeUninit<u32>>().add(word);
            asm!("// {}", inout(reg32) * word, options(nomem, nostack));
        }
    }
    // SAFETY: no byte has changed.
    unsafe { value.0.assume_init() }
}
