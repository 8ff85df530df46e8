//! The exact results, from the C library: its `double` functions for `f32`, and its `long double`
//! functions, which have 64 bits, for `f64`.

use std::arch::asm;

use ferrokern_std::GpuFloat;

/// One of the C library's functions in both precisions. A unary one ignores the second argument.
#[derive(Clone, Copy)]
pub struct Reference {
    pub double: fn(f64, f64) -> f64,
    pub extended: fn(f64, f64) -> Extended,
}

/// x87's format, in which the value is `±significand * 2^(exponent - 16383 - 63)`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Extended {
    significand: u64,
    sign_and_exponent: u16,
}

/// Calls a function of one or two `long double`, a type that Rust does not have.
///
/// # Safety
///
/// The function must have such a signature.
pub unsafe fn call_extended(function: unsafe extern "C" fn(), x: f64, y: f64) -> Extended {
    let mut result = Extended::default();
    // SAFETY: the System V ABI passes such arguments on the stack, and the result in st(0). The
    // function preserves r12.
    unsafe {
        asm!(
            "sub rsp, 32",
            "fld qword ptr [rsi]",
            "fstp tbyte ptr [rsp]",
            "fld qword ptr [rsi + 8]",
            "fstp tbyte ptr [rsp + 16]",
            "call rax",
            "add rsp, 32",
            "fstp tbyte ptr [r12]",
            in("rax") function,
            in("rsi") &[x, y],
            in("r12") &raw mut result,
            clobber_abi("C"),
        );
    }
    result
}

/// A type whose error can be measured.
pub trait Measured: GpuFloat {
    /// The error in ulps of the exact result. A wrong NaN, sign or infinity is infinitely wrong.
    fn error(self, reference: Reference, x: Self, y: Self) -> f64;
}

impl Measured for f32 {
    fn error(self, reference: Reference, x: f32, y: f32) -> f64 {
        single_error(self, (reference.double)(x.into(), y.into()))
    }
}

#[inline(always)]
pub fn single_error(found: f32, exact: f64) -> f64 {
    // Infinity counts as the float after the largest.
    let limit = 2f64.powi(128);
    let exponent = (exact.to_bits() >> 52 & 0x7ff).clamp(1023 - 126, 1023 + 127);
    let per_ulp = f64::from_bits((2 * 1023 + 23 - exponent) << 52);
    let error =
        (f64::from(found).clamp(-limit, limit) - exact.clamp(-limit, limit)).abs() * per_ulp;
    let must_be_equal = (exact == 0.0) | (exact.abs() >= limit);
    let is_wrong = (found.is_sign_negative() != exact.is_sign_negative())
        | (must_be_equal & (error > 0.0))
        | error.is_nan();
    let error = if is_wrong { f64::INFINITY } else { error };
    if found.is_nan() & exact.is_nan() { 0.0 } else { error }
}

impl Measured for f64 {
    fn error(self, reference: Reference, x: f64, y: f64) -> f64 {
        let Extended { significand, sign_and_exponent } = (reference.extended)(x, y);
        let exponent = i32::from(sign_and_exponent & 0x7fff) - 16383;
        let wrong_unless = |is_right| if is_right { 0.0 } else { f64::INFINITY };
        if exponent == 16384 && significand << 1 != 0 {
            return wrong_unless(self.is_nan());
        }
        if self.is_nan() || self.is_sign_negative() != (sign_and_exponent >> 15 == 1) {
            return f64::INFINITY;
        }
        if exponent > 1023 || significand == 0 {
            return wrong_unless(self.abs() == if significand == 0 { 0.0 } else { f64::INFINITY });
        }
        let ulp = exponent.max(-1022) - 52;
        let found = if self.is_finite() { libm::scalbn(self.abs(), -ulp) } else { 2f64.powi(53) };
        let in_ulps = |bits: u64| libm::scalbn(bits as f64, exponent - 63 - ulp);
        (found - in_ulps(significand & !0x7ff) - in_ulps(significand & 0x7ff)).abs()
    }
}
