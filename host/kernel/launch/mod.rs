//! Runs a kernel: as PTX on a GPU, or on the simulator.

mod builtin;
#[cfg(feature = "jit")]
pub mod compile;
mod cpu_library;
mod gpu_module;
mod interrupt;
mod on_cpu;
mod program;
mod ptx;
mod stack;
mod stored;
mod ticket;

use ferrokern_abi::sim::Argument;
use ferrokern_abi::{Dim3, Ticket};
use ferrokern_gpu::forward_panic;
use ferrokern_sim::Order;
use ferrokern_std::entry::Instance;
pub use interrupt::on_interrupt;
pub use program::{GpuCode, Origin, Program, UserKernel};
use smallvec::SmallVec;
use stored::StoredLaunch;
pub use stored::Value;

use crate::base::{Device, Error, Result};
use crate::driver::{Function, Node};
use crate::runtime::graph::Step;
use crate::runtime::memory::Access;
use crate::runtime::panics::PanicTracker;
use crate::runtime::{DynArray, Stream, ordered};

/// The most blocks along a grid's x axis. The other axes are much shorter.
pub const MAX_BLOCKS: u64 = i32::MAX as u64;

/// A kernel, with its generic arguments chosen.
#[derive(Clone, Copy)]
pub enum Code {
    Builtin(&'static Instance),
    User(UserKernel),
}

impl From<&'static Instance> for Code {
    fn from(instance: &'static Instance) -> Self {
        Self::Builtin(instance)
    }
}

/// A kernel and its grid.
#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Code,
    pub grid: Dim3,
    pub block: Dim3,
    /// For a built-in kernel, the same in every launch.
    pub shared_bytes: usize,
    /// Only the simulator has a choice.
    pub order: Order,
}

impl Launch {
    /// A row of blocks of the usual size, without shared memory.
    pub fn new(kernel: impl Into<Code>, blocks: u64) -> Self {
        let (grid, block) =
            (u32::try_from(blocks).unwrap_or(u32::MAX).into(), ferrokern_gpu::THREADS.into());
        Self { kernel: kernel.into(), grid, block, shared_bytes: 0, order: Order::Forward }
    }

    /// Enough of those blocks for `threads` threads.
    pub fn covering(kernel: impl Into<Code>, threads: u64) -> Self {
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
        // SAFETY: the caller guarantees that `job` is the kernel's only parameter, and valid for it.
        unsafe { self.run_with(stream, &[Argument::of(job)], reads, writes) }
    }

    /// # Safety
    /// As for [`run`](Self::run), with any launch parameters.
    pub unsafe fn run_with(
        &self,
        stream: &Stream,
        arguments: &[Argument],
        reads: &[&DynArray],
        writes: &[&DynArray],
    ) -> Result<()> {
        if u64::from(self.grid.x) > MAX_BLOCKS {
            return Err(Error::Shape(format!("one launch can have at most {MAX_BLOCKS} blocks")));
        }
        // SAFETY: the caller guarantees that the arguments are valid, so their bytes are readable.
        let step = || Step::Launch(Box::new(unsafe { StoredLaunch::new(*self, arguments) }));
        if stream.record_step(step, reads, writes) {
            return Ok(());
        }
        let device = stream.device();
        let Some(raw) = stream.raw() else {
            // SAFETY: the caller guarantees that the arguments are valid for the kernel, and `cpu`
            // and `sim` keep their arrays in host memory.
            return unsafe { on_cpu::run(self, device, arguments) };
        };
        let entry = self.entry(device)?;
        let mut parameters: SmallVec<_> = arguments.iter().map(|argument| argument.data).collect();
        let written = writes.iter().map(|array| array.storage());
        let uses = reads.iter().map(|array| (array.storage(), Access::Read));
        let uses = uses.chain(written.clone().map(|storage| (storage, Access::Write)));
        // SAFETY: the caller vouches for the parameters, and `ordered` keeps the memory from reuse
        // until the kernel has run.
        let mut queue = |node: Node<'_>| unsafe { node.launch(raw) };
        ordered(stream, uses, || match self.kernel {
            Code::Builtin(_) => queue(self.node(entry, &parameters)),
            Code::User(kernel) => {
                PanicTracker::of(device).launch(stream, kernel.tracked(), written, |ticket| {
                    self.with_ticket(device, entry, &mut parameters, ticket, &mut queue)
                })
            }
        })
    }

    fn node<'a>(&self, entry: Entry, parameters: &'a [*const u8]) -> Node<'a> {
        let Self { grid, block, shared_bytes, .. } = *self;
        Node {
            function: entry.function,
            grid,
            block,
            shared_bytes: shared_bytes as u32,
            parameters,
        }
    }

    /// Gives `queue` the launch of a user's kernel, and whatever else its panic needs to be reported.
    fn with_ticket(
        &self,
        device: Device,
        entry: Entry,
        parameters: &mut SmallVec<[*const u8; 16]>,
        ticket: Ticket,
        queue: &mut impl FnMut(Node<'_>) -> Result<()>,
    ) -> Result<()> {
        // The driver reads only as many parameters as the kernel has.
        parameters.push((&raw const ticket).cast());
        queue(self.node(entry, parameters))?;
        let Some(record) = entry.fault_record else { return Ok(()) };
        let job = forward_panic::Job { record: record as _, ticket };
        let forward = Self::new(&forward_panic::FORWARD_PANIC_KERNEL.instances[0], 1);
        let forward = Self { block: 1.into(), ..forward };
        queue(forward.node(forward.entry(device)?, &[(&raw const job).cast()]))
    }

    /// The kernel on a GPU, which is loaded if it is not there yet.
    fn entry(&self, device: Device) -> Result<Entry> {
        let gpu = device.gpu().expect("only a GPU loads PTX");
        match self.kernel {
            Code::Builtin(instance) => {
                let function = builtin::Loaded::of(device).get(gpu, instance, self.shared_bytes)?;
                Ok(Entry { function, fault_record: None })
            }
            Code::User(kernel) => Ok(kernel.on_gpu(device)?.entry),
        }
    }
}

/// A kernel that a GPU has loaded.
#[derive(Clone, Copy)]
struct Entry {
    function: Function,
    /// The address of its module's `FaultRecord`, if it can panic but takes no ticket.
    fault_record: Option<usize>,
}
