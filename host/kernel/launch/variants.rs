//! Chooses which of the driver's compiles of a kernel a launch runs. All give the same results.

use ferrokern_abi::Mode;
use ferrokern_abi::sim::Argument;

use super::gpu_module::{LoadedKernel, Variant};
use super::{Kernel, Launch, Origin};
use crate::base::{Device, Result};
use crate::driver::{Occupancy, Registers, Resources};

/// The block for a long row. Two of them fit on a multiprocessor if each thread has few registers.
pub const LONG_ROW_THREADS: u32 = 512;

const LARGEST_BLOCK: u32 = 1024;

/// A launch with fewer threads leaves a GPU partly idle however many registers each takes. A compile of its
/// own would not pay, and evaluating the constants would add to the cost of the call.
const LEAST_THREADS_TO_SPECIALISE: u64 = 1 << 15;

/// The spills that are worth it to fit two long rows on a multiprocessor.
const MOST_SPILLED_BYTES: u32 = 96;

impl Launch {
    /// The kernel as this launch runs it. Without `arguments`, its launch constants are unknown.
    ///
    /// # Safety
    /// `arguments` must be the kernel's launch parameters.
    pub(super) unsafe fn variant(
        &self,
        device: Device,
        arguments: Option<&[Argument]>,
    ) -> Result<LoadedKernel> {
        // SAFETY: the caller guarantees the parameters.
        unsafe { self.variant_of(Variant::default(), device, arguments) }
    }

    /// As [`variant`](Self::variant), starting from another than the default.
    ///
    /// # Safety
    /// The same.
    #[inline]
    pub(super) unsafe fn variant_of(
        &self,
        mut variant: Variant,
        device: Device,
        arguments: Option<&[Argument]>,
    ) -> Result<LoadedKernel> {
        let Self { kernel, grid, block, .. } = *self;
        let threads = block.volume();
        let fits = |it: &LoadedKernel, blocks| blocks * threads <= it.resources.max_threads.into();
        let mut chosen = kernel.compiled(device, &variant)?;
        if !kernel.has_variants()? {
            return Ok(chosen);
        }
        let is_large = grid.volume().saturating_mul(threads) >= LEAST_THREADS_TO_SPECIALISE;
        if let Some(arguments) = arguments.filter(|_| is_large || !fits(&chosen, 1)) {
            // SAFETY: the caller guarantees the parameters.
            variant.values = unsafe { kernel.constants()?.evaluate(grid, block, arguments) };
            chosen = kernel.compiled(device, &variant)?;
        }
        variant.registers = Registers::Few;
        if !fits(&chosen, 1) {
            return kernel.compiled(device, &variant);
        }
        let mut modes = kernel.signature().parameters.iter().map(|parameter| parameter.mode);
        let is_alone = is_large && threads == u64::from(LONG_ROW_THREADS) && !fits(&chosen, 2);
        if is_alone && modes.any(|mode| matches!(mode, Mode::Rows | Mode::PerRow)) {
            let few = kernel.compiled(device, &variant)?;
            if few.resources.local_bytes <= chosen.resources.local_bytes + MOST_SPILLED_BYTES {
                return Ok(few);
            }
        }
        Ok(chosen)
    }

    /// What it takes of `device`, which must be a GPU, and how full it makes a multiprocessor.
    ///
    /// # Safety
    /// `arguments` must be the kernel's launch parameters.
    pub unsafe fn footprint(
        &self,
        device: Device,
        arguments: Option<&[Argument]>,
    ) -> Result<(Resources, Occupancy)> {
        let gpu = device.gpu().expect("only a GPU has an occupancy");
        // SAFETY: the caller guarantees the parameters.
        let LoadedKernel { entry, resources, .. } = unsafe { self.variant(device, arguments) }?;
        let threads = self.block.volume() as u32;
        Ok((resources, entry.function.occupancy(gpu, threads, self.shared_bytes)?))
    }
}

impl Kernel {
    /// Whether it may be loaded again. The built-in kernels are tuned for their launches already.
    fn has_variants(self) -> Result<bool> {
        Ok(self.is_stateless()? && !matches!(self.program.origin, Origin::Builtin(_)))
    }

    /// Loads it on `device`, and gives the most threads and dynamic shared bytes that a block can have. If
    /// that is less than `threads`, but fewer registers would make room, it is the limit with those.
    pub(crate) fn limits(self, device: Device, threads: u64) -> Result<(u32, u32)> {
        let resources = self.resources(device)?;
        let (mut most, taken) =
            resources.map_or((LARGEST_BLOCK, 0), |it| (it.max_threads, it.shared_bytes));
        if resources.is_some() && threads > most.into() && self.has_variants()? {
            most = LARGEST_BLOCK;
        }
        let shared_bytes = device.max_shared_bytes().saturating_sub(taken);
        Ok((most.min(self.signature().max_block_threads.unwrap_or(most)), shared_bytes))
    }
}
