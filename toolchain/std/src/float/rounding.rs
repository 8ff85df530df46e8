//! Conversions to the 16-bit and 8-bit floats that round only once.
//!
//! The hardware converts only from `f32`. A wider value that is just past the midpoint of two
//! such floats would round to that midpoint as an `f32`, and the second rounding could then go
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

/// `i64` or `u64`.
pub trait Integer {
    /// An `f32` that rounds to the same `bf16` as this integer.
    ///
    /// The other small floats do not need this, since every integer in their range is exact as an `f32`.
    fn for_bf16(self) -> f32;
}

macro_rules! integers {
    ($($ty:ident $neighbours:ident),*) => {$(
        impl Integer for $ty {
            /// Rounds to odd. Unless the two neighbours are equal, just one has its last bit set.
            #[cfg(target_os = "cuda")]
            #[inline(always)]
            fn for_bf16(self) -> f32 {
                let [below, above] = crate::platform::$neighbours(self);
                if below.to_bits() & 1 == 1 { below } else { above }
            }

            #[cfg(not(target_os = "cuda"))]
            #[inline(always)]
            fn for_bf16(self) -> f32 {
                without_false_tie(self as f32, self.abs_diff(0))
            }
        }
    )*};
}

integers!(i64 neighbours_of_i64, u64 neighbours_of_u64);

/// `nearest` is the `f32` that is nearest to an integer of this `magnitude`. If it is a tie between
/// two `bf16` values, this moves it by one unit in the last place towards the integer.
#[cfg(not(target_os = "cuda"))]
#[inline(always)]
fn without_false_tie(nearest: f32, magnitude: u64) -> f32 {
    let bits = nearest.to_bits();
    // Small integers are often ties, but they are exact. Skipping them keeps the branch predictable.
    let may_be_inexact = nearest.abs() > (1 << f32::MANTISSA_DIGITS) as f32;
    if !((bits & 0xffff == 0x8000) & may_be_inexact) {
        return nearest;
    }
    f32::from_bits(bits.wrapping_add_signed(magnitude.cmp(&(nearest.abs() as u64)) as i32))
}
