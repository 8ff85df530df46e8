//! The element types, and what arithmetic and conversion mean for each.
//!
//! The GPU and the CPU both compute with these definitions.

use core::ops::{Add, Mul, Sub};

pub use ferrokern_abi::DType;
use ferrokern_std::num_complex::Complex;
pub use ferrokern_std::num_complex::{Complex32, Complex64};
use ferrokern_std::{Float, GpuFloat, Plain};
pub use ferrokern_std::{bf16, f8e4m3, f8e5m2, f16};

/// NumPy's `bool`: a byte, where anything but zero is true.
#[repr(transparent)]
#[derive(Clone, Copy, Debug)]
pub struct Bool(pub u8);

// SAFETY: any byte is valid.
unsafe impl Plain for Bool {}

/// The bits of any element, in its low end.
pub type Word = u128;

/// Evaluates `$body` with `$T` as the element type of `$dtype`. If `float8` and `complex` arms follow, those
/// dtypes evaluate them instead.
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!($dtype, $T => $body, float8 => $body, complex => $body)
    };
    ($dtype:expr, $T:ident => $body:expr, float8 => $float8:expr, complex => $complex:expr) => {{
        use $crate::element::{Bool, Complex32, Complex64, bf16, f8e4m3, f8e5m2, f16};
        $crate::with_element!(@match $dtype, $T, $body => [Bool Bool, I8 i8, U8 u8, I16 i16, U16 u16,
            I32 i32, U32 u32, I64 i64, U64 u64, F16 f16, BF16 bf16, F32 f32, F64 f64],
            $float8 => [F8E4M3 f8e4m3, F8E5M2 f8e5m2], $complex => [C64 Complex32, C128 Complex64])
    }};
    (@match $dtype:expr, $T:ident, $($body:expr => [$($variant:ident $ty:ident),*]),*) => {
        match $dtype {
            $($($crate::element::DType::$variant => {
                #[allow(dead_code, reason = "an arm need not use the type")]
                type $T = $ty;
                $body
            })*)*
        }
    };
}

/// Calls `$then! { [real types] [complex types] $($rest)* }` with the element types of a named set. Only `stored` has the
/// 8-bit floats.
#[cfg(feature = "builtins")]
macro_rules! with_types {
    (stored, $then:ident! $($rest:tt)*) => {
        $then! {
            [Bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64, f8e4m3, f8e5m2] [Complex32, Complex64] $($rest)*
        }
    };
    (all, $then:ident! $($rest:tt)*) => {
        $then! { [Bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64] [Complex32, Complex64] $($rest)* }
    };
    (ordered, $then:ident! $($rest:tt)*) => {
        $then! { [Bool, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64] [] $($rest)* }
    };
    (numbers, $then:ident! $($rest:tt)*) => {
        $then! { [i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64] [Complex32, Complex64] $($rest)* }
    };
    (reals, $then:ident! $($rest:tt)*) => {
        $then! { [i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64] [] $($rest)* }
    };
    (bits, $then:ident! $($rest:tt)*) => {
        $then! { [Bool, i8, u8, i16, u16, i32, u32, i64, u64] [] $($rest)* }
    };
    (integers, $then:ident! $($rest:tt)*) => {
        $then! { [i8, u8, i16, u16, i32, u32, i64, u64] [] $($rest)* }
    };
    (inexact, $then:ident! $($rest:tt)*) => {
        $then! { [f16, bf16, f32, f64] [Complex32, Complex64] $($rest)* }
    };
    (floats, $then:ident! $($rest:tt)*) => {
        $then! { [f16, bf16, f32, f64] [] $($rest)* }
    };
}

/// The type of an array's elements.
///
/// Integers wrap. Floats round once, to nearest. For [`Bool`], adding is "or" and multiplying
/// is "and".
pub trait Element: Plain {
    /// The run-time name of this type.
    const DTYPE: DType;
    /// Zero.
    const ZERO: Self;
    /// The value that no other is below.
    const LOWEST: Self;
    /// The value that no other is above.
    const HIGHEST: Self;
    /// The type of its absolute value.
    type Real: Element;
    /// How many elements fill 16 bytes.
    const LANES: usize = 16 / size_of::<Self>();
    /// `[Self; LANES]`.
    type Pack: Plain + AsRef<[Self]>;
    /// `[U; LANES]`, which holds a result for each element of a pack.
    type PackOf<U: Plain>: Plain + AsMut<[U]>;

