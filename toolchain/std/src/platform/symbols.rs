//! Functions that compiled code calls by name, and that a GPU has no C library for.

use core::ffi::{c_char, c_int};

use crate::f16;

/// # Safety
/// `a` and `b` must each be readable for `len` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn memcmp(a: *const u8, b: *const u8, len: usize) -> c_int {
    // Rust compares arrays of integers, such as two shapes, with `memcmp`. Comparing eight bytes at
    // a time lets those stay in registers once this is inlined.
    for word in 0..len / 8 {
        // SAFETY: the caller passes `len` bytes on each side.
        let [a, b] = [a, b].map(|side| unsafe { side.cast::<u64>().add(word).read_unaligned() });
        if a != b {
            return if a.to_be() < b.to_be() { -1 } else { 1 };
        }
    }
    for i in len / 8 * 8..len {
        // SAFETY: the caller passes `len` bytes on each side.
        let (a, b) = unsafe { (a.add(i).read(), b.add(i).read()) };
        if a != b {
            return c_int::from(a) - c_int::from(b);
        }
    }
    0
}

/// # Safety
/// `text` must point at a NUL-terminated string.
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

// The link step replaces `%` on floats with these, because LLVM's PTX for it is not exact.

#[unsafe(no_mangle)]
extern "C" fn ferrokern_remainder_f32(a: f32, b: f32) -> f32 {
    libm::fmodf(a, b)
}

#[unsafe(no_mangle)]
extern "C" fn ferrokern_remainder_f64(a: f64, b: f64) -> f64 {
    libm::fmod(a, b)
}

// The link step also replaces conversions to 128-bit integers, which the NVPTX back end cannot
// compile. These use Rust's calling convention, which returns a 128-bit integer as LLVM's
// conversion does.

#[unsafe(no_mangle)]
fn ferrokern_u128_from_f64(value: f64) -> u128 {
    const HALF: f64 = (1u128 << 64) as f64;
    // Each `as` saturates and converts NaN to zero, so the combined result does too.
    let high = (value / HALF) as u64;
    let low = if value >= HALF * HALF { u64::MAX } else { (value - high as f64 * HALF) as u64 };
    u128::from(high) << 64 | u128::from(low)
}

#[unsafe(no_mangle)]
fn ferrokern_i128_from_f64(value: f64) -> i128 {
    let magnitude = ferrokern_u128_from_f64(value.abs());
    if value < 0.0 {
        0i128.saturating_sub_unsigned(magnitude)
    } else {
        0i128.saturating_add_unsigned(magnitude)
    }
}

#[unsafe(no_mangle)]
fn ferrokern_u128_from_f32(value: f32) -> u128 {
    ferrokern_u128_from_f64(value.into())
}

#[unsafe(no_mangle)]
fn ferrokern_i128_from_f32(value: f32) -> i128 {
    ferrokern_i128_from_f64(value.into())
}

// The link step replaces the conversions of the crate `half` with these.

#[unsafe(no_mangle)]
fn ferrokern_f16_to_f32(bits: u16) -> f32 {
    super::f16_to_f32(f16::from_bits(bits))
}

#[unsafe(no_mangle)]
fn ferrokern_f32_to_f16(value: f32) -> u16 {
    super::f32_to_f16(value).to_bits()
}
