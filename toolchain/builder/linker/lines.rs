//! Makes line tables point at the kernel's own source.
//!
//! Nearly every instruction comes from an inlined function of `core` or the device library. A line
//! table has no room for the callers, so a profiler would show only those functions' lines.
//!
//! Full debug information does have the callers, and is left alone: all of its paths are absolute.

use crate::llvm::Module;

/// rustc is given the kernel crate's files by relative names, and all others by absolute ones. The
/// builder renames those of `core`.
fn is_library(file: &str) -> bool {
    let roots = ["/", "library/core/", "library/alloc/", "library/compiler-builtins/"];
    roots.iter().any(|root| file.trim_start_matches("./").starts_with(root))
}

/// Moves each instruction to the line of the kernel crate from which it was inlined.
pub fn point_at_callers(module: &Module) {
    for instruction in module.instructions() {
        let mut frames = std::iter::successors(instruction.location(), |frame| frame.caller());
        if let Some(frame) = frames.find(|frame| !is_library(&frame.file())) {
            instruction.set_location(frame);
        }
    }
}

/// Removes what is left of the libraries' lines, whose paths hold only on this machine.
pub fn drop_libraries(ptx: &str) -> String {
    fn file_of<'a>(line: &'a str, directive: &str) -> Option<&'a str> {
        line.strip_prefix(directive)?.split_whitespace().next()
    }
    let is_full = ptx.lines().any(|line| line.starts_with(".target") && line.ends_with("debug"));
    let is_foreign = |line: &&str| !is_full && line.split('"').nth(1).is_some_and(is_library);
    let foreign: Vec<_> =
        ptx.lines().filter(is_foreign).filter_map(|line| file_of(line, "\t.file\t")).collect();
    let mut kept = String::new();
    for line in ptx.lines() {
        match (file_of(line, "\t.file\t"), file_of(line, "\t.loc\t")) {
            (Some(file), _) | (_, Some(file)) if foreign.contains(&file) => continue,
            // ptxas would take an escaped quote for the end of the name.
            (Some(_), _) => kept += &line.replace(r"\\", r"\134").replace(r#"\""#, r"\042"),
            _ => kept += line,
        }
        kept.push('\n');
    }
    kept
}
