//! Runs a kernel: as PTX on a GPU, or on the simulator.

pub mod builtin;
#[cfg(feature = "jit")]
pub mod compile;
mod constants;
mod cpu_library;
mod formula;
mod gpu_module;
mod interrupt;
mod on_cpu;
mod origin;
mod program;
pub(super) mod ptx;
mod stack;
mod stored;
mod ticket;
#[cfg(feature = "jit")]
mod traced;
mod trial;
mod variants;

use ferrokern_abi::sim::Argument;
use ferrokern_abi::{Dim3, Ticket};
use ferrokern_sim::Order;
pub use interrupt::{is_interrupted, on_interrupt};
pub use origin::{Linked, Origin};
pub use program::{GpuCode, Kernel, Program};
use smallvec::SmallVec;
use stored::StoredLaunch;
pub use stored::Value;
pub use variants::LONG_ROW_THREADS;

use crate::base::{Device, Result};
use crate::driver::{Function, Node};
use crate::runtime::graph::Step;
use crate::runtime::memory::Access;
use crate::runtime::panics::PanicTracker;
use crate::runtime::{DynArray, Stream, ordered};

/// The most blocks along a grid's x axis. The other axes are much shorter.
pub const MAX_BLOCKS: u64 = i32::MAX as u64;

/// A kernel and its grid.
#[derive(Clone, Copy)]
pub struct Launch {
    pub kernel: Kernel,
    pub grid: Dim3,
    pub block: Dim3,
    pub shared_bytes: usize,
    /// Only the simulator has a choice.
    pub order: Order,
}

impl Launch {
    /// Queues the kernel behind all other work on the arrays that it `reads` and `writes`.
    ///
    /// # Safety
    /// `arguments` must be the kernel's launch parameters, meet its conditions, and point only into
    /// those arrays.
    pub unsafe fn run(
        &self,
        stream: &Stream,
        arguments: &[Argument],
        reads: &[&DynArray],
        writes: &[&DynArray],
    ) -> Result<()> {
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
        // SAFETY: the caller guarantees that these are the kernel's parameters.
        let loaded = unsafe { self.on_gpu(device, arguments) }?;
        let entry = loaded.entry;
        let mut parameters: SmallVec<_> = arguments.iter().map(|argument| argument.data).collect();
        let written = writes.iter().map(|array| array.storage());
        let uses = reads.iter().map(|array| (array.storage(), Access::Read));
        let uses = uses.chain(written.clone().map(|storage| (storage, Access::Write)));
        // SAFETY: the caller vouches for the parameters, and `ordered` keeps the memory from reuse
        // until the kernel has run.
        let mut queue = |node: Node<'_>| unsafe { node.launch(raw) };
        ordered(stream, uses, || match loaded.tracked {
            None => queue(self.node(entry, &parameters)),
            Some(kernel) => PanicTracker::of(device).launch(stream, kernel, written, |ticket| {
                self.with_ticket(device, entry, &mut parameters, ticket, &mut queue)
            }),
        })
    }

    /// The variant that is about to run.
    ///
    /// # Safety
    /// `arguments` must be the kernel's launch parameters.
    unsafe fn on_gpu(
        &self,
        device: Device,
        arguments: &[Argument],
    ) -> Result<gpu_module::LoadedKernel> {
        // SAFETY: the caller guarantees the parameters.
        let loaded = unsafe { self.variant(device, Some(arguments)) }?;
        self.kernel.told().note_launch(loaded.resources);
        Ok(loaded)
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

    /// Gives `queue` the launch of a kernel that can panic, and whatever else its panic needs to be reported.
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
        let kernel = builtin::forward_panic().expect("it is not generic");
        let forward = Self { kernel, grid: 1.into(), block: 1.into(), shared_bytes: 0, ..*self };
        let parameters = [(&raw const record).cast(), (&raw const ticket).cast()];
        queue(forward.node(kernel.compiled(device, &Default::default())?.entry, &parameters))
    }
}

/// A kernel that a GPU has loaded.
#[derive(Clone, Copy)]
struct Entry {
    function: Function,
    /// The address of its module's `FaultRecord`, if it can panic but takes no ticket.
    fault_record: Option<usize>,
}