    /// `value` for each element of a pack.
    fn pack_of<U: Plain>(value: U) -> Self::PackOf<U>;

    /// The pack of `lane(0)`, `lane(1)` and so on.
    fn pack(lane: impl FnMut(usize) -> Self) -> Self::Pack;

    /// Converts, as NumPy's `astype` does.
    ///
    /// A float that becomes an integer is truncated towards zero and clamped to 64 bits, and then wraps;
    /// NaN becomes zero. A complex number that becomes real loses its imaginary part.
    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        if Self::DTYPE == U::DTYPE { U::from_word(self.to_word()) } else { self.convert() }
    }

    /// The element's bits, in the low end of a word.
    fn to_word(self) -> Word;
    /// The inverse of [`to_word`](Self::to_word).
    fn from_word(word: Word) -> Self;

    /// [`cast`](Self::cast) to another type, through one of the five constructors below.
    fn convert<U: Element>(self) -> U;
    /// The nearest value, or the low bits.
    fn from_i64(value: i64) -> Self;
    /// The nearest value, or the low bits.
    fn from_u64(value: u64) -> Self;
    /// The nearest value, or the integer part.
    fn from_f32(value: f32) -> Self;
    /// The nearest value, or the integer part.
    fn from_f64(value: f64) -> Self;

    /// The nearest value, or that of the real part.
    #[inline(always)]
    fn from_complex<F: Element>(value: Complex<F>) -> Self {
        value.re.cast()
    }

    /// `self + other`.
    fn plus(self, other: Self) -> Self;
    /// `self - other`.
    fn minus(self, other: Self) -> Self;
    /// `self * other`.
    fn times(self, other: Self) -> Self;
    /// `-self`.
    fn negated(self) -> Self;
    /// The absolute value.
    fn magnitude(self) -> Self::Real;

    /// Whether it is anything but zero.
    #[inline(always)]
    fn is_true(self) -> bool {
        !self.equals(Self::ZERO)
    }

    /// `self == other`, which is false if either is NaN.
    fn equals(self, other: Self) -> bool;
    /// `self < other`, which is false if either is NaN.
    fn is_below(self, other: Self) -> bool;
    /// `self <= other`, which is false if either is NaN.
    fn is_at_most(self, other: Self) -> bool;

    /// Whether `self` is strictly the better maximum: larger, or a NaN where `other` is none.
    fn wins_maximum(self, other: Self) -> bool;
    /// Whether `self` is strictly the better minimum: smaller, or a NaN where `other` is none.
    fn wins_minimum(self, other: Self) -> bool;

    /// The larger value. NaN wins, and then `self`.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        if other.wins_maximum(self) { other } else { self }
    }

    /// The smaller value. NaN wins, and then `self`.
    #[inline(always)]
    fn smaller(self, other: Self) -> Self {
        if other.wins_minimum(self) { other } else { self }
    }
}

/// Writes methods of one expression each, all inlined.
macro_rules! methods {
    ($($name:ident $(<$U:ident>)? ($($parameter:tt)*) -> $result:ty = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name $(<$U: Element>)? ($($parameter)*) -> $result {
            $body
        }
    )*};
}

macro_rules! constants {
    ($dtype:ident, $real:ty, $zero:expr, $lowest:expr, $highest:expr) => {
        type Real = $real;
        const DTYPE: DType = DType::$dtype;
        const ZERO: Self = $zero;
        const LOWEST: Self = $lowest;
        const HIGHEST: Self = $highest;
        type Pack = [Self; Self::LANES];
        type PackOf<U: Plain> = [U; Self::LANES];

        #[inline(always)]
        fn pack_of<U: Plain>(value: U) -> Self::PackOf<U> {
            [value; Self::LANES]
        }

        methods! { pack(lane: impl FnMut(usize) -> Self) -> Self::Pack = core::array::from_fn(lane); }
    };
}

