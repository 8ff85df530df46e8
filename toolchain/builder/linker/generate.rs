//! The second stage: optimises one module, and writes its PTX.

use crate::arch::Arch;
use crate::llvm::{Machine, Module};
use crate::signature::{self, Signature};
use crate::{
    Result, coefficients, describe, findings, finish, indices, limits, lines, local_atomics,
    pipeline, printing, ptxas, target, uniformity,
};

/// The signature header, the findings and the PTX of `module`, which holds only `kernels`. The target
/// is the oldest architecture that they allow, and at least `arch`.
pub fn generate(module: &Module, kernels: &[Signature], arch: Arch) -> Result<String> {
    let arch = target::asked_for(kernels, arch)?;
    let kernels = &mut kernels.to_vec();
    let mut found = uniformity::warnings(module)?;
    uniformity::remove_markers(module);
    found.extend(finish::finish(module, &Machine::new(arch)?, arch, kernels)?);
    printing::define_queue(module);
    if describe::mutable_statics(module).next().is_none() {
        kernels.iter_mut().for_each(|kernel| kernel.add_line("stateless"));
    }
    let compiled_for = arch;
    let arch = target::needed_by(module, arch);
    pipeline::check_form(kernels, compiled_for, arch)?;
    finish::set_target(module, arch);
    limits::check_shared_memory(module, arch)?;
    indices::hide_sign_extensions(module);
    lines::point_at_callers(module);
    let ptx = signature::raise_version(Machine::new(arch)?.emit(module)?, kernels);
    limits::check_local_memory(module, &ptx)?;
    found.extend(findings::slow_spots(module, &ptx));
    let ptx = local_atomics::replace(&lines::drop_libraries(&ptx));
    let ptx = ptxas::for_later_gpu(&ptx, arch, false).unwrap_or(ptx);
    let comments = signature::header(kernels) + &findings::to_comments(found);
    Ok(comments + &coefficients::move_to_constant_memory(&ptxas::avoid_miscompilation(&ptx)))
}
