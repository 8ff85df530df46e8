//! The built-in elementwise operations.

use core::ops::Div;

#[cfg(not(target_os = "cuda"))]
use ferrokern_std::entry::Kernel;
use ferrokern_std::prelude::*;

use super::{flat, strided, transposed};
use crate::element::{Bool, Element, in_accumulator};

/// An operation on `N` elements of type `T`.
pub trait Map<T, const N: usize> {
    /// Computes one result.
    fn apply(inputs: [T; N]) -> T;
}

/// An operation's code for every device, as the host sees it.
#[cfg(not(target_os = "cuda"))]
pub struct Kernels<const N: usize> {
    /// The types that it exists for, in the order of the instances and loops below.
    pub dtypes: &'static [crate::element::DType],
    /// Takes a [`flat::Job`].
    pub flat: &'static Kernel,
    /// Takes a [`strided::Job`].
    pub strided: &'static Kernel,
    /// Takes a [`transposed::Job`].
    pub transposed: &'static Kernel,
    /// For the CPU: computes `len` contiguous results. The output may be one of the inputs.
    pub loops: &'static [Loop<N>],
}

/// See [`Kernels::loops`].
pub type Loop<const N: usize> = unsafe fn(output: *mut u8, inputs: [*const u8; N], len: usize);

#[cfg(not(target_os = "cuda"))]
unsafe fn cpu_loop<Op: Map<T, N>, T: Element, const N: usize>(
    output: *mut u8,
    inputs: [*const u8; N],
    len: usize,
) {
    use core::array::from_fn;

    // Reading a batch before writing it lets LLVM vectorise, though the arrays may be the same.
    const BATCH: usize = 16;
    let (output, inputs) = (output.cast::<T>(), inputs.map(<*const u8>::cast::<T>));
    let whole = len - len % BATCH;
    // SAFETY: the caller passes `len` aligned elements in each array.
    unsafe {
        for start in (0..whole).step_by(BATCH) {
            let values = inputs.map(|input| input.add(start).cast::<[T; BATCH]>().read());
            let results: [T; BATCH] = from_fn(|lane| Op::apply(from_fn(|i| values[i][lane])));
            output.add(start).cast::<[T; BATCH]>().write(results);
        }
        for index in whole..len {
            output.add(index).write(Op::apply(inputs.map(|input| input.add(index).read())));
        }
    }
}

macro_rules! operations {
    ($(#[doc = $doc:literal] $op:ident: $types:ident |$($input:ident),*| $body:expr;)*) => {$(
        #[doc = $doc]
        pub struct $op;

        with_types!($types, kernels! $op, { [$(stringify!($input)),*].len() }, [$($input),*], $body);
    )*};
}

macro_rules! kernels {
    ([$($ty:ident),*] $op:ident, $arity:tt, $inputs:pat, $body:expr) => {
        $(impl Map<$ty, $arity> for $op {
            #[inline(always)]
            fn apply($inputs: [$ty; $arity]) -> $ty {
                $body
            }
        })*

        const _: () = {
            const N: usize = $arity;

            #[kernel(Op = [$op], T = [$($ty),*])]
            unsafe fn map_flat<Op: Map<T, N>, T: Element>(job: Constant<flat::Job<N>>) {
                // SAFETY: the host launches as the job requires.
                unsafe { job.run(Op::apply) }
            }

            #[kernel(Op = [$op], T = [$($ty),*])]
            unsafe fn map_strided<Op: Map<T, N>, T: Element>(job: Constant<strided::Job<N>>) {
                // SAFETY: the host launches as the job requires.
                unsafe { job.run(Op::apply) }
            }

            #[kernel(Op = [$op], T = [$($ty),*])]
            unsafe fn map_transposed<Op: Map<T, N>, T: Element>(job: Constant<transposed::Job<N>>) {
                // SAFETY: the host launches as the job requires.
                unsafe { job.run(Op::apply) }
            }

            #[cfg(not(target_os = "cuda"))]
            impl $op {
                /// The operation's code for every device.
                pub const KERNELS: &Kernels<N> = &Kernels {
                    dtypes: &[$($ty::DTYPE),*],
                    flat: &MAP_FLAT_KERNEL,
                    strided: &MAP_STRIDED_KERNEL,
                    transposed: &MAP_TRANSPOSED_KERNEL,
                    loops: &[$(cpu_loop::<$op, $ty, N>),*],
                };
            }
        };
    };
}

#[inline(always)]
fn through<T: Float>(value: T, function: impl Fn(T::Accumulator) -> T::Accumulator) -> T {
    T::narrow(function(value.widen()))
}

operations! {
    /// `a` itself, which makes copies, conversions and fills.
    Identity: all |a| a;
    /// `a + b`.
    Add: all |a, b| a.plus(b);
    /// `a - b`.
    Subtract: numbers |a, b| a.minus(b);
    /// `a * b`.
    Multiply: all |a, b| a.times(b);
    /// `a / b`.
    Divide: floats |a, b| in_accumulator(a, b, Div::div);
    /// The larger of `a` and `b`, or NaN.
    Maximum: all |a, b| a.larger(b);
    /// The smaller of `a` and `b`, or NaN.
    Minimum: all |a, b| a.smaller(b);
    /// `-a`.
    Negative: numbers |a| a.negated();
    /// `|a|`.
    Abs: all |a| a.magnitude();
    /// `a * a`.
    Square: numbers |a| a.times(a);
    /// The square root of `a`.
    Sqrt: floats |a| through(a, GpuFloat::sqrt);
    /// `e` to the power of `a`.
    Exp: floats |a| through(a, GpuFloat::exp);
    /// The natural logarithm of `a`.
    Log: floats |a| through(a, GpuFloat::ln);
    /// The hyperbolic tangent of `a`.
    Tanh: floats |a| through(a, GpuFloat::tanh);
}
