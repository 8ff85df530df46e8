//! Decides when to tell the user that a kernel will be slow, or may hang.
//!
//! What the link step has found is told when a module is loaded, if its PTX exists by then, and
//! otherwise after the first launch on a GPU. Only the driver knows of spills, so they wait for
//! the first launch of a variant that has them.

use std::io::Write as _;
use std::sync::atomic::Ordering::Relaxed;

use ferrokern_abi::signature::Signature;
use ferrokern_abi::{Finding, FindingKind};

use super::launch::ptx;
use super::{Kernel, Resources};
use crate::base::Device;

/// ptxas gives no thread more.
const MOST_REGISTERS: u32 = 255;

/// A few spilled registers stay in the L1 cache, and are often the price of a higher occupancy that the
/// kernel has asked for. The report still shows them.
const LEAST_SPILL_TO_WARN_OF: usize = 64;

/// Something to tell the user about a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    /// It names the kernel, and the line if that is known.
    pub message: String,
    /// Whether the kernel may hang. Otherwise it may only be slow.
    pub may_hang: bool,
}

impl Warning {
    pub(super) fn of<'a>(
        finding: &Finding,
        signatures: impl IntoIterator<Item = &'a Signature>,
    ) -> Self {
        Self { message: finding.message(signatures), may_hang: finding.kind == FindingKind::Hang }
    }
}

impl Kernel {
    /// What the link step has found, if its PTX has been generated. The first launch will not repeat it.
    pub(super) fn tell_findings(self) -> impl Iterator<Item = Finding> {
        let findings = self.findings().inspect(|_| self.told().findings.store(true, Relaxed));
        findings.into_iter().flatten().cloned()
    }

    /// The warnings that are due after a launch on `device`. Each is returned only once, and after most
    /// launches this costs an atomic load.
    #[inline]
    pub fn take_warnings(self, device: Device) -> Vec<Warning> {
        let told = self.told();
        if !told.is_due.load(Relaxed) || device.gpu().is_none() || !told.is_due.swap(false, Relaxed)
        {
            return Vec::new();
        }
        let Some(resources) = told.launched.with(|launched| *launched) else { return Vec::new() };
        let is_due = !told.findings.load(Relaxed);
        // The driver may have unrolled a loop itself, and so moved the PTX's arrays to registers.
        let has_no_frame = resources.local_bytes == 0;
        let holds = |finding: &Finding| !(has_no_frame && finding.local_bytes > 0);
        let findings = Finding::warnings(self.tell_findings().filter(|it| is_due && holds(it)));
        let spills =
            self.spill_warning(device, resources).filter(|_| !told.spills.swap(true, Relaxed));
        let others = told.others.with(std::mem::take).into_iter().chain(spills);
        let others = others.map(|message| Warning { message, may_hang: false });
        findings.iter().map(|it| Warning::of(it, [self.signature()])).chain(others).collect()
    }

    /// Writes the warnings that are due to standard error, for a caller that cannot raise them.
    #[inline]
    pub(crate) fn print_warnings(self, device: Device) {
        for warning in self.take_warnings(device) {
            // A closed standard error is no reason to fail a launch.
            let _ = writeln!(std::io::stderr(), "ferrokern: warning: {}", warning.message);
        }
    }

    fn spill_warning(self, device: Device, resources: Resources) -> Option<String> {
        let bytes =
            self.spilled_bytes(resources).filter(|&bytes| bytes >= LEAST_SPILL_TO_WARN_OF)?;
        let registers = resources.registers;
        let signature = self.signature();
        // Without launch bounds, it is a large block that has lowered the limit.
        let is_bounded = signature.max_block_threads.is_some()
            || signature.block.is_some()
            || self.resources(device).ok()??.registers > registers;
        let advice = match is_bounded && registers < MOST_REGISTERS {
            true => {
                ", or allow it more registers with a smaller `block`, `max_block_threads` or `min_blocks`"
            }
            false => "",
        };
        Some(format!(
            "the kernel {} may be slow: on {device} it needs more than its {registers} registers, \
             and spills {bytes} bytes to local memory. Keep fewer values alive, as with smaller \
             arrays or less unrolling{advice}",
            signature.quoted_name()
        ))
    }

    /// The local memory that the driver has added to what the PTX declares, if that is due to spills.
    pub(super) fn spilled_bytes(self, resources: Resources) -> Option<usize> {
        (resources.local_bytes > 0).then_some(())?;
        let code = ptx::code(self.ptx().ok()?);
        let body = ptx::body(&code, &self.signature().symbol).filter(|_| !ptx::is_debug(&code))?;
        // A call saves registers on the stack too. That can be told from a spill only if the kernel
        // has all the registers that there are.
        let declared = match ptx::makes_calls(body) {
            false => ptx::frames(body).sum::<usize>(),
            true if resources.registers == MOST_REGISTERS => ptx::frames(&code).sum(),
            true => return None,
        };
        // ptxas pads the frame.
        let local = resources.local_bytes as usize;
        (local > declared.next_multiple_of(16)).then(|| local - declared)
    }
}
