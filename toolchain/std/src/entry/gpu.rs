//! Entry points in PTX.

use core::intrinsics::transmute_unchecked;

use crate::View;
use crate::hopper::tma::{BoxShape, InputMap, MapShape, OutputMap, TensorMap};
use crate::tile::product::{Operands, Products, Staged, Sums};

/// Defines a PTX entry point, without the kernel's crate having to enable a feature.
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_ptx)]
macro_rules! ptx_kernel {
    (#[$attribute:meta] fn $name:ident $parameters:tt $body:block) => {
        #[$attribute]
        #[allow(improper_gpu_kernel_arg, improper_ctypes_definitions, unknown_lints)]
        #[allow(clippy::too_many_arguments, unused_unsafe)]
        unsafe extern "ptx-kernel" fn $name $parameters $body
    };
}

/// rustc crashes on an entry point whose parameter is aligned to more than this.
pub(super) const MAX_ALIGN: usize = 16;

/// Whether a `T` must arrive as a [`Realigned`].
pub const fn is_over_aligned<T>() -> bool {
    align_of::<T>() > MAX_ALIGN
}

/// The bytes of a `T`, aligned to [`MAX_ALIGN`].
#[repr(C, packed(16))]
pub struct Realigned<T>(T);

/// How a Rust parameter arrives: a slice or a tensor map as two launch parameters, and anything else
/// as one. A `()` takes no place in a launch.
pub trait Parameter<const OVER_ALIGNED: bool> {
    type First;
    type Second;

    /// # Safety
    /// The parts must be those of a valid `Self`.
    unsafe fn join(first: Self::First, second: Self::Second) -> Self;
}

impl<T> Parameter<false> for T {
    default type First = T;
    default type Second = ();

    #[inline(always)]
    default unsafe fn join(first: Self::First, _: Self::Second) -> T {
        // SAFETY: `First` is `T` wherever this method is not overridden.
        unsafe { transmute_unchecked(first) }
    }
}

impl<T> Parameter<false> for &[T] {
    type First = *const T;
    type Second = usize;

    #[inline(always)]
    unsafe fn join(data: *const T, len: usize) -> Self {
        // SAFETY: the caller guarantees the address and the length of a valid slice.
        unsafe { core::slice::from_raw_parts(data, len) }
    }
}

impl<T> Parameter<false> for Option<&[T]> {
    type First = *const T;
    type Second = usize;

    #[inline(always)]
    unsafe fn join(data: *const T, len: usize) -> Self {
        // SAFETY: the caller guarantees that an address other than null is that of a valid slice.
        (!data.is_null()).then(|| unsafe { core::slice::from_raw_parts(data, len) })
    }
}

impl<'launch, T, const N: usize> Parameter<false> for Option<View<'launch, T, N>> {
    type First = View<'launch, T, N>;
    type Second = ();

    #[inline(always)]
    unsafe fn join(view: View<'launch, T, N>, (): ()) -> Self {
        view.unless_null()
    }
}

macro_rules! tensor_maps {
    ($($map:ident),*) => {$(
        impl<'launch, T, const N: usize, B: BoxShape<N>> Parameter<false>
            for $map<'launch, T, N, B>
        {
            type First = &'launch TensorMap;
            type Second = MapShape<N>;

            #[inline(always)]
            unsafe fn join(map: &'launch TensorMap, shape: MapShape<N>) -> Self {
                Self::from_launch(map, shape)
            }
        }

        impl<'launch, T, const N: usize, B: BoxShape<N>> Parameter<false>
            for Option<$map<'launch, T, N, B>>
        {
            type First = &'launch TensorMap;
            type Second = MapShape<N>;

            #[inline(always)]
            unsafe fn join(map: &'launch TensorMap, shape: MapShape<N>) -> Self {
                shape.is_given().then(|| $map::from_launch(map, shape))
            }
        }
    )*};
}

tensor_maps!(InputMap, OutputMap);

macro_rules! staged {
    ($($array:ident),*) => {$(
        impl<'launch, T, const N: usize, S> Parameter<false> for $array<'launch, T, N, S> {
            type First = &'launch TensorMap;
            type Second = Staged<T, N>;

            #[inline(always)]
            unsafe fn join(map: &'launch TensorMap, array: Staged<T, N>) -> Self {
                // SAFETY: the caller guarantees the launch parameters of this type.
                unsafe { Self::from_launch(map, array) }
            }
        }
    )*};
}

staged!(Operands, Products, Sums);

impl<T> Parameter<true> for T {
    type First = Realigned<T>;
    type Second = ();

    #[inline(always)]
    unsafe fn join(first: Realigned<T>, (): ()) -> T {
        first.0
    }
}

/// [`Parameter::join`], for parts whose types differ from `P`'s only in their lifetimes. Each
/// mention of `P` in an entry point's signature gets lifetimes of its own.
///
/// # Safety
/// The parts must be those of a valid `P`.
#[inline(always)]
pub unsafe fn join<P, const OVER_ALIGNED: bool, First, Second>(first: First, second: Second) -> P
where
    P: Parameter<OVER_ALIGNED>,
{
    // SAFETY: the caller guarantees valid parts, and lifetimes do not change a layout.
    unsafe { P::join(transmute_unchecked(first), transmute_unchecked(second)) }
}
