//! Gives a module's threads their stacks, where the driver cannot work out how large they must be.
//!
//! The device library's `platform/stack.rs` describes the check that makes an overflow a panic.

use ferrokern_abi::Ticket;
use ferrokern_abi::signature::Signature;

use super::ptx;
use crate::base::Result;
use crate::driver::{Gpu, LoadedModule, Node, RawStream};

/// The stack that a thread can use. The driver's default of 1 KiB is too little to format a float,
/// which takes about 4 KiB.
const USABLE_BYTES: usize = 8 << 10;
/// The room below the stack's floor for the registers, at most 255, that a function saves before
/// its check.
const SAVED_REGISTER_BYTES: usize = 1 << 10;
/// The driver refuses a larger limit.
const MAX_BYTES: usize = 511 << 10;

const FLOOR: &str = "FERROKERN_STACK_FLOOR";
const SET_FLOOR: &str = "ferrokern_stack_set_floor";

/// Reserves the stacks and arms the overflow check. `module` must have just been loaded from
/// `code`, and none of its `kernels` launched yet.
pub fn provide(
    gpu: &'static Gpu,
    module: &LoadedModule,
    code: &str,
    kernels: &[Signature],
) -> Result<()> {
    if !ptx::has_unbounded_stack(code) {
        return Ok(());
    }
    let floor = if code.contains(SET_FLOOR) { module.global(FLOOR, 4)? } else { None };
    let Some(floor) = floor else { return gpu.reserve_stack(USABLE_BYTES).map(drop) };

    let mut known_bytes = SAVED_REGISTER_BYTES;
    for kernel in kernels {
        known_bytes = known_bytes.max(module.function(&kernel.symbol)?.local_bytes(gpu)?);
    }
    // In debug code, ptxas traps if a frame does not fit, before our check can run.
    let frame_bytes = if ptx::is_debug(code) { ptx::frames(code).max().unwrap_or(0) } else { 0 };
    let reserved = gpu.reserve_stack((USABLE_BYTES + known_bytes + frame_bytes).min(MAX_BYTES))?;
    let usable = reserved.saturating_sub(SAVED_REGISTER_BYTES + frame_bytes) as u32;

    let set_floor = module.function(SET_FLOOR)?;
    let stream = RawStream::create(gpu)?;
    // Like every kernel of the module it takes a ticket, but it cannot panic.
    let ticket = Ticket::default();
    let parameters =
        &[(&raw const floor).cast(), (&raw const usable).cast(), (&raw const ticket).cast()];
    let node =
        Node { function: set_floor, grid: 1.into(), block: 1.into(), shared_bytes: 0, parameters };
    // SAFETY: these are the kernel's parameters, and nothing else of the module is running.
    let outcome = unsafe { node.launch(stream) }.and_then(|()| stream.synchronize());
    // SAFETY: the stream was created above, and is not used again.
    unsafe { stream.destroy() };
    outcome
}
