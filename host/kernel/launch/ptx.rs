//! Reads what the loader needs from the text of PTX: its modules, target, kernels and stack.

use std::collections::HashSet;
use std::path::Path;

use ferrokern_abi::Arch;

/// The modules of a PTX file. As a rule the whole file is one. A file of several has a signature
/// header of all kernels, and then each module after a header of its own.
pub fn modules(file: &str) -> Vec<&str> {
    let headers = file.match_indices("// ferrokern-ptx ").map(|(start, _)| start);
    let headers = headers.filter(|&start| start == 0 || file[..start].ends_with('\n'));
    let bounds: Vec<_> = headers.skip(1).chain([file.len()]).collect();
    if bounds.len() == 1 {
        return vec![file];
    }
    bounds.windows(2).map(|bounds| &file[bounds[0]..bounds[1]]).collect()
}

/// The text without its comments, and without the names of its source files.
pub fn code(ptx: &str) -> String {
    ptx.lines()
        .filter(|line| !line.trim_start().starts_with(".file"))
        .flat_map(|line| [line.split_once("//").map_or(line, |(code, _)| code), "\n"])
        .collect()
}

/// The architecture that the PTX is for.
pub fn target(code: &str) -> Option<Arch> {
    let rest = code.split_once(".target")?.1.trim_start();
    let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()?;
    // A family's code, as for `sm_100f`, runs on some later GPUs. The driver knows on which.
    Arch::from_name(name.strip_suffix('f').unwrap_or(name))
}

/// Gives its source files their full paths, so that profilers can show them. They are relative to
/// `folder`, or to that of a Cargo workspace above it.
pub fn locate_sources(ptx: &str, folder: &Path) -> String {
    // PTX has no way to write any other character.
    let is_plain = |c| matches!(c, ' '..='~') && !matches!(c, '"' | '\\');
    let located = |line: &str| {
        let (head, name) = line.strip_prefix("\t.file")?.strip_suffix('"')?.split_once('"')?;
        let path = folder.ancestors().find_map(|root| root.join(name).canonicalize().ok())?;
        let path = path.to_str().filter(|path| path.chars().all(is_plain))?;
        Some(format!("\t.file{head}\"{path}\""))
    };
    ptx.lines().map(|line| located(line).unwrap_or_else(|| line.into()) + "\n").collect()
}

/// Each kernel's symbol, and the text between its parentheses.
pub fn entries(code: &str) -> impl Iterator<Item = (&str, &str)> {
    code.split(".entry").skip(1).filter_map(|entry| {
        let head = entry.split('{').next()?.trim_start();
        let (symbol, rest) =
            head.split_at(head.find(|c: char| c == '(' || c.is_whitespace()).unwrap_or(head.len()));
        let parameters = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'));
        Some((symbol, parameters.map_or("", |(parameters, _)| parameters)))
    })
}

/// Each line of PTX as LLVM writes it, with the symbol of the kernel that it is a part of.
pub fn lines_by_kernel(ptx: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    let (mut current, mut depth) = (None, 0);
    ptx.lines().map(move |line| {
        let start = line.strip_prefix(".visible .entry ").and_then(|rest| words(rest).next());
        let owner = start.or(current);
        // Inline assembly may have a `}` on a line of its own too.
        let code = line.split("//").next().filter(|_| owner.is_some()).unwrap_or_default();
        depth += code.matches('{').count() as isize - code.matches('}').count() as isize;
        current = owner.filter(|_| depth > 0 || !code.contains('}'));
        (line, owner)
    })
}

/// The size of each of an entry's parameters, such as `.param .align 8 .b8 name[16]`.
pub fn parameter_sizes(parameters: &str) -> Option<Vec<usize>> {
    let size = |parameter: &str| {
        let bits = |word: &str| {
            word.strip_prefix(['b', 'u', 's', 'f'])?
                .split_whitespace()
                .next()?
                .parse::<usize>()
                .ok()
        };
        let count = match parameter.split_once('[') {
            Some((_, count)) => count.trim().strip_suffix(']')?.trim().parse().ok()?,
            None => 1,
        };
        (parameter.split('.').find_map(bits)? / 8).checked_mul(count)
    };
    parameters.split(',').filter(|parameter| !parameter.trim().is_empty()).map(size).collect()
}

/// Whether it has full debug information, for which the driver does not optimise.
pub fn is_debug(code: &str) -> bool {
    code.lines().any(|line| line.trim_start().starts_with(".target") && line.contains("debug"))
}

