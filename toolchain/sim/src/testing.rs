//! Kernels as ordinary functions, for `cargo test`.

use std::any::type_name;
use std::cell::RefCell;
use std::collections::HashSet;
use std::marker::PhantomData;

use ferrokern_abi::Dim3;
use ferrokern_abi::sim::{Argument, Runtime, Thread};
use ferrokern_std::entry::{self, Take, TakeValue};
use ferrokern_std::tile::{Shape, Tiles};
use ferrokern_std::{Groups, Output, PerRow, Rows, Scatter, thread};

use crate::{Error, Launch};

/// Runs `kernel` once in each thread of a grid.
///
/// ```
/// use ferrokern_std::prelude::*;
///
/// #[kernel]
/// fn double(x: &[f32], out: Output<f32>) {
///     for (i, slot) in out {
///         *slot = 2.0 * x[i];
///     }
/// }
///
/// # fn main() -> Result<(), ferrokern_sim::Error> {
/// let mut out = [0.0; 3];
/// let outputs = ferrokern_sim::Outputs::new(&mut out);
/// ferrokern_sim::run(2, 32, || double(&[1.0, 2.0, 3.0], outputs.get()))?;
/// assert_eq!(out, [2.0, 4.0, 6.0]);
/// # Ok(())
/// # }
/// ```
pub fn run(grid: impl Into<Dim3>, block: impl Into<Dim3>, kernel: impl Fn()) -> Result<(), Error> {
    run_with_shared(grid, block, 0, kernel)
}

/// Like [`run`], with `shared_bytes` of dynamic shared memory for each block.
pub fn run_with_shared(
    grid: impl Into<Dim3>,
    block: impl Into<Dim3>,
    shared_bytes: u32,
    kernel: impl Fn(),
) -> Result<(), Error> {
    /// # Safety
    /// `arguments` must point at one argument, which holds a `&dyn Fn()`.
    unsafe extern "C" fn call(
        runtime: &'static Runtime,
        thread: &Thread,
        arguments: *const Argument,
        count: usize,
    ) {
        // SAFETY: the only argument is the reference that is made below.
        unsafe {
            entry::run_thread(runtime, thread, arguments, count, |arguments| {
                <Take<&dyn Fn()>>::take(arguments)()
            })
        }
    }
    let kernel: &dyn Fn() = &kernel;
    let arguments = &[Argument::of(&kernel)];
    let launch =
        Launch { entry: call, grid: grid.into(), block: block.into(), shared_bytes, arguments };
    // SAFETY: the argument is what `call` takes.
    unsafe { launch.run() }
}

/// Gives each thread of one launch its [`Output`], [`Rows`], [`PerRow`], [`Groups`], [`Tiles`] or [`Scatter`] for a slice.
///
/// # Panics
/// Each method panics outside a launch. It also panics if this thread has called it before, if
/// another launch has used this value, or if another of the methods has been called.
pub struct Outputs<'a, T, const N: usize = 1> {
    data: *mut T,
    shape: [usize; N],
    /// The threads that have taken their output, and the distribution that the first of them used.
    served: RefCell<(HashSet<u64>, Option<Distribution>)>,
    slice: PhantomData<&'a mut [T]>,
}

/// What decides how elements are distributed among threads: the method's name, the grid and the
/// block.
type Distribution = (&'static str, Dim3, Dim3);

impl<'a, T> Outputs<'a, T> {
    /// Wraps `slice` for one launch that writes to it.
    pub fn new(slice: &'a mut [T]) -> Self {
        let len = slice.len();
        Self::with_shape(slice, [len])
    }

    /// The calling thread's array of one value for each row.
    pub fn per_row(&self) -> PerRow<'_, T> {
        self.serve("per_row");
        // SAFETY: `self` borrows the slice exclusively. `serve` allows one call for each thread of
        // one launch, all through this method.
        unsafe { PerRow::from_raw_parts(self.data, self.shape[0]) }
    }
}

impl<T> Outputs<'_, T> {
    /// The calling thread's handle to the items that groups of lanes compute.
    pub fn groups<const LANES: usize>(&self) -> Groups<'_, T, LANES> {
        // The name includes `LANES`, on which the distribution depends.
        self.serve(type_name::<Groups<'_, (), LANES>>());
        // SAFETY: `self` borrows the slice exclusively. `serve` allows one call for each thread of
        // one launch, all through this method.
        unsafe { Groups::from_raw_parts(self.data, self.shape[0]) }
    }
}

impl<T> Outputs<'_, T, 2> {
    /// The calling thread's rows.
    pub fn rows(&self) -> Rows<'_, T> {
        self.serve("rows");
        // SAFETY: `self` borrows the slice exclusively. `serve` allows one call for each thread of
        // one launch, all through this method.
        unsafe { Rows::from_raw_parts(self.data, self.shape) }
    }
}

impl<'a, T, const N: usize> Outputs<'a, T, N> {
    /// Wraps `slice`, as a row-major array, for one launch that writes to it.
    ///
    /// # Panics
    /// If the shape has another number of elements.
    pub fn with_shape(slice: &'a mut [T], shape: [usize; N]) -> Self {
        let len = shape.iter().try_fold(1usize, |len, &axis| len.checked_mul(axis));
        assert_eq!(len, Some(slice.len()), "the slice does not fill the shape {shape:?}");
        Self { data: slice.as_mut_ptr(), shape, served: RefCell::default(), slice: PhantomData }
    }

    /// The calling thread's output.
    pub fn get(&self) -> Output<'_, T, N> {
        self.serve("get");
        // SAFETY: `self` borrows the slice exclusively. `serve` allows one call for each thread of
        // one launch, all through this method.
        unsafe { Output::from_raw_parts(self.data, self.shape) }
    }

    /// The calling thread's tiles. The launch must be by [`run_with_shared`], with a block of
    /// [`THREADS`](ferrokern_std::tile::THREADS) or of one.
    pub fn tiles<S: Shape>(&self) -> Tiles<'_, T, N, S> {
        // The name includes the shape, on which the distribution depends.
        self.serve(type_name::<Tiles<'_, (), N, S>>());
        // SAFETY: `self` borrows the slice exclusively. `serve` allows one call for each thread of
        // one launch, all through this method.
        unsafe { Tiles::from_raw_parts(self.data, self.shape) }
    }

    /// The calling thread's handle to the whole array.
    ///
    /// # Panics
    /// Also if the items are not aligned to their size.
    pub fn scatter(&self) -> Scatter<'_, T, N>
    where
        T: Copy,
    {
        self.serve("scatter");
        // SAFETY: `self` borrows the slice exclusively, and `serve` allows only this method.
        unsafe { Scatter::from_raw_parts(self.data, self.shape) }
    }

    fn serve(&self, method: &'static str) {
        let (rank, _) = thread::rank_and_count();
        let distribution = (method, thread::grid_dim(), thread::block_dim());
        let (ranks, first) = &mut *self.served.borrow_mut();
        let is_new = *first.get_or_insert(distribution) == distribution && ranks.insert(rank);
        assert!(is_new, "each thread of one launch may get its output once");
    }
}
