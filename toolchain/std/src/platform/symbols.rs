//! Functions that compiled code calls by name, and that a GPU has no C library for.

use core::ffi::{c_char, c_int};

#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, len: usize) -> c_int {
    for i in 0..len {
        // SAFETY: the caller passes `len` bytes on each side.
        let (a, b) = unsafe { (a.add(i).read(), b.add(i).read()) };
        if a != b {
            return c_int::from(a) - c_int::from(b);
        }
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn strlen(text: *const c_char) -> usize {
    let mut len = 0;
    // SAFETY: the caller passes a terminated string. A plain read would let LLVM turn this loop
    // into a call to `strlen`.
    while unsafe { text.add(len).read_volatile() } != 0 {
        len += 1;
    }
    len
}

// The link step sends float `%` here, because PTX's own sequence for it is not exact.

#[unsafe(no_mangle)]
extern "C" fn ferrokern_remainder_f32(a: f32, b: f32) -> f32 {
    libm::fmodf(a, b)
}

#[unsafe(no_mangle)]
extern "C" fn ferrokern_remainder_f64(a: f64, b: f64) -> f64 {
    libm::fmod(a, b)
}
