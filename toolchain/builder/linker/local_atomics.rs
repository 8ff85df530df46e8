//! Makes atomic operations work on a thread's own variables, as in `AtomicU32::new(0).swap(1, ..)`.
//!
//! A GPU has no atomic instructions for local memory. ptxas refuses one that names it, and one that
//! gets there through a generic address ends all CUDA work in the process. No other thread can
//! reach that memory, so a plain load and store do the same job.
//!
//! This works on the text, to include inline assembly and the loops that the back end creates.

pub fn replace(ptx: &str) -> String {
    // Without this conversion, no generic address leads to local memory.
    let has_generic_locals = ptx.contains("cvta.local.");
    let mut mended = String::with_capacity(ptx.len());
    for line in ptx.lines() {
        mended.push_str(replacement(line, has_generic_locals).as_deref().unwrap_or(line));
        mended.push('\n');
    }
    mended
}

/// `line` may be `atom.acquire.sys.local.cas.b32 %r1, [%rd1+4], 0, 5;`.
fn replacement(line: &str, has_generic_locals: bool) -> Option<String> {
    let atomic = line.trim().strip_suffix(';')?;
    let (opcode, operands) = atomic.strip_prefix("atom.")?.split_once(char::is_whitespace)?;
    let is_local = opcode.contains("local.");
    let is_generic = !is_local && !opcode.contains("global.") && !opcode.contains("shared");
    if !(is_local || is_generic && has_generic_locals) {
        return None;
    }
    let parts = opcode.rsplit('.').filter(|&part| part != "noftz");
    let [ty, operation] = parts.take(2).collect::<Vec<_>>().try_into().ok()?;
    let operands: Vec<_> = operands.split(',').map(str::trim).collect();
    let [result, place, ref inputs @ ..] = operands[..] else { return None };
    let bits = ty.trim_start_matches(char::is_alphabetic);
    let address = place.strip_prefix('[')?.strip_suffix(']')?;
    let update = match (operation, inputs) {
        ("exch", [value]) => format!("mov.b{bits} %new, {value};"),
        ("cas", [expected, value]) => format!(
            "setp.eq.b{bits} %is_equal, %old, {expected}; selp.b{bits} %new, {value}, %old, %is_equal;"
        ),
        // The atomic instruction flushes subnormals too.
        ("add", [value]) if ty == "f32" => format!("add.rn.ftz.f32 %new, %old, {value};"),
        ("add" | "and" | "or" | "xor" | "min" | "max", [value]) => {
            format!("{operation}.{ty} %new, %old, {value};")
        }
        _ => return None,
    };
    let registers = format!(".reg .pred %is_local, %is_equal; .reg .b{bits} %old, %new;");
    let plain = |guard: &str, space: &str| {
        format!(
            "{guard}ld{space}.b{bits} %old, {place}; {update} \
             {guard}st{space}.b{bits} {place}, %new; {guard}mov.b{bits} {result}, %old;"
        )
    };
    if is_local {
        return Some(format!("\t{{ {registers} {} }}", plain("", ".local")));
    }
    let (base, offset) = address.split_once('+').unwrap_or((address, "0"));
    Some(format!(
        "\t{{ {registers} .reg .b64 %address; add.s64 %address, {base}, {offset}; \
         isspacep.local %is_local, %address; {}\n\t@!%is_local {atomic}; }}",
        plain("@%is_local ", "")
    ))
}
