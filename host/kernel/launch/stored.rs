//! Parameters and launches that own their bytes.

use std::mem::MaybeUninit;

use ferrokern_abi::Ticket;
use ferrokern_abi::sim::Argument;
use smallvec::SmallVec;

use super::gpu_module::LoadedKernel;
use super::{Launch, on_cpu};
use crate::base::{Device, Result};
use crate::driver::Node;
use crate::runtime::graph::RecordedLaunch;
use crate::runtime::panics::TrackedKernel;

/// As aligned as a TMA tensor map.
#[repr(C, align(64))]
#[derive(Clone, Copy, Debug)]
struct Chunk([MaybeUninit<u8>; 64]);

/// The bytes of a parameter, aligned for any type of their size.
#[derive(Clone, Debug)]
pub struct Value {
    bytes: Bytes,
    size: usize,
}

/// Chunks are never inline, because their alignment would slow down the allocation of every list
/// of arguments.
#[derive(Clone, Debug)]
enum Bytes {
    Inline([MaybeUninit<u128>; 4]),
    Boxed(Box<[Chunk]>),
}

impl Value {
    pub fn new(bytes: &[u8]) -> Self {
        // SAFETY: all bytes of a slice are readable.
        unsafe { Self::copy_of(Argument { data: bytes.as_ptr(), size: bytes.len() }) }
    }

    pub fn of<T>(value: &T) -> Self {
        // SAFETY: `value` is borrowed, so all of its bytes are readable.
        unsafe { Self::copy_of(Argument::of(value)) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// # Safety
    /// The argument's bytes must be readable. They may be padding.
    unsafe fn copy_of(Argument { data, size }: Argument) -> Self {
        let inline = [MaybeUninit::uninit(); _];
        // A type's alignment divides its size, so only these sizes can need more than a `u128` has.
        let may_need_more = size.is_multiple_of(2 * align_of::<u128>());
        let mut bytes = match may_need_more || size > size_of_val(&inline) {
            true => {
                let blank = Chunk([MaybeUninit::uninit(); _]);
                Bytes::Boxed(vec![blank; size.div_ceil(size_of::<Chunk>())].into())
            }
            false => Bytes::Inline(inline),
        };
        let target = match &mut bytes {
            Bytes::Inline(words) => words.as_mut_ptr().cast(),
            Bytes::Boxed(chunks) => chunks.as_mut_ptr().cast(),
        };
        // SAFETY: the caller guarantees that `size` bytes are readable, and `bytes` has room for them.
        unsafe { data.copy_to_nonoverlapping(target, size) };
        Self { bytes, size }
    }

    pub fn as_ptr(&self) -> *const u8 {
        match &self.bytes {
            Bytes::Inline(words) => words.as_ptr().cast(),
            Bytes::Boxed(chunks) => chunks.as_ptr().cast(),
        }
    }
}

/// A launch that can be made later.
pub struct StoredLaunch {
    launch: Launch,
    parameters: Vec<Value>,
}

impl StoredLaunch {
    /// # Safety
    /// The arguments' bytes must be readable.
    pub(super) unsafe fn new(launch: Launch, arguments: &[Argument]) -> Self {
        // SAFETY: the caller guarantees that each argument's bytes are readable.
        let parameters = arguments.iter().map(|&argument| unsafe { Value::copy_of(argument) });
        Self { launch, parameters: parameters.collect() }
    }

    fn arguments(&self) -> SmallVec<[Argument; 16]> {
        self.parameters
            .iter()
            .map(|value| Argument { data: value.as_ptr(), size: value.size })
            .collect()
    }

    fn on_gpu(&self, device: Device) -> Result<LoadedKernel> {
        // SAFETY: these are copies of the parameters that were checked when the launch was recorded.
        unsafe { self.launch.on_gpu(device, &self.arguments()) }
    }
}

impl RecordedLaunch for StoredLaunch {
    fn tracked_kernel(&self, device: Device) -> Result<Option<TrackedKernel>> {
        Ok(self.on_gpu(device)?.tracked)
    }

    fn add_nodes(
        &self,
        device: Device,
        ticket: Option<Ticket>,
        mut add: &mut dyn FnMut(Node<'_>) -> Result<()>,
    ) -> Result<()> {
        let entry = self.on_gpu(device)?.entry;
        let mut parameters: SmallVec<_> = self.parameters.iter().map(Value::as_ptr).collect();
        match ticket {
            Some(ticket) => {
                self.launch.with_ticket(device, entry, &mut parameters, ticket, &mut add)
            }
            None => add(self.launch.node(entry, &parameters)),
        }
    }

    unsafe fn run_on_cpu(&self, device: Device) -> Result<()> {
        // SAFETY: the parameters were checked when the launch was recorded, and the caller
        // guarantees that their arrays are alive.
        unsafe { on_cpu::run(&self.launch, device, &self.arguments()) }
    }
}