/// The code between the outer braces of the kernel `symbol`.
pub fn body<'a>(code: &'a str, symbol: &str) -> Option<&'a str> {
    let mut entries = code.split(".entry").skip(1);
    let entry = entries.find(|entry| words(entry).next() == Some(symbol))?;
    let (body, mut depth) = (entry.split_once('{')?.1, 1);
    let end = body.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })?;
    Some(&body[..end])
}

/// The bytes of each function's local variables.
pub fn frames(code: &str) -> impl Iterator<Item = usize> {
    let locals = code.lines().filter(|line| line.trim_start().starts_with(".local"));
    locals.filter_map(|line| line.split(['[', ']']).nth(1)?.parse().ok())
}

/// The bytes of the shared statics that the `body` of a kernel of `code` names, without padding.
pub fn shared_bytes(code: &str, body: &str) -> usize {
    let size = |line: &str| {
        let declaration = line.trim().strip_prefix(".shared")?.strip_suffix(';')?;
        let name = words(declaration.split('[').next()?).last()?;
        words(body).any(|word| word == name).then(|| parameter_sizes(declaration)?.pop())?
    };
    code.lines().filter_map(size).sum()
}

/// Whether the `body` of a kernel makes a call, other than to report a panic.
pub fn makes_calls(body: &str) -> bool {
    let mut calls = body.split(';').filter(|statement| words(statement).any(|word| word == "call"));
    calls.any(|call| !call.contains("ferrokern_report_panic"))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && !"_$".contains(c))
        .filter(|word| !word.is_empty())
}

/// Whether it has indirect or recursive calls, so that the driver cannot work out its stack.
pub fn has_unbounded_stack(code: &str) -> bool {
    let functions = code.split(".func").skip(1).filter_map(|function| {
        let (head, rest) = function.split_at(function.find(['{', ';'])?);
        let body = rest.strip_prefix('{')?.split("\n}").next()?;
        // The name comes after the result, if there is one.
        let head = head
            .trim_start()
            .strip_prefix('(')
            .map_or(Some(head), |head| Some(head.split_once(')')?.1))?;
        Some((words(head).next()?, words(body).collect::<HashSet<_>>()))
    });
    // Functions that call none of the remaining ones go, until only cycles are left.
    let mut remaining: Vec<_> = functions.collect();
    loop {
        let names: Vec<_> = remaining.iter().map(|(name, _)| *name).collect();
        remaining.retain(|(_, words)| names.iter().any(|name| words.contains(name)));
        if remaining.len() == names.len() {
            return !remaining.is_empty() || code.contains(".callprototype");
        }
    }
}

/// `ptx` with an empty function in place of the driver's `printf`, if it declares that. Merely naming it
/// makes the driver set aside 64 MiB.
pub fn without_printf(ptx: &str) -> Option<String> {
    let (before, rest) = ptx.split_once("\n.extern .func  (.param .b32 func_retval0) vprintf\n")?;
    let (parameters, after) = rest.split_once(';')?;
    Some(format!(
        "{before}\n.func (.param .b32 func_retval0) vprintf\n{parameters}{{ ret; }}{after}"
    ))
}

#[cfg(test)]
mod tests {
    use super::{has_unbounded_stack, without_printf};

    fn function(name: &str, callee: &str) -> String {
        format!(
            ".func (.param .b32 result) {name}(\n.param .b32 {name}_0\n)\n{{\n\tcall.uni {callee};\n}}\n"
        )
    }

    #[test]
    fn only_cycles_and_indirect_calls_leave_the_stack_unbounded() {
        let chain =
            ".func g\n(\n)\n;\n".to_owned() + &function("f", "g") + &function("g", "malloc");
        assert!(!has_unbounded_stack(&chain));
        assert!(has_unbounded_stack(&(chain + "p: .callprototype _ ();")));
        assert!(has_unbounded_stack(&function("f", "f")));
        assert!(has_unbounded_stack(&(function("f", "g") + &function("g", "f"))));
    }

    #[test]
    fn printf_becomes_an_empty_function_on_the_same_lines() {
        let declared =
            "a\n.extern .func  (.param .b32 func_retval0) vprintf\n(\n\t.param .b64 p\n)\n;\nb;\n";
        let defined =
            "a\n.func (.param .b32 func_retval0) vprintf\n(\n\t.param .b64 p\n)\n{ ret; }\nb;\n";
        assert_eq!(without_printf(declared).as_deref(), Some(defined));
        assert_eq!(without_printf(defined), None);
    }
}
