//! The stable methods, operators and casts of `core`'s numbers, at every width.
//!
//! The tests read the expressions from this file, to name the one that differs. So each list has
//! a semicolon after every expression, and none inside one.

use core::cmp::Ordering;
use core::num::FpCategory;

use ferrokern_std::prelude::*;

/// A result, widened and used in further ways. A faulty instruction often leaves the right low
/// bits, and shows only in what follows it.
type Observation = [u64; 3];

trait Observe {
    fn observe(self) -> Observation;
}

/// Fills `$row` with an observation of each expression, from `$next` on.
macro_rules! observe {
    ($row:ident, $next:ident: $($expression:expr;)*) => {$(
        record($row, &mut $next, $expression);
    )*};
}

/// The CPU is only the reference, and compiles much faster without inlining.
#[cfg_attr(target_os = "cuda", inline(always))]
#[cfg_attr(not(target_os = "cuda"), inline(never))]
fn record<const N: usize>(row: &mut [Observation; N], next: &mut usize, result: impl Observe) {
    row[*next] = result.observe();
    *next += 1;
}

macro_rules! observed {
    ($($($ty:ty),+ => |$value:ident| $observation:expr;)*) => {$($(
        impl Observe for $ty {
            #[inline(always)]
            fn observe(self) -> Observation {
                let $value = self;
                $observation
            }
        }
    )+)*};
}

observed! {
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize =>
        |x| [x as u64, (x as f32).to_bits().into(), u64::from(x < 1) | u64::from(x > 9) << 1];
    i128, u128 => |x| [x as u64, (x >> 64) as u64, u64::from(x < 1) | u64::from(x > 9) << 1];
    f32, f64 => |x| {
        let bits = if x.is_nan() { u64::MAX } else { (x as f64).to_bits() };
        [bits, x as i32 as u64, u64::from(x < 1.0)]
    };
    bool, char, FpCategory => |x| [x as u64, 0, 0];
    Ordering => |x| [x as i64 as u64, 0, 0];
}

impl<T: Observe> Observe for Option<T> {
    #[inline(always)]
    fn observe(self) -> Observation {
        self.map_or([0, 0, 4], T::observe)
    }
}

impl<T: Observe> Observe for (T, bool) {
    #[inline(always)]
    fn observe(self) -> Observation {
        let [low, high, flags] = self.0.observe();
        [low, high, flags | u64::from(self.1) << 2]
    }
}

/// Operands travel as bytes, since NumPy has no 128-bit integers.
type Operands = [[u8; 16]; 3];

trait Number {
    fn compute(operands: &Operands, row: &mut [Observation; 200]);
}

macro_rules! operand {
    ($ty:ident, $bytes:expr) => {
        $ty::from_le_bytes(*$bytes.first_chunk().unwrap())
    };
}

macro_rules! casts {
    ($row:ident, $next:ident, $a:ident) => {
        observe! { $row, $next: // casts
            $a as i8; $a as i16; $a as i32; $a as i64; $a as i128; $a as isize;
            $a as u8; $a as u16; $a as u32; $a as u64; $a as u128; $a as usize;
            $a as f32; $a as f64;
        }
    };
}

