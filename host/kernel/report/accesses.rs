//! Finds a kernel's accesses to global memory in its PTX.

use std::collections::{BTreeMap, HashMap, HashSet};

use ferrokern_abi::SourceLine;

/// The instructions of one sort and width that come from one line.
#[derive(Clone, Debug)]
pub struct Access {
    pub place: Option<SourceLine>,
    /// Such as `load` or `atomic`.
    pub operation: &'static str,
    /// The bytes that each thread moves. A bulk copy has no such width.
    pub bytes: Option<usize>,
    pub count: usize,
}

/// The accesses in the `body` of a kernel of `ptx`, in the order of their lines. Those that only
/// report a panic are left out.
pub fn in_body(body: &str, ptx: &str, is_pipelined: bool) -> Vec<Access> {
    let files: HashMap<_, _> = ptx.lines().filter_map(source_file).collect();
    let lines: Vec<_> = body.lines().map(str::trim).collect();
    let (mut counts, mut place) = (BTreeMap::<_, usize>::new(), None);
    let reached =
        if is_pipelined { reached_without_panic(&lines) } else { vec![true; lines.len()] };
    for ((line, can_return), is_reached) in lines.iter().zip(can_return(&lines)).zip(reached) {
        if let [".loc", file, line, ..] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let line = line.parse().ok().filter(|&line| line != 0);
            place = files
                .get(file)
                .zip(line)
                .map(|(&file, line)| SourceLine { file: file.into(), line });
        } else if can_return && is_reached {
            // Inline assembly may have several instructions on a line.
            for (operation, bytes) in line.split(';').filter_map(access) {
                *counts.entry((place.clone(), operation, bytes)).or_default() += 1;
            }
        }
    }
    let access = |((place, operation, bytes), count)| Access { place, operation, bytes, count };
    counts.into_iter().map(access).collect()
}

/// The number and the name in a `.file` directive.
fn source_file(line: &str) -> Option<(&str, &str)> {
    let (number, rest) = line.trim_start().strip_prefix(".file")?.split_once('"')?;
    Some((number.trim(), rest.split('"').next()?.trim_start_matches("./")))
}

/// The words of an instruction, and whether a predicate comes before them.
fn words(instruction: &str) -> (impl Iterator<Item = &str>, bool) {
    let is_separator = |c: char| c.is_whitespace() || "{};,".contains(c);
    let mut words = instruction.split(is_separator).filter(|word| !word.is_empty()).peekable();
    let is_predicated = words.next_if(|word| word.starts_with('@')).is_some();
    (words, is_predicated)
}

/// For each line, whether control can get from there to a `ret`. A panic ends in `exit` instead.
fn can_return(lines: &[&str]) -> Vec<bool> {
    let (mut answers, mut labels) = (vec![false; lines.len()], HashSet::new());
    loop {
        let (known, mut returns) = (labels.len(), false);
        for (line, answer) in lines.iter().zip(&mut answers).rev() {
            let (mut words, is_predicated) = words(line);
            let falls_through = is_predicated && returns;
            match words.next().unwrap_or_default() {
                "ret" | "brx.idx" => returns = true,
                "exit" | "trap" => returns = falls_through,
                "bra" | "bra.uni" => {
                    returns = falls_through || words.next().is_some_and(|to| labels.contains(to));
                }
                word => labels.extend(word.strip_suffix(':').filter(|_| returns)),
            }
            *answer = returns;
        }
        // A branch backwards is seen only in the next round.
        if labels.len() == known {
            return answers;
        }
    }
}

/// For each line of a kernel that multiplies tiles, whether control can get there without reporting a panic.
/// In a closure a report does not end in `exit`, but rejoins the other threads. It starts with `activemask`,
/// which such a kernel cannot have anywhere else.
fn reached_without_panic(lines: &[&str]) -> Vec<bool> {
    let labels = lines.iter().zip(0..).filter_map(|(line, at)| Some((line.strip_suffix(':')?, at)));
    let labels: HashMap<_, usize> = labels.collect();
    let (mut answers, mut pending) = (vec![false; lines.len()], vec![0]);
    while let Some(at) = pending.pop() {
        if answers.get(at) != Some(&false) {
            continue;
        }
        answers[at] = true;
        // A line that names a label is a branch, or part of the table before an indirect one.
        pending.extend(words(lines[at]).0.filter_map(|word| labels.get(word)));
        let (mut words, is_predicated) = words(lines[at]);
        let opcode = words.next().and_then(|word| word.split('.').next()).unwrap_or_default();
        if is_predicated || !["activemask", "bra", "brx", "exit", "ret", "trap"].contains(&opcode) {
            pending.push(at + 1);
        }
    }
    answers
}

/// The sort and width of `instruction`, if it may touch global memory.
fn access(instruction: &str) -> Option<(&'static str, Option<usize>)> {
    let parts: Vec<_> = words(instruction).0.next()?.split('.').collect();
    let is_in = |space: &str| parts.iter().any(|part| part.split("::").next() == Some(space));
    let is_global = is_in("global");
    if !is_global && ["shared", "local", "param", "const"].into_iter().any(is_in) {
        return None;
    }
    let operation = match (&parts[..], is_global) {
        (["ld", ..], true) => "load",
        (["st", ..], true) => "store",
        (["atom" | "red", ..], true) => "atomic",
        (["ld", ..], false) => "generic load",
        (["st", ..], false) => "generic store",
        (["atom" | "red", ..], false) => "generic atomic",
        (["cp", "async", "bulk", ..], true) => return Some(("bulk copy (TMA)", None)),
        (["cp", "async", ..], true) => {
            // The size is the operand after the two addresses.
            let size = instruction.rsplit_once(']')?.1.split(',').nth(1)?;
            return Some(("cp.async", size.trim().parse().ok()));
        }
        _ => return None,
    };
    let lanes = parts.iter().find_map(|part| part.strip_prefix('v')?.parse().ok()).unwrap_or(1);
    let ty = parts.last()?.trim_start_matches(char::is_alphabetic);
    let bits: usize = match ty.strip_suffix("x2") {
        Some(half) => 2 * half.parse::<usize>().ok()?,
        None => ty.parse().ok()?,
    };
    Some((operation, Some(lanes * bits / 8)))
}

#[cfg(test)]
mod tests {
    use super::access;

    #[test]
    fn an_instruction_gives_its_sort_and_width() {
        for (instruction, expected) in [
            ("ld.global.nc.v4.b32 {%r1, %r2, %r3, %r4}, [%rd1]", Some(("load", Some(16)))),
            ("@%p1 st.volatile.global.b8 [%rd1], %rs1", Some(("store", Some(1)))),
            ("{ red.global.add.noftz.bf16x2 [%rd1], %r1", Some(("atomic", Some(4)))),
            ("ld.b64 %rd2, [%rd1]", Some(("generic load", Some(8)))),
            (
                "cp.async.ca.shared.global.L2::128B [%r1], [%rd1], 8, %r2",
                Some(("cp.async", Some(8))),
            ),
            (
                "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group",
                Some(("bulk copy (TMA)", None)),
            ),
            ("cp.async.commit_group", None),
            ("ld.shared::cta.b32 %r1, [%r2]", None),
            ("cvta.to.global.u64 %rd1, %rd2", None),
        ] {
            assert_eq!(access(instruction), expected, "{instruction}");
        }
    }
}
