//! Chooses the architecture that a module is for.

use crate::Result;
use crate::arch::Arch;
use crate::llvm::{Module, Value};
use crate::signature::Signature;

/// The instructions of `ampere` and `hopper` that Turing lacks, and the first architecture of each.
const INSTRUCTIONS: [(&str, Arch); 18] = [
    ("cp.async.", Arch::SM_80),
    ("mma.sync.aligned.m16n8k16.", Arch::SM_80),
    ("mma.sync.aligned.m16n8k32.", Arch::SM_80),
    ("mma.sync.aligned.m16n8k8.row.col.f32.tf32.", Arch::SM_80),
    ("mma.sync.aligned.m8n8k4.row.col.f64.", Arch::SM_80),
    ("barrier.cluster.", Arch::SM_90),
    ("cp.async.bulk.", Arch::SM_90),
    ("fence.proxy.async", Arch::SM_90),
    ("mbarrier.init.", Arch::SM_80),
    ("mbarrier.arrive.", Arch::SM_80),
    ("mbarrier.test_wait.", Arch::SM_80),
    ("mbarrier.arrive.expect_tx.", Arch::SM_90),
    ("mapa.", Arch::SM_90),
    ("mbarrier.try_wait.", Arch::SM_90),
    ("prefetch.tensormap", Arch::SM_90),
    ("stmatrix.", Arch::SM_90),
    ("setmaxnreg.", Arch::SM_90A),
    ("wgmma.", Arch::SM_90A),
];

/// `least`, or the highest `min_arch` if that is newer.
pub fn asked_for(kernels: &[Signature], least: Arch) -> Result<Arch> {
    // `#[kernel]` has refused any `min_arch` that is not of the form `sm_80`.
    let asked =
        kernels.iter().flat_map(|kernel| kernel.fields("min_arch")).filter_map(Arch::from_name);
    let name = asked.fold(least, Arch::max).to_string();
    name.parse().map_err(|_| {
        format!("`min_arch` is {name}, but it must be one of {}", Arch::target_names())
    })
}

/// `least`, or the first architecture that has all instructions of the optimised `module`.
pub fn needed_by(module: &Module, least: Arch) -> Arch {
    let callees = module.definitions().flat_map(Value::calls).map(Value::callee);
    let texts: Vec<_> = callees.filter_map(Value::assembly_text).collect();
    // An instruction in a comment is one that the loader puts in for the GPUs that have it.
    let code: Vec<_> = texts.iter().filter_map(|text| text.split("//from ").next()).collect();
    let is_used = |opcode: &str| code.iter().any(|text| text.contains(opcode));
    let needed = INSTRUCTIONS.iter().filter(|(opcode, _)| is_used(opcode)).map(|&(_, arch)| arch);
    needed.fold(least, Arch::max)
}
