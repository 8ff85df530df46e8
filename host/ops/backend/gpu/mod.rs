//! The `cuda` and `sim` devices: chooses kernels from gpu/, and fills in their jobs.

mod map;
mod matmul;
mod primitives;
mod reduce;

pub use map::map;
pub use matmul::matmul;
pub use primitives::Kernels;
pub use reduce::{Partials, reduce};

use std::borrow::Cow;

use crate::base::Result;
use crate::kernel::{Argument, Copier, IntoDim3, Job, Kernel, LaunchConfig};
use crate::ops::backend::{Source, copy};
use crate::runtime::{DynArray, Stream};

/// The address `offset` bytes from an array's first element.
fn address(array: &DynArray, offset: i64) -> *mut u8 {
    array.address().wrapping_add_signed(offset as isize) as *mut u8
}

/// The blocks of the usual size that give at least this many `threads`.
fn blocks_for(threads: u64) -> u64 {
    threads.div_ceil(ferrokern_gpu::THREADS.into())
}

/// Queues a kernel whose only parameter is `job`. Its signature gives the block and shared memory.
///
/// # Safety
/// `job` must have that parameter's type, and point only into the arrays that the kernel `reads` and
/// `writes`. The job and the grid must meet the kernel's own conditions.
unsafe fn launch<T>(
    stream: &Stream,
    kernel: Kernel,
    grid: impl IntoDim3,
    job: &T,
    reads: &[&DynArray],
    writes: &[&DynArray],
) -> Result<()> {
    let job = Job::new(job, reads, writes);
    // SAFETY: the caller guarantees the job's type and pointers, and the kernel's conditions.
    unsafe { launch_with(stream, kernel, grid, &[Argument::Job(&job)]) }
}

/// As [`launch`], for a kernel with any parameters.
///
/// # Safety
/// As for [`Kernel::launch`].
unsafe fn launch_with(
    stream: &Stream,
    kernel: Kernel,
    grid: impl IntoDim3,
    arguments: &[Argument<'_>],
) -> Result<()> {
    // SAFETY: the caller guarantees the conditions of this very function.
    unsafe { kernel.launch(stream, &LaunchConfig::new().grid(grid), arguments, &OnDevice) }
}

/// Copies arguments that are known to be aligned and on the device, as all arrays here are.
struct OnDevice;

impl Copier for OnDevice {
    fn assign(&self, stream: &Stream, target: &DynArray, source: &DynArray) -> Result<()> {
        copy(stream, Source::Array(source), target)
    }

    fn stage<'a>(&self, _: &Stream, array: &'a DynArray) -> Result<Cow<'a, DynArray>> {
        Ok(Cow::Borrowed(array))
    }
}
