//! Adds the layout of each struct and enum that a kernel takes to the kernel's signature.
//!
//! A macro cannot see a type's definition, and users' types derive nothing of ours. But rustc puts
//! every field's name and offset, and every variant's tag, into full debug information. That would
//! slow every build and change the PTX, so it comes from a second run of rustc. That run stops at
//! LLVM IR, and happens only if some kernel takes such a type.

mod metadata;
mod types;

use std::path::{Path, PathBuf};
use std::{fs, io};

use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{Field, FieldKind, Parameter};
use metadata::Metadata;

use crate::cargo::Project;
use crate::error::At;
use crate::linker::Output;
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
    /// What the second run adds to rustc's flags for every crate.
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

/// Adds layouts to the PTX `files` in which a kernel that `is_wanted` takes a struct or an enum.
/// `emit_types` makes the second run, and returns the path of its LLVM IR.
pub fn describe<'a>(
    files: impl IntoIterator<Item = &'a Path>,
    is_wanted: impl Fn(&Signature) -> bool,
    emit_types: impl Fn(Scope) -> Result<PathBuf>,
) -> Result<()> {
    let takes_struct = |kernel: &Signature| kernel.parameters.iter().any(Parameter::is_struct);
    let read = |scope| emit_types(scope).and_then(|ir| fs::read_to_string(&ir).at(&ir));
    let mut known = None;
    for path in files {
        let ptx = fs::read_to_string(path).at(path)?;
        let kernels = signature::parse(&ptx).map_err(Error::Invalid)?.unwrap_or_default();
        if !kernels.iter().any(|kernel| takes_struct(kernel) && is_wanted(kernel)) {
            continue;
        }
        let metadata = match &mut known {
            Some(metadata) => metadata,
            None => known.insert(Metadata::parse(&read(Scope::Root)?)),
        };
        if kernels.iter().any(|it| takes_struct(it) && metadata.function(&it.symbol).is_none()) {
            *metadata = Metadata::parse(&read(Scope::All)?);
        }
        fs::write(path, with_fields(&ptx, &kernels, metadata)?).at(path)?;
    }
    Ok(())
}

/// [`describe`], for what the link step wrote to `destination`.
pub fn describe_linked(project: &Project<'_>, output: Output, destination: &Path) -> Result<()> {
    let emit_types = |scope| project.emit_types(scope);
    if let Output::Whole = output {
        return describe([destination], |_| true, emit_types);
    }
    let files = fs::read_dir(destination).at(destination)?.map(|entry| Ok(entry?.path()));
    let files = files.collect::<io::Result<Vec<_>>>().at(destination)?;
    // The built-in kernels are built this way. They are many, `unsafe`, and launched with the very
    // same types, so a second run would only make every build of ferrokern slower.
    describe(files.iter().map(PathBuf::as_path), |kernel| kernel.is_safe, emit_types)
}

/// The PTX, with `field` lines after each `parameter` line that needs them.
fn with_fields(ptx: &str, kernels: &[Signature], metadata: &Metadata) -> Result<String> {
    let mut parameters = kernels
        .iter()
        .flat_map(|kernel| (0..kernel.parameters.len()).map(move |position| (kernel, position)));
    let mut described = String::new();
    for line in ptx.split_inclusive('\n') {
        described += line;
        if line.starts_with("// parameter ")
            && let Some((kernel, position)) = parameters.next()
            && let parameter = &kernel.parameters[position]
            && parameter.is_struct()
        {
            described += &layout(metadata, kernel, position)?.to_header(&parameter.name);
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
