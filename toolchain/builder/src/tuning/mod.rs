//! Checks the candidates of tuned kernels, and reads and writes exported results.

pub mod file;

use ferrokern_abi::Parameter;
use ferrokern_abi::signature::{self, Signature};

use crate::{Error, Result};

fn signatures_in(header: &str) -> Result<Vec<Signature>> {
    Ok(signature::parse(header).map_err(Error::Invalid)?.unwrap_or_default())
}

/// The signatures of the candidates in a PTX `header`.
pub(crate) fn candidates_in(header: &str) -> Result<Vec<Signature>> {
    Ok(signatures_in(header)?.into_iter().filter(Signature::is_tuned).collect())
}

/// For each kernel in a PTX `header`, whether it is the first candidate of its group, or is not tuned.
pub(crate) fn defaults_in(header: &str) -> Result<Vec<bool>> {
    let all = signatures_in(header)?;
    let is_default = |at: usize| !all[..at].iter().any(|it| it.competes_with(&all[at]));
    Ok((0..all.len()).map(is_default).collect())
}

/// The `candidates` in groups, among each of which a call chooses.
fn groups(candidates: &[Signature]) -> impl Iterator<Item = Vec<&Signature>> {
    candidates.iter().filter_map(|first| {
        let group: Vec<_> = candidates.iter().filter(|it| it.competes_with(first)).collect();
        std::ptr::eq(group[0], first).then_some(group)
    })
}

fn refuse(output: String) -> Result<()> {
    Err(Error::Compile { step: "checking the kernels".into(), output })
}

/// Fails unless the candidates of each group take the same arguments.
pub(crate) fn check_parameters(candidates: &[Signature]) -> Result<()> {
    let differ = |(a, b): &(&Parameter, &Parameter)| {
        (a.rank, a.size, a.element, &a.lengths) != (b.rank, b.size, b.element, &b.lengths)
    };
    for group in groups(candidates) {
        let mut pairs = group.iter().flat_map(|it| group[0].parameters.iter().zip(&it.parameters));
        if let Some((a, b)) = pairs.find(differ) {
            return refuse(format!(
                "the candidates of the kernel `{}` must take the same arguments, but `{}` is `{a}` \
                 in one and `{b}` in another; list that constant outside `tune(...)`",
                group[0].name, a.name
            ));
        }
    }
    Ok(())
}

/// Fails if the link step has refused all candidates of a group. The signatures must be those of
/// generated modules.
pub(crate) fn check_refusals(candidates: &[Signature]) -> Result<()> {
    for group in groups(candidates) {
        let why = |it: &&Signature| {
            Some(format!("\n  {}: {}", it.generic_arguments(), it.refusal.as_ref()?))
        };
        if let Some(mut reasons) = group.iter().map(why).collect::<Option<Vec<_>>>() {
            // A candidate may have a module for each of several architectures.
            reasons.dedup();
            let (name, reasons) = (&group[0].name, reasons.concat());
            return refuse(format!("no candidate of the kernel `{name}` can be built:{reasons}"));
        }
    }
    Ok(())
}
