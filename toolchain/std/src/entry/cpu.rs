//! Entry points for the simulator.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

pub use ferrokern_abi::sim::{Argument, Runtime, Thread};
use ferrokern_abi::sim::{Entry, Statics};

#[cfg(not(ferrokern_loaded))]
use super::linked::report_panics;
#[cfg(ferrokern_loaded)]
use super::loaded::report_panics;
use crate::ampere::PENDING_COPIES;
use crate::hopper::tma::{BoxShape, InputMap, MapShape, OutputMap, TensorMap};
use crate::platform::{RUNNING, Running};
use crate::tile::product::{Operands, Products, Staged, Sums};
use crate::tile::{Shape, Tiles};
use crate::{Constant, Groups, Output, Rows, View};

/// Defines an entry point. A library that ferrokern loads must also export it.
#[cfg(ferrokern_loaded)]
#[doc(hidden)]
#[macro_export]
macro_rules! cpu_kernel {
    ($symbol:literal, $entry:item) => {
        #[unsafe(export_name = concat!("ferrokern_kernel_", $symbol))]
        $entry
    };
}

/// Defines an entry point.
#[cfg(not(ferrokern_loaded))]
#[doc(hidden)]
#[macro_export]
macro_rules! cpu_kernel {
    ($symbol:literal, $entry:item) => {
        $entry
    };
}

/// The memory of all shared statics in this program or library.
pub fn shared_statics() -> Statics {
    // The linker defines the section's bounds only if something is in it.
    #[unsafe(link_section = "ferrokern_shared")]
    static mut ANCHOR: MaybeUninit<u8> = MaybeUninit::uninit();
    unsafe extern "C" {
        static mut __start_ferrokern_shared: u8;
        static mut __stop_ferrokern_shared: u8;
    }
    core::hint::black_box(&raw mut ANCHOR);
    let (data, end) = (&raw mut __start_ferrokern_shared, &raw mut __stop_ferrokern_shared);
    let size = end.addr() - data.addr();
    Statics { data, size: if size > 1 { size } else { 0 } }
}

/// A `#[kernel]` function.
pub struct Kernel {
    pub name: &'static str,
    pub instances: &'static [Instance],
}

/// A kernel with its generic arguments chosen.
#[derive(Clone, Copy)]
pub struct Instance {
    /// Its name in PTX.
    pub symbol: &'static str,
    /// The lower-case name of each generic argument.
    pub labels: &'static [&'static str],
    pub entry: Entry,
}

/// The launch parameters that a thread has yet to read.
pub struct Arguments<'a>(core::slice::Iter<'a, Argument>);

impl Arguments<'_> {
    fn next<T>(&mut self) -> *const T {
        let argument = self.0.next().expect("the launch has too few parameters");
        assert_eq!(argument.size, size_of::<T>(), "a launch parameter has the wrong size");
        argument.data.cast()
    }
}

/// Reads a parameter of type `T`. An inherent `take` comes before that of [`TakeValue`], which
/// tells slices from values on stable Rust, through any alias.
pub struct Take<T>(PhantomData<T>);

pub trait TakeValue<T> {
    /// # Safety
    /// The next launch parameter must be a valid `T`.
    unsafe fn take(arguments: &mut Arguments<'_>) -> T {
        // SAFETY: the caller guarantees a valid `T`, and `next` has checked its size.
        unsafe { arguments.next::<T>().read_unaligned() }
    }
}

impl<T> TakeValue<T> for Take<T> {}

impl<'a, T> Take<&'a [T]> {
    /// # Safety
    /// The next two launch parameters must be the address and length of a valid slice.
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> &'a [T] {
        // SAFETY: the caller guarantees the address and the length of a valid slice.
        unsafe {
            let data = <Take<*const T>>::take(arguments);
            core::slice::from_raw_parts(data, <Take<usize>>::take(arguments))
        }
    }
}

impl<'a, T> Take<Option<&'a [T]>> {
    /// # Safety
    /// As for a slice, but the address may be null.
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Option<&'a [T]> {
        // SAFETY: the caller guarantees an address and a length, which are null or a valid slice's.
        unsafe {
            let (data, len) = (<Take<*const T>>::take(arguments), <Take<usize>>::take(arguments));
            (!data.is_null()).then(|| core::slice::from_raw_parts(data, len))
        }
    }
}

impl<'a, T, const N: usize> Take<Option<View<'a, T, N>>> {
    /// # Safety
    /// The next launch parameter must be a valid `View`, or one whose address is null.
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Option<View<'a, T, N>> {
        // SAFETY: the caller guarantees a `View`, and one with a null address is never handed out.
        unsafe { <Take<View<'a, T, N>>>::take(arguments) }.unless_null()
    }
}

impl<'a, T> Take<Constant<'a, T>> {
    /// # Safety
    /// The next launch parameter must be a valid, aligned `T`.
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Constant<'a, T> {
        // SAFETY: the caller guarantees a valid and aligned `T`, which lasts for the launch.
        Constant::new(unsafe { &*arguments.next() })
    }
}