impl Bool {
    #[inline(always)]
    fn get(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    fn new(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<bool> for Bool {
    #[inline(always)]
    fn from(value: bool) -> Self {
        Self::new(value)
    }
}

impl Element for Bool {
    constants!(Bool, Self, Bool(0), Bool(0), Bool(1));

    methods! {
        to_word(self) -> Word = self.0.into();
        from_word(word: Word) -> Self = Self(word as u8);
        convert<U>(self) -> U = U::from_u64(self.get().into());
        from_i64(value: i64) -> Self = Self::new(value != 0);
        from_u64(value: u64) -> Self = Self::new(value != 0);
        from_f32(value: f32) -> Self = Self::new(value != 0.0);
        from_f64(value: f64) -> Self = Self::new(value != 0.0);
        from_complex<F>(value: Complex<F>) -> Self = Self::new(value.re.is_true() | value.im.is_true());
        plus(self, other: Self) -> Self = Self::new(self.get() | other.get());
        minus(self, other: Self) -> Self = Self::new(self.get() ^ other.get());
        times(self, other: Self) -> Self = Self::new(self.get() & other.get());
        negated(self) -> Self = self.magnitude();
        magnitude(self) -> Self = Self::new(self.get());
        equals(self, other: Self) -> bool = self.get() == other.get();
        is_below(self, other: Self) -> bool = !self.get() & other.get();
        is_at_most(self, other: Self) -> bool = !self.get() | other.get();
        wins_maximum(self, other: Self) -> bool = self.get() & !other.get();
        wins_minimum(self, other: Self) -> bool = other.wins_maximum(self);
        larger(self, other: Self) -> Self = self.plus(other);
        smaller(self, other: Self) -> Self = self.times(other);
    }
}

macro_rules! integers {
    ($($ty:ident $dtype:ident $from:ident),*) => {$(
        impl Element for $ty {
            constants!($dtype, Self, 0, $ty::MIN, $ty::MAX);

            methods! {
                to_word(self) -> Word = self as Word;
                from_word(word: Word) -> Self = word as Self;
                convert<U>(self) -> U = if size_of::<Self>() <= 2 && U::DTYPE == DType::BF16 {
                    // These are exact as `f32`, so they are spared the check for a false tie.
                    U::from_f32(self as f32)
                } else {
                    U::$from(self.into())
                };
                from_i64(value: i64) -> Self = value as Self;
                from_u64(value: u64) -> Self = value as Self;
                from_f32(value: f32) -> Self = if Self::MIN == 0 && value >= 0.0 {
                    value as u64 as Self
                } else {
                    value as i64 as Self
                };
                from_f64(value: f64) -> Self = if Self::MIN == 0 && value >= 0.0 {
                    value as u64 as Self
                } else {
                    value as i64 as Self
                };
                plus(self, other: Self) -> Self = self.wrapping_add(other);
                minus(self, other: Self) -> Self = self.wrapping_sub(other);
                times(self, other: Self) -> Self = self.wrapping_mul(other);
                negated(self) -> Self = self.wrapping_neg();
                magnitude(self) -> Self = self.abs_diff(0) as Self;
                equals(self, other: Self) -> bool = self == other;
                is_below(self, other: Self) -> bool = self < other;
                is_at_most(self, other: Self) -> bool = self <= other;
                wins_maximum(self, other: Self) -> bool = self > other;
                wins_minimum(self, other: Self) -> bool = self < other;
            }
        }
    )*};
}

integers!(i8 I8 from_i64, i16 I16 from_i64, i32 I32 from_i64, i64 I64 from_i64);
integers!(u8 U8 from_u64, u16 U16 from_u64, u32 U32 from_u64, u64 U64 from_u64);

macro_rules! floats {
    ($from:ident, $lowest:ident, $highest:ident: $($ty:ident $dtype:ident),*) => {$(
        impl Element for $ty {
            constants!($dtype, Self, $ty::from_bits(0), $ty::$lowest, $ty::$highest);

            methods! {
                to_word(self) -> Word = self.to_bits().into();
                from_word(word: Word) -> Self = Self::from_bits(word as _);
                convert<U>(self) -> U = U::$from(self.widen());
                from_i64(value: i64) -> Self = Self::narrow_i64(value);
                from_u64(value: u64) -> Self = Self::narrow_u64(value);
                from_f32(value: f32) -> Self = Self::narrow(value.into());
                from_f64(value: f64) -> Self = Self::narrow_f64(value);
                plus(self, other: Self) -> Self = in_accumulator(self, other, Add::add);
                minus(self, other: Self) -> Self = in_accumulator(self, other, Sub::sub);
                times(self, other: Self) -> Self = in_accumulator(self, other, Mul::mul);
                negated(self) -> Self = -self;
                magnitude(self) -> Self = Self::narrow(GpuFloat::abs(self.widen()));
                equals(self, other: Self) -> bool = self.widen() == other.widen();
                is_below(self, other: Self) -> bool = self.widen() < other.widen();
                is_at_most(self, other: Self) -> bool = self.widen() <= other.widen();
                wins_maximum(self, other: Self) -> bool = beats(self.widen(), other.widen());
                wins_minimum(self, other: Self) -> bool = beats(-self.widen(), -other.widen());
            }
        }
    )*};
}

floats!(from_f32, MIN, MAX: f8e4m3 F8E4M3);
floats!(from_f32, NEG_INFINITY, INFINITY: f8e5m2 F8E5M2, f16 F16, bf16 BF16, f32 F32);
floats!(from_f64, NEG_INFINITY, INFINITY: f64 F64);

// As in NumPy, complex numbers are ordered by their real parts, and then by their imaginary parts.
macro_rules! complex {
    ($($part:ident $dtype:ident),*) => {$(
        impl Element for Complex<$part> {
            constants!(
                $dtype,
                $part,
                Complex::new(0.0, 0.0),
                Complex::new($part::LOWEST, $part::LOWEST),
                Complex::new($part::HIGHEST, $part::HIGHEST)
            );

            methods! {
                to_word(self) -> Word = self.re.to_word() | self.im.to_word() << (8 * size_of::<$part>());
                from_word(word: Word) -> Self =
                    Self::new($part::from_word(word), $part::from_word(word >> (8 * size_of::<$part>())));
                convert<U>(self) -> U = U::from_complex(self);
                from_i64(value: i64) -> Self = Self::new(value.cast(), 0.0);
                from_u64(value: u64) -> Self = Self::new(value.cast(), 0.0);
                from_f32(value: f32) -> Self = Self::new(value.cast(), 0.0);
                from_f64(value: f64) -> Self = Self::new(value.cast(), 0.0);
                from_complex<F>(value: Complex<F>) -> Self = Self::new(value.re.cast(), value.im.cast());
                plus(self, other: Self) -> Self = self + other;
                minus(self, other: Self) -> Self = self - other;
                times(self, other: Self) -> Self = self * other;
                negated(self) -> Self = -self;
                magnitude(self) -> $part = GpuFloat::hypot(self.re, self.im);
                equals(self, other: Self) -> bool = self == other;
                is_below(self, other: Self) -> bool = self.is_at_most(other) & (self != other);
                is_at_most(self, other: Self) -> bool = match self.re == other.re {
                    true => self.im <= other.im,
                    false => (self.re < other.re) & !self.im.is_nan() & !other.im.is_nan(),
                };
                wins_maximum(self, other: Self) -> bool = !self.is_at_most(other) & !other.is_nan();
                wins_minimum(self, other: Self) -> bool = !other.is_at_most(self) & !other.is_nan();
            }
        }
    )*};
}

complex!(f32 C64, f64 C128);

/// Applies `operation` in the wider type, and rounds once.
#[inline(always)]
pub fn in_accumulator<T: Float>(
    a: T,
    b: T,
    operation: impl Fn(T::Accumulator, T::Accumulator) -> T::Accumulator,
) -> T {
    T::narrow(operation(a.widen(), b.widen()))
}

#[inline(always)]
#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "true for NaN, in one comparison")]
fn beats<F: GpuFloat>(candidate: F, best: F) -> bool {
    !(candidate <= best) & !best.is_nan()
}
