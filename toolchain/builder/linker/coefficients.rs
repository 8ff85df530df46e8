//! Moves the `f64` coefficients of polynomials to constant memory.
//!
//! An instruction has room for only the high word of an `f64`. ptxas builds any other literal with two
//! moves, again before each use, but loads one from constant memory once, into a uniform register.

const TABLE: &str = "ferrokern_coefficients";

/// Where a module's declarations start.
const PREAMBLE_END: &str = "\n.address_size 64";

/// These fit the constant cache.
const MOST: usize = 256;

/// `ptx` with a load in place of each such literal of a fused multiply-add.
pub fn move_to_constant_memory(ptx: &str) -> String {
    // The module's own constants may need all the room.
    if !ptx.contains("fma.rn.f64") || ptx.contains(".const ") {
        return ptx.into();
    }
    let mut table = Vec::new();
    let lines: String = ptx
        .split_inclusive('\n')
        .map(|line| with_load(line, &mut table).unwrap_or(line.into()))
        .collect();
    if table.is_empty() {
        return lines;
    }
    let (count, values) = (table.len(), table.join(", "));
    let declared =
        format!("{PREAMBLE_END}\n.const .align 16 .f64 {TABLE}[{count}] = {{{values}}};");
    lines.replacen(PREAMBLE_END, &declared, 1)
}

fn with_load<'a>(line: &'a str, table: &mut Vec<&'a str>) -> Option<String> {
    let operands = line.strip_prefix("\tfma.rn.f64")?.strip_suffix(";\n")?.split(", ");
    let literal = operands.filter(|it| it.starts_with("0d") && !it.ends_with("00000000")).last()?;
    let place = table.iter().position(|&known| known == literal).unwrap_or(table.len());
    (place < MOST).then_some(())?;
    table.extend((place == table.len()).then_some(literal));
    let (offset, rest) = (8 * place, line.trim().replace(literal, "%coefficient"));
    Some(format!(
        "\t{{ .reg .f64 %coefficient; ld.const.f64 %coefficient, [{TABLE}+{offset}]; {rest} }}\n"
    ))
}
