//! Markers that steer the link step and ptxas. None changes what a kernel computes.

use core::arch::asm;
use core::mem::MaybeUninit;
use core::ptr::NonNull;

// The builder's link step defines these.
unsafe extern "C" {
    safe fn ferrokern_not_null(pointer: *const u8) -> MaybeUninit<*const u8>;
    safe fn ferrokern_is_usual(condition: bool) -> bool;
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

/// Chooses a fast path that is valid only if `condition` holds. It may return false even then.
///
/// If `condition` follows from the kernel's parameters and the sizes of its block and grid, the link
/// step compiles the kernel twice, and each version has only one of the paths. A single condition
/// that fails sends the whole launch to the general version. Any other condition counts as false.
#[inline(always)]
pub fn is_usual(condition: bool) -> bool {
    ferrokern_is_usual(condition)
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