macro_rules! integers {
    ($($ty:ident, $twin:ident, $own:ident;)*) => {$(
        impl Number for $ty {
            #[inline(always)]
            fn compute(operands: &Operands, row: &mut [Observation; 200]) {
                let (a, b) = (operand!($ty, operands[0]), operand!($ty, operands[1]));
                let (c, twin) = (operand!($ty, operands[2]), b as $twin);
                // Operands for which nothing panics: two divisors, a positive number, and counts.
                let d = if b == 0 { 1 } else { b };
                let e = if a.checked_div(b).is_some() { b } else { 1 };
                let (p, n, mut next) = (a.max(1), c as u32, 0);
                let small = n % $ty::BITS;
                observe! { row, next: // integers
                    a + b; a - b; a * b; a / e; a % e; a & b; a | b; a ^ b; !a; a << n; a >> n;
                    a == b; a < b; a >= b; a.cmp(&b); a.min(b); a.max(b); a.clamp(b.min(c), b.max(c));
                    a * b + c; a * 64; a / 7; a % 10; a / 4; a % 8; a << 3; a >> 3; (a >> 2) & 15;
                    a << ($ty::BITS - 1); a >> ($ty::BITS - 1); a.rotate_left(5); a * !0; 0 - a;
                    $ty::saturating_sub(0, a); a.saturating_add(1); a as u8 as char; (a < b) as $ty;
                    a.count_ones(); a.count_zeros(); a.leading_zeros(); a.trailing_zeros();
                    a.leading_ones(); a.trailing_ones(); a.rotate_left(n); a.rotate_right(n);
                    a.swap_bytes(); a.reverse_bits(); a.to_be(); a.to_le(); $ty::from_be(a);
                    $ty::from_le(a); $ty::from_be_bytes(a.to_ne_bytes());
                    $ty::from_ne_bytes(a.to_be_bytes()); a.to_le_bytes()[size_of::<$ty>() - 1];
                    a.checked_add(b); a.checked_sub(b); a.checked_mul(b); a.checked_div(b);
                    a.checked_rem(b); a.checked_div_euclid(b); a.checked_rem_euclid(b);
                    a.checked_neg(); a.checked_shl(n); a.checked_shr(n); a.checked_pow(small);
                    a.checked_ilog(b); a.checked_ilog2(); a.checked_ilog10();
                    a.checked_add(b).map(|_| a.strict_add(b)); a.checked_sub(b).map(|_| a.strict_sub(b));
                    a.checked_mul(b).map(|_| a.strict_mul(b)); a.checked_neg().map(|_| a.strict_neg());
                    a.strict_div(e); a.strict_rem(e); a.strict_div_euclid(e); a.strict_rem_euclid(e);
                    a.strict_shl(small); a.strict_shr(small); (a & 1).strict_pow(small);
                    a.saturating_add(b); a.saturating_sub(b); a.saturating_mul(b);
                    a.saturating_div(d); a.saturating_pow(small);
                    a.wrapping_add(b); a.wrapping_sub(b); a.wrapping_mul(b); a.wrapping_div(d);
                    a.wrapping_rem(d); a.wrapping_div_euclid(d); a.wrapping_rem_euclid(d);
                    a.wrapping_neg(); a.wrapping_shl(n); a.wrapping_shr(n); a.wrapping_pow(n);
                    a.overflowing_add(b); a.overflowing_sub(b); a.overflowing_mul(b);
                    a.overflowing_div(d); a.overflowing_rem(d); a.overflowing_div_euclid(d);
                    a.overflowing_rem_euclid(d); a.overflowing_neg(); a.overflowing_shl(n);
                    a.overflowing_shr(n); a.overflowing_pow(small); a.unbounded_shl(n);
                    a.unbounded_shr(n); a.pow(small); a.div_euclid(e); a.rem_euclid(e); p.isqrt();
                    p.ilog(b.max(2)); p.ilog2(); p.ilog10(); a.abs_diff(b); a.midpoint(b);
                }
                casts!(row, next, a);
                $own!(row, next, a, b, c, d, twin);
            }
        }
    )*};
}

macro_rules! signed {
    ($row:ident, $next:ident, $a:ident, $b:ident, $c:ident, $d:ident, $twin:ident) => {
        observe! { $row, $next: // signed
            -$a; $a.abs(); $a.signum(); $a.is_positive(); $a.is_negative(); $a.cast_unsigned();
            $a.unsigned_abs(); $a.checked_abs(); $a.saturating_abs(); $a.wrapping_abs();
            $a.overflowing_abs(); $a.saturating_neg(); $a.checked_isqrt();
            $a.checked_abs().map(|_| $a.strict_abs()); $a.wrapping_abs().max($b);
            $a.wrapping_abs() >> 1; $a.wrapping_neg() < $b; $a.wrapping_sub($b).wrapping_abs() < $c;
            $a.checked_add_unsigned($twin); $a.checked_sub_unsigned($twin);
            $a.saturating_add_unsigned($twin); $a.saturating_sub_unsigned($twin);
            $a.wrapping_add_unsigned($twin); $a.wrapping_sub_unsigned($twin);
            $a.overflowing_add_unsigned($twin); $a.overflowing_sub_unsigned($twin);
            $a.checked_add_unsigned($twin).map(|_| $a.strict_add_unsigned($twin));
            $a.checked_sub_unsigned($twin).map(|_| $a.strict_sub_unsigned($twin));
        }
    };
}

macro_rules! unsigned {
    ($row:ident, $next:ident, $a:ident, $b:ident, $c:ident, $d:ident, $twin:ident) => {
        observe! { $row, $next: // unsigned
            $a.cast_signed(); $a.div_ceil($d); $a.next_multiple_of($d); $a.is_multiple_of($b);
            $a.checked_next_multiple_of($b); $a.is_power_of_two(); $a.next_power_of_two();
            $a.checked_next_power_of_two(); $a.checked_signed_diff($b);
            $a.carrying_add($b, $c & 1 == 1); $a.borrowing_sub($b, $c & 1 == 1);
            $a.carrying_mul($b, $c).0; $a.carrying_mul($b, $c).1; $a.carrying_mul_add($b, $c, $a).1;
            $a.checked_add_signed($twin); $a.checked_sub_signed($twin);
            $a.saturating_add_signed($twin); $a.saturating_sub_signed($twin);
            $a.wrapping_add_signed($twin); $a.wrapping_sub_signed($twin);
            $a.overflowing_add_signed($twin); $a.overflowing_sub_signed($twin);
            $a.checked_add_signed($twin).map(|_| $a.strict_add_signed($twin));
            $a.checked_sub_signed($twin).map(|_| $a.strict_sub_signed($twin));
        }
    };
}

