//! What a launch must settle for the parameter type `Groups`.

use super::{Dim3, Kernel, Parameter, Signature};
use crate::base::{Device, DeviceKind, Error, Result};

/// Whether each thread does the work of a whole group. That spares `cpu` a switch between fibers for each
/// shuffle. It gives the same result, unless the kernel has a way to tell a group's lanes apart.
pub fn work_alone(signature: &Signature, device: Device) -> bool {
    // Atomics would count the lanes, and any other output gives each thread different items.
    let is_same_in_all_lanes =
        |it: &Parameter| !it.is_written() || it.group_lanes.is_some() || it.is_scatter;
    device.kind() == DeviceKind::Cpu
        && (signature.is_safe && !signature.reads_position && !signature.cooperates)
        && signature.parameters.iter().all(is_same_in_all_lanes)
}

/// Fails if `block` cannot hold one whole group.
pub fn check_block(kernel: Kernel, block: Dim3) -> Result<()> {
    for parameter in &kernel.signature().parameters {
        if let Some(lanes) = parameter.group_lanes.filter(|&it| u64::from(it) > block.volume()) {
            return Err(Error::Invalid(kernel.says(format_args!(
                "`block` is {block}, but `{}` is `{parameter}`, so it must have at least {lanes} threads",
                parameter.name
            ))));
        }
    }
    Ok(())
}
