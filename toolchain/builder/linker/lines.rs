//! Makes line tables point at the kernel's own source.
//!
//! Nearly every instruction comes from an inlined function of `core` or the device library. A line
//! table has no room for the callers, so a profiler would show only those functions' lines.
//!
//! Full debug information does have the callers, and is left alone: all of its paths are absolute.

use crate::llvm::{Location, Module, Value};

/// rustc is given the kernel crate's files by relative names, and all others by absolute ones. The
/// builder renames those of `core`.
pub fn is_library(file: &str) -> bool {
    let roots = ["/", "library/core/", "library/alloc/", "library/compiler-builtins/"];
    roots.iter().any(|root| file.trim_start_matches("./").starts_with(root))
}

/// The place in the kernel crate from which `instruction` was inlined.
pub fn own_place(instruction: Value) -> Option<Location> {
    let mut frames = std::iter::successors(instruction.location(), |frame| frame.caller());
    frames.find(|frame| !is_library(&frame.file()))
}

/// Moves each instruction to the line of the kernel crate from which it was inlined.
pub fn point_at_callers(module: &Module) {
    for instruction in module.instructions() {
        if let Some(frame) = own_place(instruction) {
            instruction.set_location(frame);
        }
    }
}

/// Whether `ptx` has full debug information, rather than line tables or nothing.
pub fn has_full_information(ptx: &str) -> bool {
    ptx.lines().find(|line| line.starts_with(".target")).is_some_and(|it| it.ends_with("debug"))
}

/// Removes what is left of the libraries' lines, whose paths hold only on this machine.
///
/// The other files are numbered anew. ptxas lists them without gaps but keeps their numbers, so
/// after a gap the tools would show another file, or none.
pub fn drop_libraries(ptx: &str) -> String {
    /// The directive, its file's number, and the rest.
    fn parse(line: &str) -> Option<(&'static str, &str, &str)> {
        ["\t.file\t", "\t.loc\t"].into_iter().find_map(|directive| {
            let (number, rest) = line.strip_prefix(directive)?.split_once(' ')?;
            Some((directive, number, rest))
        })
    }
    let is_full = has_full_information(ptx);
    let is_own =
        |rest: &str| rest.split('"').nth(1).is_some_and(|file| is_full || !is_library(file));
    let own: Vec<_> = ptx.lines().filter_map(parse).filter(|(.., rest)| is_own(rest)).collect();
    let mut kept = String::new();
    for line in ptx.lines() {
        match parse(line) {
            Some((directive, number, rest)) => {
                let Some(position) = own.iter().position(|file| file.1 == number) else { continue };
                // ptxas would take an escaped quote for the end of the name.
                let rest = rest.replace(r"\\", r"\134").replace(r#"\""#, r"\042");
                kept += &format!("{directive}{} {rest}", position + 1);
            }
            None => kept += line,
        }
        kept.push('\n');
    }
    kept
}
