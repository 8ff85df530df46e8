//! A static shim for `libcuda`. Each function loads its real counterpart when it is first called.
//!
//! The builder appends a `forward!` with the names in functions.txt, which are all the functions
//! that cust binds. Each symbol is weak, so that a program can define its own. It is also hidden,
//! so that other libraries in the process keep finding the real one.
#![no_std]
#![cfg(target_arch = "x86_64")]

use core::arch::naked_asm;
use core::ffi::{c_char, c_int, c_void};

unsafe extern "C" {
    fn dlopen(file: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *const c_void;
}

/// Returns `CUDA_ERROR_NO_DEVICE`.
extern "C" fn no_device() -> c_int {
    100
}

/// Returns `CUDA_ERROR_NOT_FOUND`.
extern "C" fn not_found() -> c_int {
    500
}

/// The driver's function of this name, or else a function that returns an error.
///
/// # Safety
/// `name` must point at a NUL-terminated string.
unsafe extern "C" fn find(name: *const c_char) -> *const c_void {
    const NOW: c_int = 2;
    // SAFETY: both names end with a NUL, and NVIDIA's driver may be opened at any time.
    unsafe {
        let driver = dlopen(c"libcuda.so.1".as_ptr(), NOW);
        if driver.is_null() {
            return no_device as *const c_void;
        }
        let function = dlsym(driver, name);
        if function.is_null() { not_found as *const c_void } else { function }
    }
}

/// Resolves the function whose name r10 points at, caches its address where r11 points, and jumps
/// to it with the caller's arguments. Threads that race here store the same address.
///
/// # Safety
/// Only the stubs that `forward!` generates may jump here, with r10 and r11 set.
#[unsafe(naked)]
unsafe extern "C" fn first_call() {
    naked_asm!(
        ".irp register, r11, rdi, rsi, rdx, rcx, r8, r9; push \\register; .endr",
        // No function takes more than two floats. The stack is now aligned to 16 bytes.
        "sub rsp, 16; movq [rsp], xmm0; movq [rsp + 8], xmm1",
        "mov rdi, r10; call {find}",
        "movq xmm0, [rsp]; movq xmm1, [rsp + 8]; add rsp, 16",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, r11; pop \\register; .endr",
        "mov [r11], rax; jmp rax",
        find = sym find,
    )
}

macro_rules! forward {
    ($($name:ident)*) => {$(
        core::arch::global_asm!(
            concat!(".irp name, ", stringify!($name)),
            ".pushsection .text.\\name, \"ax\"",
            ".weak \\name; .hidden \\name; .type \\name, @function",
            "\\name: lea r11, [rip + 3f]; cmp qword ptr [r11], 0; je 2f; jmp [r11]",
            "2: lea r10, [rip + 4f]; jmp {first_call}@PLT",
            ".section .bss.\\name; .balign 8; 3: .zero 8",
            ".section .rodata.\\name; 4: .asciz \"\\name\"",
            ".popsection; .endr",
            first_call = sym first_call,
        );
    )*};
}
