//! Launches kernels in which each thread gives one value.

use ferrokern_abi::Dim3;
use ferrokern_abi::sim::Argument;
use ferrokern_sim::{Error, Fault, Launch, Location};
use ferrokern_std::entry::Kernel;
use ferrokern_std::thread;

/// A launch without dynamic shared memory.
pub fn launch<'a>(
    kernel: &Kernel,
    grid: impl Into<Dim3>,
    block: impl Into<Dim3>,
    arguments: &'a [Argument],
) -> Launch<'a> {
    let entry = kernel.instances[0].entry;
    Launch { entry, grid: grid.into(), block: block.into(), shared_bytes: 0, arguments }
}

/// Defines a function `NAME(grid, block, shared_bytes)`. It runs the body as a kernel, and returns
/// each thread's value, in the order of blocks and then of threads.
macro_rules! per_thread {
    (fn $name:ident() -> $ty:ty $body:block) => {
        fn $name(
            grid: impl Into<ferrokern_abi::Dim3>,
            block: impl Into<ferrokern_abi::Dim3>,
            shared_bytes: u32,
        ) -> Result<Vec<$ty>, ferrokern_sim::Error> {
            fn value() -> $ty $body

            #[ferrokern_std::kernel]
            unsafe fn store(out: *mut $ty) {
                let value = value();
                // SAFETY: `out` has a place for each thread.
                unsafe { out.add($crate::launch::rank_in_grid()).write(value) }
            }

            let (grid, block) = (grid.into(), block.into());
            let mut values = vec![<$ty>::default(); (grid.volume() * block.volume()) as usize];
            let out = values.as_mut_ptr();
            let arguments = [ferrokern_abi::sim::Argument::of(&out)];
            let launch = $crate::launch::launch(&STORE_KERNEL, grid, block, &arguments);
            // SAFETY: the argument is the `out` that `store` needs.
            unsafe { ferrokern_sim::Launch { shared_bytes, ..launch }.run() }.map(|()| values)
        }
    };
}

pub(crate) use per_thread;

pub fn rank_in_grid() -> usize {
    let block = thread::grid_dim().rank_of(thread::block_idx());
    let threads = thread::block_dim();
    (block * threads.volume() + threads.rank_of(thread::thread_idx())) as usize
}

/// The place and the message of the panic that ended a launch.
#[track_caller]
pub fn panic_of(error: Error) -> (Location, String) {
    match error.fault {
        Fault::Panic(location, message) => (location, message),
        other => panic!("expected a panic, but the thread {other}"),
    }
}