// `isize` and `usize` are the 64-bit types under other names.
integers! {
    i8, u8, signed; i16, u16, signed; i32, u32, signed; i64, u64, signed; i128, u128, signed;
    u8, i8, unsigned; u16, i16, unsigned; u32, i32, unsigned; u64, i64, unsigned;
    u128, i128, unsigned;
}

macro_rules! floats {
    ($($ty:ident),*) => {$(
        impl Number for $ty {
            #[inline(always)]
            fn compute(operands: &Operands, row: &mut [Observation; 200]) {
                let (a, b) = (operand!($ty, operands[0]), operand!($ty, operands[1]));
                let (c, mut next) = (operand!($ty, operands[2]), 0);
                // Adding zero hides the sign of a zero maximum or minimum, which is not specified.
                observe! { row, next: // floats
                    a + b; a - b; a * b; a / b; a % b; -a; a * b + c; a / 3.0; a * 2.0; 0.0 - a;
                    a == b; a != b; a < b; a <= b; a > b; a >= b; a.partial_cmp(&b); a.total_cmp(&b);
                    a.is_nan(); a.is_infinite(); a.is_finite(); a.is_subnormal(); a.is_normal();
                    a.classify(); a.is_sign_positive(); a.is_sign_negative(); a.to_bits();
                    $ty::from_bits(a.to_bits() >> 1); $ty::from_be_bytes(a.to_le_bytes());
                    $ty::from_ne_bytes(a.to_be_bytes()); a.to_ne_bytes()[1]; a.next_up();
                    a.next_down(); a.recip(); a.to_degrees(); a.to_radians(); a.midpoint(b);
                    a.max(b) + 0.0; a.min(b) + 0.0; a.maximum(b) + 0.0; a.minimum(b) + 0.0;
                    a.max(0.0).min(1.0) + 0.0; if a < b { a } else { b }; a.clamp(0.0, 1.0);
                    (b <= c).then(|| a.clamp(b, c)); a.abs(); a.signum(); a.copysign(b);
                    a.abs().is_sign_negative(); (-a).is_sign_negative(); b.copysign(-a);
                    (-a).to_bits(); a.abs().to_bits(); b.copysign(a).total_cmp(&-c.abs());
                    a.floor(); a.ceil(); a.trunc(); a.round(); a.round_ties_even(); a.fract();
                    a.sqrt(); a.mul_add(b, c); a.div_euclid(b); a.rem_euclid(b); a.powi(c as i8 as i32);
                    a.floor() as i32; a.ceil() as i64; a.round_ties_even() as u16; a as i32 as $ty;
                    (a < b) as u8 as $ty; -((a < b) as i8) as $ty;
                }
                casts!(row, next, a);
            }
        }
    )*};
}

floats!(f32, f64);

macro_rules! kernels {
    ($($name:ident: $ty:ident),*) => {$(
        #[kernel]
        pub fn $name(operands: &[Operands], out: Output<[Observation; 200]>) {
            for (i, row) in out {
                $ty::compute(&operands[i], row);
            }
        }
    )*};
}

kernels!(of_i8: i8, of_i16: i16, of_i32: i32, of_i64: i64, of_i128: i128, of_f32: f32);
kernels!(of_u8: u8, of_u16: u16, of_u32: u32, of_u64: u64, of_u128: u128, of_f64: f64);

/// LLVM computes neighbouring 8- and 16-bit values in one register, with other instructions.
macro_rules! packed {
    ($($name:ident: $ty:ident),*) => {$(
        #[kernel]
        pub fn $name(
            x: &[Aligned<[$ty; 16]>],
            y: &[Aligned<[$ty; 16]>],
            out: Output<Aligned<[[$ty; 16]; 12]>>,
            widened: Output<[i32; 12]>,
        ) {
            for (i, (out, widened)) in out.zip(widened) {
                let (x, y, mut next) = (x[i].0, y[i].0, 0);
                let mut each = |function: fn($ty, $ty) -> $ty| {
                    let lanes: [$ty; 16] = core::array::from_fn(|lane| function(x[lane], y[lane]));
                    (out.0[next], widened[next]) = (lanes, i32::from(lanes[0]) + i32::from(lanes[1]));
                    next += 1;
                };
                each(|a, b| a + b);
                each(|a, b| a - b);
                each(|a, b| a * b);
                each(|a, b| a.min(b));
                each(|a, b| a.max(b));
                each(|a, b| a.saturating_add(b));
                each(|a, b| a.saturating_sub(b));
                each(|a, b| a.abs_diff(b) as $ty);
                each(|a, _| a.abs_diff(0) as $ty);
                each(|a, _| a.wrapping_neg());
                each(|a, _| a >> 3);
                each(|a, b| if a < b { !a } else { b });
            }
        }
    )*};
}

packed!(packed_i8: i8, packed_i16: i16, packed_u8: u8, packed_u16: u16);
