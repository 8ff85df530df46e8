//! The check that makes a stack overflow a panic. The link step puts it at the start of each
//! function that a recursive kernel can call, and removes all of this from other modules.
//!
//! Every thread's stack starts at the same address in its own local memory, and grows down. When
//! the host loads the module, it reserves the stacks and launches [`ferrokern_stack_set_floor`].
//! Under any other launcher the floor stays zero, and the check always passes.
//!
//! The check runs after a function has allocated its frame, so it is exact for frames of any size.
//! By then the function has written only its saved registers, at the top of that frame, and the
//! host leaves room for those below the floor.

use core::arch::asm;

// The link step defines this, in constant memory.
unsafe extern "C" {
    safe static FERROKERN_STACK_FLOOR: u32;
}

#[inline(always)]
fn stack_pointer() -> u32 {
    let address;
    // SAFETY: reads a register.
    unsafe { asm!("stacksave.u32 {};", out(reg32) address, options(nostack)) };
    address
}

/// The link step makes this a kernel. It has no frame, so it sees where the stack starts.
///
/// # Safety
/// `floor` must be the address of `FERROKERN_STACK_FLOOR`, and no other kernel may be running.
#[unsafe(no_mangle)]
unsafe extern "C" fn ferrokern_stack_set_floor(floor: *mut u32, usable_bytes: u32) {
    // SAFETY: the caller passes the address of a `u32` that nothing reads meanwhile.
    unsafe { floor.write(stack_pointer().saturating_sub(usable_bytes)) };
}

/// Panics if the stack has overflowed. The stack pointer may then be far below the floor, so the
/// panic must need no stack. It compiles to one call of `ferrokern_report_panic`, which has no
/// frame.
#[unsafe(no_mangle)]
#[track_caller]
fn ferrokern_stack_check() {
    if stack_pointer() < FERROKERN_STACK_FLOOR {
        panic!("stack overflow: the recursion is too deep for a GPU thread's stack");
    }
}
