//! Records what a user should know about a kernel's final code: what makes it slow, and where it
//! can panic or hang. Nothing here changes the code.
//!
//! The findings are comments after the signature header, so they stay with the PTX in the cache
//! and in files. `ferrokern-abi` reads them, and docs/toolchain.md has the format.

mod arrays;
mod checks;
mod names;
mod real_calls;

use std::collections::HashSet;
use std::fmt;
use std::iter::successors;
use std::path::Path;

pub use checks::remaining_checks;

use crate::calls::{CallGraph, dependents};
use crate::llvm::{Location, Module, Value};
use crate::{lines, panics, signature};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// It is worth a warning.
    Slow,
    /// It costs time too, but the user has asked for it.
    Note,
    /// A panic that the optimiser could not rule out.
    Check,
    /// A barrier that only some threads may reach. It is worth a warning too.
    Hang,
}

/// A line of the source. The default stands for an unknown one.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub file: String,
    pub line: u32,
}

impl Place {
    fn at(location: Location) -> Option<Self> {
        let file = location.file().trim_start_matches("./").into();
        (location.line() != 0).then(|| Self { file, line: location.line() })
    }

    /// The line of the kernel crate that `instruction` comes from.
    pub fn of(instruction: Value) -> Option<Self> {
        Self::at(lines::own_place(instruction)?)
    }

    /// The line of this place's file that `instruction` comes from. Unlike [`of`](Self::of), this works with
    /// full debug information, where every path is absolute.
    pub fn in_same_file(&self, instruction: Value) -> Option<Self> {
        let mut frames = successors(instruction.location(), |frame| frame.caller());
        let frame = frames.find(|frame| Path::new(&frame.file()).ends_with(&self.file))?;
        Some(Self { file: self.file.clone(), ..Self::at(frame)? })
    }

    /// Reads the constant `core::panic::Location` that `pointer` points at.
    pub fn in_constant(pointer: Value) -> Option<Self> {
        let [file, numbers] = pointer.constant_fields()?[..] else { return None };
        // After the pointer to the file's name come its length, the line and the column.
        let line = numbers.as_bytes()?.get(8..12)?.try_into().ok()?;
        let file = file.constant_text()?.trim_end_matches('\0').trim_start_matches("./").into();
        Some(Self { file, line: u32::from_le_bytes(line) })
    }

    /// The better of a `Location` that the code has `stated`, and its `own_line` from the line tables. The
    /// first may be in a library, or have been folded away.
    pub fn choose(stated: Option<Self>, own_line: Option<Self>) -> Option<Self> {
        // The device library's own panics name its files relative to its workspace.
        let is_own = |it: &Self| !lines::is_library(&it.file) && !it.file.starts_with("std/src/");
        stated.clone().filter(is_own).or(own_line).or(stated)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    kernel: String,
    kind: Kind,
    place: Place,
    local_bytes: u64,
    text: String,
}

impl Finding {
    pub fn hang(kernel: String, place: Option<Place>, text: String) -> Self {
        Self { kernel, kind: Kind::Hang, place: place.unwrap_or_default(), local_bytes: 0, text }
    }
}

/// A finding, before it is known which kernels reach it.
struct Spot {
    kind: Kind,
    place: Option<Place>,
    /// The size of the variables that it is about, or else zero.
    local_bytes: u64,
    text: String,
}

impl Spot {
    fn note(text: &str) -> Self {
        Self { kind: Kind::Note, place: None, local_bytes: 0, text: text.into() }
    }
}

/// What the kernels of the optimised `module` keep in local memory, and the calls that they make.
/// `ptx` is what the module became.
pub fn slow_spots(module: &Module, ptx: &str) -> Vec<Finding> {
    let (graph, frames) = (CallGraph::new(module), crate::limits::frames(module, ptx));
    let recursive = graph.unbounded();
    let printing = module.function("vprintf").map(dependents).unwrap_or_default();
    let mut findings = Vec::new();
    for kernel in kernels(module) {
        let mut add = |Spot { kind, place, local_bytes, text }| {
            findings.push(Finding {
                kernel: kernel.name(),
                kind,
                place: place.unwrap_or_default(),
                local_bytes,
                text,
            });
        };
        // Debugging brings calls and a stack of its own, which say nothing about the finished kernel.
        if lines::has_full_information(ptx) {
            add(Spot::note("it has full debug information, so nothing else is listed"));
            continue;
        }
        if printing.contains(&kernel) {
            add(Spot::note("it prints, which is slow, so nothing else is listed"));
            continue;
        }
        // The user can change nothing inside a library's function, so its call stands for all of it.
        for function in reachable(kernel, &graph, |callee| !is_from_library(callee, kernel)) {
            let calls = real_calls::find(function, kernel, &recursive);
            // The back end can still move a variable to registers, so only the PTX is certain.
            let has_frame = frames.contains_key(&function);
            let arrays = if has_frame { arrays::find(module, function) } else { Vec::new() };
            calls.into_iter().chain(arrays).for_each(&mut add);
        }
    }
    findings
}

/// The findings as PTX comments, each of them once.
pub fn to_comments(mut findings: Vec<Finding>) -> String {
    findings.sort();
    findings.dedup();
    let comment = |Finding { kernel, kind, place, local_bytes, text }: Finding| {
        let kind = match kind {
            Kind::Slow => "slow",
            Kind::Note => "note",
            Kind::Check => "check",
            Kind::Hang => "hang",
        };
        let [file, text] = [place.file, text].map(|it| signature::escape_line(&it));
        format!("// finding {kernel} {kind} {local_bytes} {} {file}\t{text}\n", place.line)
    };
    findings.into_iter().map(comment).collect()
}

fn kernels(module: &Module) -> impl Iterator<Item = Value> {
    module.definitions().filter(|it| it.is_kernel() && !crate::stack::needs(*it))
}

/// `kernel`, and the functions that it can reach by calling only those that are `wanted`.
fn reachable(kernel: Value, graph: &CallGraph, wanted: impl Fn(Value) -> bool) -> Vec<Value> {
    let (mut found, mut seen, mut next) = (vec![kernel], HashSet::new(), 0);
    while let Some(&caller) = found.get(next) {
        let new = graph.callees(caller).filter(|&callee| seen.insert(callee));
        found.extend(new.filter(|&callee| callee.name() != panics::REPORTER && wanted(callee)));
        next += 1;
    }
    found
}

/// Where the kernel crate defines `function`, as far as the line tables say.
fn definition(function: Value) -> Option<Place> {
    let (file, line) = function.definition()?;
    (!lines::is_library(&file)).then(|| Place { file: file.trim_start_matches("./").into(), line })
}

/// Without line tables for the `kernel` itself, any function may be the user's own.
fn is_from_library(function: Value, kernel: Value) -> bool {
    definition(function).is_none() && kernel.instructions().any(|it| Place::of(it).is_some())
}
