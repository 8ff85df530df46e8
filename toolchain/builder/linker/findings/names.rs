//! Reads a function's path from its symbol, which has Rust's v0 mangling.

/// `core::array::try_from_fn` for `_RINvNtCs1a2b_4core5array11try_from_fn...`. A method has no
/// result, because its path contains a type, which takes a whole demangler to read.
pub fn path(symbol: &str) -> Option<String> {
    let Some(mangled) = symbol.strip_prefix("_R") else { return Some(symbol.into()) };
    // Each segment but the first is announced by `N` and a letter. Then come the crate and the names.
    let (mut rest, mut count) = (mangled.trim_start_matches('I'), 1);
    while let Some(inner) = rest.strip_prefix('N') {
        (rest, count) = (inner.get(1..)?, count + 1);
    }
    rest = rest.strip_prefix('C')?;
    let mut segments = Vec::new();
    for _ in 0..count {
        if let Some(disambiguator) = rest.strip_prefix('s') {
            rest = disambiguator.split_once('_')?.1;
        }
        let digits = if rest.starts_with('0') { 1 } else { rest.find(|c: char| !c.is_numeric())? };
        let (len, text) = rest.split_at(digits);
        let name;
        (name, rest) =
            text.strip_prefix('_').unwrap_or(text).split_at_checked(len.parse().ok()?)?;
        segments.push(if name.is_empty() { "{closure}" } else { name });
    }
    Some(segments.join("::"))
}
