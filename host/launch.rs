//! Runs a built-in kernel: as PTX on a GPU, or on the simulator.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use ferrokern_abi::sim::Argument;
use ferrokern_std::entry::Instance;

use crate::driver::{Function, Gpu};
use crate::memory::{self, Access};
use crate::{DynArray, Error, Result, Stream};

/// Each kernel's symbol and PTX, sorted. build.rs makes it from gpu/.
static PTX: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/ptx.rs"));

/// The most blocks along a grid's x axis. The other axes are much shorter, and not used.
pub const MAX_BLOCKS: u64 = i32::MAX as u64;

/// The kernels that one GPU has loaded, by the address of their [`Instance`]. Each is a module of
/// its own, so a first call has the driver compile only what it needs.
#[derive(Default)]
pub struct Loaded(RwLock<HashMap<usize, Function>>);

impl Loaded {
    fn get(&self, gpu: &Gpu, launch: &Launch) -> Result<Function> {
        let (key, symbol) = (std::ptr::from_ref(launch.kernel).addr(), launch.kernel.symbol);
        if let Some(function) = self.0.read().unwrap_or_else(PoisonError::into_inner).get(&key) {
            return Ok(*function);
        }
        let position = PTX.binary_search_by_key(&symbol, |(symbol, _)| symbol);
        let (_, ptx) = PTX[position.expect("gpu/ has the same kernels in both of its builds")];
        let function = gpu.load(ptx, symbol, launch.shared_bytes as u32)?;
        Ok(*self.0.write().unwrap_or_else(PoisonError::into_inner).entry(key).or_insert(function))
    }
}

/// A kernel and its grid.
pub struct Launch {
    pub kernel: &'static Instance,
    pub blocks: u64,
    pub threads: u32,
    /// The same for every launch of this kernel.
    pub shared_bytes: usize,
}

impl Launch {
    /// Blocks of the usual size, without shared memory.
    pub fn new(kernel: &'static Instance, blocks: u64) -> Self {
        Self { kernel, blocks, threads: ferrokern_gpu::THREADS, shared_bytes: 0 }
    }

    /// Enough of those blocks for `threads` threads.
    pub fn covering(kernel: &'static Instance, threads: u64) -> Self {
        Self::new(kernel, threads.div_ceil(ferrokern_gpu::THREADS.into()))
    }

    pub fn with_shared(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// Queues the kernel behind all other work on the arrays that it `reads` and `writes`.
    ///
    /// # Safety
    /// `job` must be the kernel's parameter, meet its conditions, and point only into those arrays.
    pub unsafe fn run<Job>(
        &self,
        stream: &Stream,
        job: &Job,
        reads: &[&DynArray],
        writes: &[&DynArray],
    ) -> Result<()> {
        if self.blocks > MAX_BLOCKS {
            return Err(Error::Shape(format!(
                "{} blocks are too many for one launch",
                self.blocks
            )));
        }
        let (grid, block) = ((self.blocks as u32).into(), self.threads.into());
        let (shared_bytes, job) = (self.shared_bytes as u32, Argument::of(job));
        let Some(raw) = stream.raw() else {
            let (entry, arguments) = (self.kernel.entry, &[job]);
            let launch = ferrokern_sim::Launch { entry, grid, block, shared_bytes, arguments };
            // SAFETY: the caller's promise, and `sim` keeps its arrays in host memory.
            return unsafe { launch.run() }.map_err(|error| {
                Error::KernelPanic(format!("in the kernel `{}`, {error}", self.kernel.symbol))
            });
        };
        let function = stream.device().0.kernels.get(raw.gpu, self)?;
        let reads = reads.iter().map(|array| (array.storage(), Access::Read));
        let writes = writes.iter().map(|array| (array.storage(), Access::Write));
        // SAFETY: the caller's promise, and `ordered` keeps the memory from reuse until it has run.
        memory::ordered(stream, reads.chain(writes), || unsafe {
            function.launch(raw, grid, block, shared_bytes, &[job.data])
        })
    }
}