macro_rules! tensor_maps {
    ($($map:ident),*) => {$(
        impl<'a, T, const N: usize, B: BoxShape<N>> Take<$map<'a, T, N, B>> {
            /// # Safety
            /// The next two launch parameters must be an aligned tensor map and its shape.
            pub unsafe fn take(arguments: &mut Arguments<'_>) -> $map<'a, T, N, B> {
                // SAFETY: the caller guarantees the same two launch parameters.
                let map = unsafe { <Take<Option<$map<'a, T, N, B>>>>::take(arguments) };
                map.expect("the launch has no array for a tensor map")
            }
        }

        impl<'a, T, const N: usize, B: BoxShape<N>> Take<Option<$map<'a, T, N, B>>> {
            /// # Safety
            /// As for a tensor map, but both launch parameters may be zeros.
            pub unsafe fn take(arguments: &mut Arguments<'_>) -> Option<$map<'a, T, N, B>> {
                // SAFETY: the caller guarantees an aligned map, which lasts for the launch.
                let map = unsafe { &*arguments.next::<TensorMap>() };
                // SAFETY: any bytes are a valid `MapShape`, and `next` checks its size.
                let shape = unsafe { <Take<MapShape<N>>>::take(arguments) };
                shape.is_given().then(|| $map::from_launch(map, shape))
            }
        }
    )*};
}

tensor_maps!(InputMap, OutputMap);

macro_rules! staged {
    ($($array:ident),*) => {$(
        impl<'a, T, const N: usize, S> Take<$array<'a, T, N, S>> {
            /// # Safety
            /// The next two launch parameters must be those that the host makes for this type.
            pub unsafe fn take(arguments: &mut Arguments<'_>) -> $array<'a, T, N, S> {
                // SAFETY: the caller guarantees an aligned map that lasts for the launch, and its array.
                unsafe { $array::from_launch(&*arguments.next(), <Take<Staged<T, N>>>::take(arguments)) }
            }
        }
    )*};
}

staged!(Operands, Products, Sums);

/// An array as a launch parameter.
#[repr(C)]
struct Shaped<T, const N: usize>(*mut T, [usize; N]);

impl<'a, T, const N: usize> Take<Output<'a, T, N>> {
    /// # Safety
    /// The next launch parameter must be the address and shape of memory for this launch alone.
    #[inline]
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Output<'a, T, N> {
        // SAFETY: the caller guarantees memory of this shape that nothing else uses.
        unsafe {
            let Shaped(data, axes) = <Take<Shaped<T, N>>>::take(arguments);
            Output::from_launch(data, axes)
        }
    }
}

impl<'a, T, const N: usize, S: Shape> Take<Tiles<'a, T, N, S>> {
    /// # Safety
    /// As for an `Output`.
    #[inline]
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Tiles<'a, T, N, S> {
        // SAFETY: the caller guarantees the launch parameter of an `Output`.
        Tiles::from_launch(unsafe { <Take<Output<'a, T, N>>>::take(arguments) })
    }
}

impl<'a, T> Take<Rows<'a, T>> {
    /// # Safety
    /// As for an `Output`.
    #[inline]
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Rows<'a, T> {
        // SAFETY: the caller guarantees memory of this shape that nothing else uses.
        unsafe {
            let Shaped(data, shape) = <Take<Shaped<T, 2>>>::take(arguments);
            Rows::from_raw_parts(data, shape)
        }
    }
}

impl<'a, T, const LANES: usize> Take<Groups<'a, T, LANES>> {
    /// # Safety
    /// As for an `Output`.
    #[inline]
    pub unsafe fn take(arguments: &mut Arguments<'_>) -> Groups<'a, T, LANES> {
        // SAFETY: the caller guarantees memory of this length that nothing else uses.
        unsafe {
            let Shaped(data, [len]) = <Take<Shaped<T, 1>>>::take(arguments);
            Groups::from_raw_parts(data, len)
        }
    }
}

/// Runs `body` as one simulated thread, and reports its panic if it has one.
///
/// # Safety
/// `arguments` must point at `count` launch parameters.
#[inline]
pub unsafe fn run_thread(
    runtime: &'static Runtime,
    thread: &Thread,
    arguments: *const Argument,
    count: usize,
    mut body: impl FnMut(&mut Arguments<'_>),
) {
    // SAFETY: the caller guarantees `count` launch parameters at this address.
    let mut arguments = Arguments(unsafe { core::slice::from_raw_parts(arguments, count) }.iter());
    RUNNING.set(Some(Running { runtime, thread: *thread, tile_pages: 0 }));
    report_panics(runtime, &mut || {
        body(&mut arguments);
        assert!(arguments.0.next().is_none(), "the launch has too many parameters");
    });
    RUNNING.set(None);
    PENDING_COPIES.take();
}
