//! Adds the layout of each struct and enum that a kernel takes to the kernel's signature.
//!
//! A macro cannot see a type's definition, and users' types derive nothing of ours. But rustc puts
//! every field's name and offset, and every variant's tag, into full debug information. That would
//! slow every build and change the PTX, so it comes from a second run of rustc. That run stops at
//! LLVM IR, and happens only if some kernel takes such a type.

mod metadata;
mod types;

use std::fs;
use std::path::PathBuf;

use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{Field, FieldKind, Parameter};
use metadata::Metadata;

use crate::error::At;
use crate::{Error, Result};

/// The crates whose types the second run gives.
#[derive(Clone, Copy)]
pub enum Scope {
    /// The kernel crate alone, which is quick.
    Root,
    /// Its dependencies too, for kernels that are defined there.
    All,
}

impl Scope {
    /// What the second run adds to rustc's flags for every crate but the device library.
    pub fn flags_for_all(self) -> &'static [&'static str] {
        match self {
            Self::Root => &[],
            Self::All => &["-Cdebuginfo=full"],
        }
    }

    /// What it adds for the kernel crate. Link-time optimisation is what brings in the others.
    pub fn flags_for_root(self) -> &'static [&'static str] {
        match self {
            Self::Root => &["-Cdebuginfo=full", "--emit=llvm-ir", "-Clto=off"],
            Self::All => &["-Cdebuginfo=full", "--emit=llvm-ir"],
        }
    }
}

/// The signature `header`, with the layouts of the structs and enums of each kernel that
/// `is_wanted`. `emit_types` makes the second run, and returns the path of its LLVM IR.
pub fn add_to(
    header: &str,
    is_wanted: impl Fn(&Signature) -> bool,
    emit_types: impl Fn(Scope) -> Result<PathBuf>,
) -> Result<String> {
    let kernels = signature::parse(header).map_err(Error::Invalid)?.unwrap_or_default();
    let needs_layouts = |kernel: &&Signature| {
        kernel.parameters.iter().any(Parameter::is_struct) && is_wanted(kernel)
    };
    if !kernels.iter().any(|kernel| needs_layouts(&kernel)) {
        return Ok(header.into());
    }
    let read = |scope| emit_types(scope).and_then(|ir| fs::read_to_string(&ir).at(&ir));
    let mut metadata = Metadata::parse(&read(Scope::Root)?);
    if kernels.iter().filter(needs_layouts).any(|it| metadata.function(&it.symbol).is_none()) {
        metadata = Metadata::parse(&read(Scope::All)?);
    }

    let mut parameters = kernels
        .iter()
        .flat_map(|kernel| (0..kernel.parameters.len()).map(move |position| (kernel, position)));
    let mut described = String::new();
    for line in header.split_inclusive('\n') {
        described += line;
        if line.starts_with("// parameter ")
            && let Some((kernel, position)) = parameters.next()
            && let parameter = &kernel.parameters[position]
            && parameter.is_struct()
            && is_wanted(kernel)
        {
            described += &layout(&metadata, kernel, position)?.to_header(&parameter.name);
        }
    }
    Ok(described)
}

fn layout(metadata: &Metadata, signature: &Signature, position: usize) -> Result<Field> {
    let parameter = &signature.parameters[position];
    let refuse = |why: &str| Error::Compile {
        step: format!("checking the kernel `{}`", signature.name),
        output: format!("the parameter `{}` {why}", parameter.name),
    };
    let element = types::element(metadata, &signature.symbol, position, parameter)
        .ok_or_else(|| refuse("is missing from rustc's debug information"))?;
    let layout = types::describe(element).ok_or_else(|| refuse("has a type with no values"))?;
    // The device library refuses nearly all of these, but no trait covers every function pointer.
    if signature.is_safe && has_pointer(&layout) {
        return Err(refuse("holds a pointer, so the kernel must be an `unsafe fn`"));
    }
    Ok(layout)
}

fn has_pointer(field: &Field) -> bool {
    field.kind == FieldKind::Pointer || field.fields.iter().any(has_pointer)
}
