//! A candidate of a tuned kernel may be too large for any GPU, and the others must still be built.
//! So its errors become a line of its signature, and its module has no code.

use crate::arch::Arch;
use crate::signature::{self, Signature};
use crate::{Result, limits, target};

pub fn is_candidate(kernel: &Signature) -> bool {
    kernel.field("tune").is_some()
}

/// The module of `kernels`, as `generate` makes it. If `may_refuse`, a lone candidate never fails.
pub fn generate(
    kernels: &[Signature],
    arch: Arch,
    may_refuse: bool,
    generate: impl FnOnce() -> Result<String>,
) -> Result<String> {
    let outcome = kernels.iter().try_for_each(limits::check_fit).and_then(|()| generate());
    match (outcome, kernels) {
        (Err(why), [kernel]) if may_refuse && is_candidate(kernel) => {
            let mut refused = kernel.clone();
            refused.add_line(&format!("refused {}", signature::escape_line(&why)));
            // The host tells a kernel's forms apart by their targets. In a comment, this one does not
            // disturb another loader that reads the whole file.
            let target = target::asked_for(kernels, arch)?;
            Ok(format!("{}// .target {target}\n", signature::header(&[refused])))
        }
        (outcome, _) => outcome,
    }
}
