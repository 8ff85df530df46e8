//! Kernels as ordinary functions, for `cargo test`.

use std::cell::RefCell;
use std::collections::HashSet;
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

use ferrokern_abi::Dim3;
use ferrokern_abi::sim::{Argument, Runtime, Thread};
use ferrokern_std::entry::{self, Take, TakeValue};
use ferrokern_std::{Output, thread};

use crate::{Error, Launch, Options};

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

/// As [`run`], with `shared_bytes` of dynamic shared memory for each block.
pub fn run_with_shared(
    grid: impl Into<Dim3>,
    block: impl Into<Dim3>,
    shared_bytes: u32,
    kernel: impl Fn(),
) -> Result<(), Error> {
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
    // Tests run side by side, and all would use the same shared statics.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    let kernel: &dyn Fn() = &kernel;
    let arguments = &[Argument::of(&kernel)];
    let launch =
        Launch { entry: call, grid: grid.into(), block: block.into(), shared_bytes, arguments };
    // SAFETY: the argument is what `call` takes, and the lock guards the statics.
    unsafe {
        launch.run_with(&Options { statics: Some(entry::shared_statics()), ..Options::default() })
    }
}

/// Gives each thread of one launch its [`Output`] for a slice.
pub struct Outputs<'a, T> {
    data: *mut T,
    len: usize,
    /// The threads that have had theirs, and how many the launch has.
    served: RefCell<(HashSet<u64>, Option<u64>)>,
    slice: PhantomData<&'a mut [T]>,
}

impl<'a, T> Outputs<'a, T> {
    /// For one launch that writes to `slice`.
    pub fn new(slice: &'a mut [T]) -> Self {
        Self {
            data: slice.as_mut_ptr(),
            len: slice.len(),
            served: RefCell::default(),
            slice: PhantomData,
        }
    }

    /// The calling thread's output.
    ///
    /// # Panics
    /// Outside a launch, and if this thread, or another launch, has asked before.
    pub fn get(&self) -> Output<'_, T> {
        let (rank, threads) = thread::rank_and_count();
        let (ranks, launch) = &mut *self.served.borrow_mut();
        let is_new = *launch.get_or_insert(threads) == threads && ranks.insert(rank);
        assert!(is_new, "each thread of one launch may get its output once");
        // SAFETY: the slice is borrowed for longer, and no other call gives out these elements.
        unsafe { Output::from_raw_parts(self.data, self.len, rank, threads) }
    }
}
