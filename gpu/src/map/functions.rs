//! The built-in functions and their families, expanded from the [table](crate::elementwise_table).

use core::ops::{BitAnd, BitOr, BitXor};

use ferrokern_std::{GpuFloat, bf16, f16};

use super::{Family, Function, Only};
use crate::element::{Bool, Complex32, Complex64, DType, Element, Word};
use crate::math::floats::{has_sign_bit, log_add_exp, next_towards, widened, with_sign_of};
use crate::math::{Analytic, Arithmetic, Bits, Direction, Flooring as _};

#[inline(always)]
fn larger<T: Element>(a: T, b: T) -> T {
    if is_byte_on_gpu::<T>() { sorted_bytes(a, b)[1] } else { a.larger(b) }
}

#[inline(always)]
fn smaller<T: Element>(a: T, b: T) -> T {
    if is_byte_on_gpu::<T>() { sorted_bytes(a, b)[0] } else { a.smaller(b) }
}

#[inline(always)]
fn is_byte_on_gpu<T: Element>() -> bool {
    cfg!(target_os = "cuda") && matches!(T::DTYPE, DType::I8 | DType::U8)
}

/// Two 8-bit integers in ascending order.
///
/// It avoids `max.u16`, for which ptxas takes 46 registers on Hopper. That would lower the occupancy
/// of every function in the family.
#[inline(always)]
pub fn sorted_bytes<T: Element>(a: T, b: T) -> [T; 2] {
    // The difference is negative, so that its upper three bytes are all ones, if `b` is the smaller.
    // Any of them would serve, and these take the fewest instructions.
    let shift = if T::DTYPE == DType::U8 { 24 } else { 8 };
    let mask = Word::from((b.cast::<i32>() - a.cast::<i32>()) as u32 >> shift);
    let swap = (a.to_word() ^ b.to_word()) & mask;
    [T::from_word(a.to_word() ^ swap), T::from_word(b.to_word() ^ swap)]
}

/// The element type that holds a family's results, where its inputs are `$input`.
macro_rules! output {
    (T, $input:ty) => {
        $input
    };
    (real, $input:ty) => {
        <$input as Element>::Real
    };
    (bool, $input:ty) => {
        Bool
    };
}

macro_rules! function {
    ([$($real:ident),*] [$($complex:ident),*] $($rest:tt)*) => {
        function!(@each [$($real,)* $($complex,)*] $($rest)*);
    };
    (@each [$($ty:ident,)*] $name:ident, $arity:literal, $output:ident, $inputs:pat, $body:expr) => {$(
        impl Function<$ty, $arity> for $name {
            type Output = output!($output, $ty);

            #[inline(always)]
            fn apply($inputs: [$ty; $arity]) -> Self::Output {
                $body.into()
            }
        }
    )*};
}

macro_rules! families {
    ($($family:ident: [$types:ident; $arity:literal; $_engines:ident] -> $output:ident {$(
        $(#[doc = $doc:literal])+
        $name:ident, $_into:ident($($input:ident),*): $_types:ident, $_rule:ident = $body:expr;
    )*})*) => {$(
        /// A family, whose variants number its functions.
        #[allow(non_camel_case_types)]
        pub enum $family {
            $($(#[doc = $doc])+ $name,)*
        }

        $(
            $(#[doc = $doc])+
            #[allow(non_camel_case_types)]
            pub enum $name {}

            with_types!($types, function! $name, $arity, $output, [$($input),*], $body);
        )*

        // SAFETY: each loop stays below `count`.
        unsafe impl<T: Element> Family<T, $arity> for $family
        where
            $($name: Function<T, $arity, Output = output!($output, T)>,)*
        {
            type Output = output!($output, T);

            #[inline(always)]
            unsafe fn apply(
                operation: u32,
                count: u32,
                load: impl Fn(u32) -> [T; $arity],
                mut store: impl FnMut(u32, Self::Output),
            ) {
                $(if operation == Self::$name as u32 {
                    for i in 0..count {
                        store(i, $name::apply(load(i)));
                    }
                    return;
                })*
                // SAFETY: the caller guarantees that `operation` is one of the numbers above.
                unsafe { core::hint::unreachable_unchecked() }
            }
        }
    )*};
}

crate::elementwise_table!(families);

/// The function that returns its operand. Engines convert as they load, so it also makes casts.
pub enum Unchanged {}

impl<T: Element> Function<T, 1> for Unchanged {
    type Output = T;

    const READS_FLOAT8: bool = true;

    #[inline(always)]
    fn apply([x]: [T; 1]) -> T {
        x
    }
}

/// The family for copies, casts and fills. They are so common that they share no kernel.
pub type Identity = Only<Unchanged>;

/// The function that takes its second operand where the first is true, and otherwise its third.
pub enum Chosen {}

impl<T: Element> Function<T, 3> for Chosen {
    type Output = T;

    const READS_MASK: bool = true;

    #[inline(always)]
    fn apply([condition, a, b]: [T; 3]) -> T {
        if condition.is_true() { a } else { b }
    }
}

/// The family for NumPy's `where`. It is not in the table, because its operands differ in their types.
pub type Selection = Only<Chosen>;

/// The [`Comparison`]s of a signed integer with a `u64`, for which no dtype holds both operands.
///
/// Both are loaded as `u64`, so a negative operand arrives with its top bit set.
pub enum Mixed {}

impl Mixed {
    /// The number of the function that is `comparison` with the operand at `signed` (0 or 1) signed.
    pub const fn operation(comparison: u32, signed: usize) -> u32 {
        comparison << 1 | signed as u32
    }
}

// SAFETY: `Comparison` chooses the indices, and is itself a `Family`.
unsafe impl Family<u64, 2> for Mixed {
    type Output = Bool;

    #[inline(always)]
    unsafe fn apply(
        operation: u32,
        count: u32,
        load: impl Fn(u32) -> [u64; 2],
        store: impl FnMut(u32, Bool),
    ) {
        // A negative operand is the smaller one, so any pair in that order compares the same.
        let load = |i| match (load(i), operation & 1) {
            ([a, _], 0) if a.cast_signed() < 0 => [0, 1],
            ([_, b], 1) if b.cast_signed() < 0 => [1, 0],
            (inputs, _) => inputs,
        };
        // SAFETY: the caller guarantees that `Self::operation` made the number from a comparison's.
        unsafe { Comparison::apply(operation >> 1, count, load, store) }
    }
}
