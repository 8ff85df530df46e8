//! The functions of integers. As in NumPy, they wrap and never fail.

use super::{Arithmetic, Bits, Direction, Flooring};
use crate::element::{Bool, Element};

impl Bits for Bool {
    #[inline(always)]
    fn bitwise(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        Self(operation(self.cast(), other.cast()) as u8 & 1)
    }

    #[inline(always)]
    fn shifted_left(self, count: Self) -> Self {
        (self.is_true() & !count.is_true()).into()
    }

    #[inline(always)]
    fn shifted_right(self, count: Self) -> Self {
        self.shifted_left(count)
    }
}

macro_rules! integers {
    ($($ty:ident),*) => {$(
        impl Bits for $ty {
            #[inline(always)]
            fn bitwise(self, other: Self, operation: impl Fn(u64, u64) -> u64) -> Self {
                operation(self as u64, other as u64) as Self
            }

            #[inline(always)]
            fn shifted_left(self, count: Self) -> Self {
                self.unbounded_shl(count.try_into().unwrap_or(u32::MAX))
            }

            #[inline(always)]
            fn shifted_right(self, count: Self) -> Self {
                self.unbounded_shr(count.try_into().unwrap_or(u32::MAX))
            }
        }

        impl Flooring for $ty {
            #[inline(always)]
            fn floor_quotient(self, divisor: Self) -> Self {
                let Some(truncated) = self.checked_div(divisor) else {
                    // Otherwise the lowest value was divided by -1, which wraps.
                    return if divisor == 0 { 0 } else { self };
                };
                let is_inexact = truncated.wrapping_mul(divisor) != self;
                truncated.wrapping_sub((is_inexact & (self ^ divisor).is_below(0)).into())
            }

            #[inline(always)]
            fn floor_remainder(self, divisor: Self) -> Self {
                let rest = self.checked_rem(divisor).unwrap_or(0);
                if rest != 0 && (rest ^ divisor).is_below(0) { rest.wrapping_add(divisor) } else { rest }
            }
        }

        impl Arithmetic for $ty {
            #[inline(always)]
            fn rounded(self, _: Direction) -> Self {
                self
            }

            #[inline(always)]
            fn sign(self) -> Self {
                Self::from(self > 0).wrapping_sub(self.is_below(0).into())
            }

            #[inline(always)]
            fn reciprocal(self) -> Self {
                if self.magnitude() == 1 { self } else { 0 }
            }

            #[inline(never)]
            fn power(self, exponent: Self) -> Self {
                let mut base = if exponent.is_below(0) { self.reciprocal() } else { self };
                let (mut power, mut bits): (Self, _) = (1, exponent.abs_diff(0));
                while bits != 0 {
                    power = if bits & 1 == 1 { power.wrapping_mul(base) } else { power };
                    (base, bits) = (base.wrapping_mul(base), bits >> 1);
                }
                power
            }
        }
    )*};
}

integers!(i8, u8, i16, u16, i32, u32, i64, u64);
