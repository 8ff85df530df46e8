//! Conversions to the 16-bit floats that round only once.
//!
//! The hardware converts only from `f32`. A wider value that is just past the midpoint of two
//! 16-bit floats would round to that midpoint as an `f32`, and the second rounding could then go
//! the wrong way. To avoid this double rounding, these functions return an `f32` that is a
//! midpoint, or tie, only if the value itself is one.

/// Rounds to odd: an inexact result is the neighbour whose last bit is set, which is never a tie.
#[inline(always)]
pub fn f64_for_half(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || value.is_nan() {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}

/// `nearest` is the `f32` that is nearest to an integer of this `magnitude`. If it is a tie between
/// two `bf16` values, this moves it by one unit in the last place towards the integer.
///
/// `f16` does not need this, since every integer in its range is exact as an `f32`.
#[inline(always)]
pub fn integer_for_bf16(nearest: f32, magnitude: u64) -> f32 {
    let bits = nearest.to_bits();
    // Small integers are often ties, but they are exact. Skipping them avoids warp divergence.
    let may_be_inexact = nearest.abs() > (1 << f32::MANTISSA_DIGITS) as f32;
    if !((bits & 0xffff == 0x8000) & may_be_inexact) {
        return nearest;
    }
    f32::from_bits(bits.wrapping_add_signed(magnitude.cmp(&(nearest.abs() as u64)) as i32))
}
