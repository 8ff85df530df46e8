//! Describes what a kernel's compiled code takes of a GPU, and what in it costs time.

mod accesses;
mod text;

use accesses::Access;
use ferrokern_abi::{FaultRecord, Finding, FindingKind, Mode, sim};

use super::default_grid::Extent;
use super::launch::{Launch, ptx};
use super::{Argument, Binding, Copier, Dim3, Kernel, LaunchConfig, Resources, Signature};
use crate::base::{Device, Error, Result};
use crate::driver::Occupancy;
use crate::runtime::Stream;

/// A kernel's registers, memory and occupancy, the widths of its accesses to global memory, and the
/// checks that remain in it. Print it with `{}`.
#[derive(Clone, Debug)]
pub struct Report {
    signature: &'static Signature,
    /// What only the driver knows, or else why it cannot say.
    on_gpu: std::result::Result<OnGpu, String>,
    /// The bytes of local variables that the PTX declares for the kernel itself.
    frame_bytes: usize,
    /// The bytes of the shared statics that the kernel's own PTX names.
    static_shared_bytes: usize,
    dynamic_shared_bytes: usize,
    /// How many items a vector has, if the kernel has an `Output` of one axis.
    lanes: Option<u32>,
    accesses: Vec<Access>,
    slow_spots: Vec<Finding>,
    hangs: Vec<Finding>,
    /// `None` if the kernel may panic, but its PTX does not say where.
    checks: Option<Vec<Finding>>,
}

#[derive(Clone, Debug)]
struct OnGpu {
    device: Device,
    resources: Resources,
    spilled_bytes: Option<usize>,
    block: Dim3,
    occupancy: Occupancy,
}

impl Kernel {
    /// Its report for `device`. The occupancy is that of the block and shared memory in `config`, or
    /// else in the signature, or else of the usual block. This generates and loads the kernel if need be.
    pub fn report(self, device: Device, config: &LaunchConfig) -> Result<Report> {
        self.on(device).report_with_output(device, config, None, None)
    }

    /// As [`report`](Self::report), for the block and the variant that a launch with these `arguments`
    /// would have. They are checked and copied as for a launch, but the kernel does not run.
    pub fn report_for(
        self,
        stream: &Stream,
        config: &LaunchConfig,
        arguments: &[Argument<'_>],
        copier: &dyn Copier,
    ) -> Result<Report> {
        let kernel = self.on(stream.device());
        kernel.check_count(arguments.len())?;
        let mut binding = Binding::new(kernel, stream.device(), copier);
        binding.check(stream, arguments)?;
        let (device, output) = (stream.device(), binding.first_output());
        if device.gpu().is_none() {
            return kernel.report_with_output(device, config, output, None);
        }
        binding.stage(stream)?;
        if config.has_teams(kernel, output) {
            binding.announce_teams();
        }
        binding.with_parameters(|parameters, _, _| {
            kernel.report_with_output(device, config, output, Some(parameters))
        })
    }

    fn report_with_output(
        self,
        device: Device,
        config: &LaunchConfig,
        output: Option<Extent>,
        parameters: Option<&[sim::Argument]>,
    ) -> Result<Report> {
        let (signature, text) = (self.signature(), self.ptx()?);
        let code = ptx::code(text);
        let body = ptx::body(&code, &signature.symbol).unwrap_or_default();
        // A kernel for a newer GPU is refused as invalid, and its PTX is still worth a report.
        let (resources, device) = match self.resources(device) {
            Err(Error::Invalid(why)) => (Err(why), Device::cpu()?),
            other => (other?.ok_or(format!("this is {device}")), device),
        };
        let (block, dynamic_shared_bytes) = config.resolve_block(self, device, output)?;
        let on_gpu = match resources {
            Ok(_) => {
                let grid = match (config.grid, output) {
                    (None, Some(output)) => config.default_grid(self, device, output, block)?,
                    (grid, _) => grid.unwrap_or(1.into()),
                };
                let (shared_bytes, order) = (dynamic_shared_bytes, config.order);
                let launch = Launch { kernel: self, grid, block, shared_bytes, order };
                // SAFETY: the parameters are those of a binding of this kernel.
                let (resources, occupancy) = unsafe { launch.footprint(device, parameters) }?;
                let spilled_bytes = self.spilled_bytes(resources);
                Ok(OnGpu { device, resources, spilled_bytes, block, occupancy })
            }
            Err(why) => Err(why),
        };
        let findings = self.findings().into_iter().flatten().cloned();
        let (checks, others): (_, Vec<_>) = findings.partition(|it| it.kind == FindingKind::Check);
        let (hangs, slow_spots) = others.into_iter().partition(|it| it.kind == FindingKind::Hang);
        let is_recorded =
            !code.contains(FaultRecord::SYMBOL) || Finding::all_in(text).next().is_some();
        let has_loop = signature.parameters.iter().any(|it| {
            let is_other_type = !it.tile.is_empty() || it.group_lanes.is_some() || it.is_scatter;
            (it.mode, it.rank) == (Mode::Output, 1) && !is_other_type
        });
        Ok(Report {
            signature,
            on_gpu,
            frame_bytes: ptx::frames(body).sum(),
            static_shared_bytes: ptx::shared_bytes(&code, body),
            dynamic_shared_bytes,
            lanes: has_loop.then(|| self.lanes_on_a_gpu()).transpose()?,
            accesses: accesses::in_body(body, text, signature.pipelined_rows.is_some()),
            slow_spots,
            hangs,
            checks: Some(checks).filter(|_| is_recorded),
        })
    }
}
