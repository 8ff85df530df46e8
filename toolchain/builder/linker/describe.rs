//! The first stage: checks the kernels, and divides them into modules. It optimises nothing, so it
//! is quick however many instances there are. Only one with tile operations is inlined, to check those.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::arch::Arch;
use crate::calls::dependents;
use crate::llvm::{Module, Space, Value};
use crate::signature::{self, Signature};
use crate::{
    Result, candidates, extract, finish, limits, pipeline, position, prepare, target, tiles,
    uniformity,
};

/// The signature header, a line for each module, a NUL, and the prepared bitcode.
///
/// A module's line has the fingerprint of its code, `suspect` or `clear`, the oldest architecture that it
/// is for or else `any`, and the positions of its kernels in the header. A kernel that multiplies tiles is in
/// a module for each of its forms. A module is suspect if [`generate`](crate::generate) may well refuse it. Only
/// optimising can tell, because the offending code may turn out to be dead.
pub fn describe(bitcode: &[u8]) -> Result<Vec<u8>> {
    let whole = Module::parse_kernels(bitcode, |_| true)?;
    let mut kernels = signature::take_all(&whole)?;
    if kernels.is_empty() {
        return Err("there is no #[kernel] function in this code".into());
    }
    for kernel in &kernels {
        limits::check_options(kernel)?;
        if !candidates::is_candidate(kernel) {
            limits::check_fit(kernel)?;
        }
        target::asked_for(std::slice::from_ref(kernel), Arch::default())?;
    }
    position::note_readers(&whole, &mut kernels);
    kernels.iter_mut().try_for_each(pipeline::describe)?;
    tiles::describe(&whole, &mut kernels)?;
    prepare::prepare(&whole, &kernels)?;
    signature::check_names(&whole)?;

    let (prepared, groups) = (whole.to_bitcode(), group_by_statics(&whole, &kernels));
    let signatures_of = |group: &Vec<usize>| group.iter().map(|&at| kernels[at].clone()).collect();
    let modules: Vec<Vec<_>> = groups.iter().map(signatures_of).collect();
    modules.iter().try_for_each(|kernels| pipeline::check_sharing(kernels))?;
    let findings = extract::map(&prepared, &modules, |module, kernels| {
        let is_suspect = limits::may_be_exceeded(&module) || finish::may_be_unresolved(&module);
        let line = (fingerprint(&module), if is_suspect { "suspect" } else { "clear" });
        // A pipeline has roles that differ between threads by design, and stricter rules of its own.
        let is_pipelined = kernels.iter().any(pipeline::is_used_by);
        Ok((line, if is_pipelined { Vec::new() } else { uniformity::errors(module)? }))
    })?;
    let (findings, errors): (Vec<_>, Vec<_>) = findings.into_iter().unzip();
    uniformity::refuse(errors.into_iter().flatten())?;

    let mut text = signature::header(&kernels);
    for ((fingerprint, verdict), group) in findings.iter().zip(&groups) {
        let positions: Vec<_> = group.iter().map(usize::to_string).collect();
        for form in forms(group.iter().map(|&at| &kernels[at])) {
            text += &format!("{fingerprint} {verdict} {form} {}\n", positions.join(" "));
        }
    }
    Ok([text.as_bytes(), b"\0", &prepared].concat())
}

/// The architectures for which a group of kernels has a module. A form is left out if `min_arch` would make
/// it the same as the next.
fn forms<'a>(mut kernels: impl Iterator<Item = &'a Signature> + Clone) -> &'static [&'static str] {
    let least =
        kernels.clone().filter_map(|kernel| Arch::from_name(kernel.field("min_arch")?)).max();
    match kernels.any(pipeline::is_used_by) {
        true => {
            &pipeline::FORMS[pipeline::FORMS
                .iter()
                .rposition(|&it| Arch::from_name(it) <= least)
                .unwrap_or(0)..]
        }
        false => &["any"],
    }
}

/// The positions of the kernels of each module. A kernel is alone in its module, unless it shares a
/// mutable static with others: the driver gives each module its own copy of a static.
fn group_by_statics(module: &Module, kernels: &[Signature]) -> Vec<Vec<usize>> {
    let functions: Vec<_> = kernels.iter().map(|kernel| module.function(&kernel.symbol)).collect();
    let mut groups: Vec<_> = (0..kernels.len()).map(|position| vec![position]).collect();
    for users in mutable_statics(module).map(dependents) {
        let is_user = |&at: &usize| functions[at].is_some_and(|kernel| users.contains(&kernel));
        let sharing = groups.extract_if(.., |group| group.iter().any(is_user));
        let mut merged: Vec<_> = sharing.flatten().collect();
        merged.sort();
        groups.extend((!merged.is_empty()).then_some(merged));
    }
    groups.sort();
    groups
}

/// Shared memory does not outlast a block, and the device library's own globals belong to one module.
pub fn mutable_statics(module: &Module) -> impl Iterator<Item = Value> {
    module.globals().filter(|global| {
        !global.is_declaration()
            && !global.is_immutable()
            && !global.is_in(Space::Shared)
            && !global.name().starts_with("FERROKERN_")
    })
}

/// A 128-bit hash of the module's code. The builder caches PTX under it, so an edit need not
/// generate every kernel again. The hasher is stable, because the compiler is pinned.
fn fingerprint(module: &Module) -> String {
    let bitcode = module.to_bitcode();
    let [high, low] = [0u8, 1].map(|half| {
        let mut hasher = DefaultHasher::new();
        (half, &bitcode).hash(&mut hasher);
        hasher.finish()
    });
    format!("{high:016x}{low:016x}")
}
