//! Rewrites the PTX instructions that ptxas, and so the driver, compiles against Rust's rules, and those
//! that a later GPU has better ones for.
//!
//! ptxas 13.0 assumes that negating a signed integer never wraps. It computes `neg.s16` and
//! `abs.s16` in 32 bits and leaves 32768 in the register, as it does for a `sub.s16` whose first
//! operand it finds to be zero. It also takes the result of `abs` at any width to be positive, so
//! that `i32::MIN.wrapping_abs() < 0` is false. The unsigned subtraction has none of these faults.
//!
//! `neg` and `abs` of a float NaN give any NaN, where Rust changes only the sign. That shows in
//! `copysign` and `to_bits`, so bit operations replace them, unless only arithmetic uses the result.
//! There they cost nothing, and the sign of the NaN is lost anyway.
//!
//! LLVM computes 8-bit integers and packed pairs with the same 16-bit instructions, and it creates
//! some of them only while it selects instructions. That is why this works on the text.
//!
//! The link step includes this file. The host calls it for PTX that was built earlier or elsewhere.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use crate::arch::Arch;

/// `ptx` without those instructions. Each line keeps its number.
pub fn avoid_miscompilation(ptx: &str) -> String {
    let mut mended = String::with_capacity(ptx.len());
    for function in ptx.split_inclusive("\n}\n") {
        let read_as_bits = registers_read_as_bits(function);
        for line in function.lines() {
            mended.push_str(replacement(line, &read_as_bits).as_deref().unwrap_or(line));
            mended.push('\n');
        }
    }
    mended
}

/// `ptx` for a GPU of the architecture `arch`, if it is worth a change. Each line keeps its number.
///
/// The device library writes a few operations as a block of instructions for sm_75, followed on the same
/// line by a comment with the one instruction that later GPUs have for it. PTX 8.0 allows those of sm_89 only
/// from sm_90 on, so sm_89 itself gets them only if the driver `has_ptx_8_1`.
pub fn for_later_gpu(ptx: &str, arch: Arch, has_ptx_8_1: bool) -> Option<String> {
    let for_sm_89 = if has_ptx_8_1 && arch < Arch::SM_90 { 89 } else { 90 };
    let later = [("} //from sm_80: ", 80), ("} //from sm_89: ", for_sm_89)];
    let later: Vec<_> =
        later.iter().filter(|(mark, from)| *from <= arch.number() && ptx.contains(mark)).collect();
    let &&(_, needed) = later.last()?;
    let mut changed = String::with_capacity(ptx.len());
    for line in ptx.lines() {
        let better = later.iter().find_map(|(mark, _)| line.split_once(mark));
        let target =
            line.strip_prefix(".target ").map(|it| it.split_at(it.find(',').unwrap_or(it.len())));
        match (better, target) {
            (Some((_, better)), _) if line.trim_start().starts_with('{') => {
                changed.extend(["\t", better])
            }
            (_, Some((name, rest)))
                if Arch::from_name(name).is_some_and(|it| it.number() < needed) =>
            {
                changed.push_str(&format!(".target sm_{needed}{rest}"))
            }
            _ if needed == 89 && line == ".version 8.0" => changed.push_str(".version 8.1"),
            _ => changed.push_str(line),
        }
        changed.push('\n');
    }
    Some(changed)
}

/// The opcode, the first operand, the other operands, and what follows the semicolon.
fn parse(line: &str) -> Option<[&str; 4]> {
    let (opcode, rest) = line.trim_start().split_once(char::is_whitespace)?;
    let (operands, rest) = rest.split_once(';')?;
    let (result, inputs) = operands.split_once(',')?;
    Some([opcode, result.trim(), inputs.trim(), rest])
}

/// The registers of `function` whose values can reach anything but float arithmetic.
fn registers_read_as_bits(function: &str) -> BTreeSet<&str> {
    let (mut pending, mut sources) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for line in function.lines() {
        match parse(line) {
            Some([opcode, ..]) if is_float_arithmetic(opcode) => {}
            Some([opcode, result, inputs, ""]) if is_copy(opcode) && !line.contains('{') => {
                sources.entry(result).or_default().extend(registers(inputs));
            }
            Some([_, _, inputs, ""]) => pending.extend(registers(inputs)),
            _ => pending.extend(registers(line)),
        }
    }
    let mut found = BTreeSet::new();
    while let Some(register) = pending.pop() {
        found.insert(register);
        pending.extend(sources.remove(register).into_iter().flatten());
    }
    found
}

fn registers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c != '%' && !c.is_ascii_alphanumeric()).filter(|it| it.starts_with('%'))
}

/// Whether the bits of this instruction's inputs matter only if those of its result do.
fn is_copy(opcode: &str) -> bool {
    ["mov.", "selp.", "neg.f", "abs.f"].iter().any(|start| opcode.starts_with(start))
}

fn is_float_arithmetic(opcode: &str) -> bool {
    const NAMES: [&str; 16] = [
        "add", "sub", "mul", "fma", "div", "rcp", "sqrt", "rsqrt", "min", "max", "setp", "cvt",
        "ex2", "lg2", "sin", "cos",
    ];
    (opcode.ends_with(".f32") || opcode.ends_with(".f64"))
        && opcode.split_once('.').is_some_and(|(name, _)| NAMES.contains(&name))
}

fn replacement(line: &str, read_as_bits: &BTreeSet<&str>) -> Option<String> {
    let [opcode, result, inputs, rest] = parse(line)?;
    let instructions = match opcode {
        "neg.s16" => format!("sub.u16 {result}, 0, {inputs};"),
        "sub.s16" => format!("sub.u16 {result}, {inputs};"),
        // The wider `abs` cannot wrap.
        "abs.s16" => format!(
            "{{ .reg .b32 %wide; cvt.s32.s16 %wide, {inputs}; abs.s32 %wide, %wide; \
             cvt.u16.u32 {result}, %wide; }}"
        ),
        "abs.s32" | "abs.s64" => {
            let bits = &opcode["abs.s".len()..];
            format!(
                "{{ .reg .pred %is_negative; .reg .b{bits} %negated; \
                 setp.lt.s{bits} %is_negative, {inputs}, 0; sub.u{bits} %negated, 0, {inputs}; \
                 selp.b{bits} {result}, %negated, {inputs}, %is_negative; }}"
            )
        }
        _ if !read_as_bits.contains(result) => return None,
        "neg.f32" => format!("xor.b32 {result}, {inputs}, 0x80000000;"),
        "abs.f32" => format!("and.b32 {result}, {inputs}, 0x7fffffff;"),
        "neg.f64" => format!("xor.b64 {result}, {inputs}, 0x8000000000000000;"),
        "abs.f64" => format!("and.b64 {result}, {inputs}, 0x7fffffffffffffff;"),
        _ => return None,
    };
    Some(format!("\t{instructions}{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_faulty_instructions_change_and_only_once() {
        let kept = "// neg.s16 a, b;\n\tneg.s32 \t%r1, %r2;\n\tabs.f32 \t%r1, %r2;\n";
        let faulty =
            "\tneg.s16 \t%rs1, %rs2; // x\n\tsub.s16 %rs1, 3, %rs2;\nabs.s64 %rd1, %rd2;\n";
        let mended = avoid_miscompilation(&format!("{kept}{faulty}"));
        let lines: Vec<_> = mended.strip_prefix(kept).unwrap().lines().collect();
        assert_eq!(lines[..2], ["\tsub.u16 %rs1, 0, %rs2; // x", "\tsub.u16 %rs1, 3, %rs2;"]);
        assert!(lines[2].ends_with("selp.b64 %rd1, %negated, %rd2, %is_negative; }"));
        assert_eq!(avoid_miscompilation(&mended), mended);
    }

    #[test]
    fn a_float_keeps_its_bits_unless_only_arithmetic_reads_them() {
        let before =
            |reader: &str| avoid_miscompilation(&format!("\tneg.f32 %r1, %r2;\n\t{reader};\n"));
        let choice = "selp.f32 %r3, %r1, %r2, %p1";
        assert!(before(&format!("{choice};\nadd.rn.f32 %r4, %r3, %r1")).starts_with("\tneg.f32"));
        assert!(before("abs.f32 %r3, %r1;\nadd.rn.f32 %r4, %r3, %r1").starts_with("\tneg.f32"));
        let through_abs = "abs.f32 %r3, %r1;\nst.global.b32 [%rd1], %r3";
        let chosen = format!("{choice};\ncopysign.f32 %r4, %r3, %r2");
        for reader in [&chosen, through_abs, "st.global.v2.b32 [%rd1], {%r2, %r1}"] {
            assert!(before(reader).starts_with("\txor.b32 %r1, %r2, 0x80000000;"));
        }
    }

    #[test]
    fn a_later_gpu_gets_the_instruction_in_the_comment() {
        let ptx =
            ".target sm_75, debug\n\t{ old; } //from sm_80: new;\n// doc } //from sm_80: text\n";
        let later = ".target sm_80, debug\n\tnew;\n// doc } //from sm_80: text\n";
        assert_eq!(for_later_gpu(ptx, Arch::SM_90, true).as_deref(), Some(later));
        assert_eq!(for_later_gpu(ptx, Arch::SM_75, true), None);
        assert_eq!(for_later_gpu(".target sm_75\n\tret;\n", Arch::SM_80, true), None);
    }

    #[test]
    fn an_instruction_of_sm_89_needs_a_later_target_or_a_later_version() {
        let changed = |target: &str, arch, has_ptx_8_1| {
            let ptx = format!(".version 8.0\n.target {target}\n\t{{ old; }} //from sm_89: new;\n");
            for_later_gpu(&ptx, Arch::new(arch), has_ptx_8_1)
        };
        let new = |version, target| Some(format!(".version {version}\n.target {target}\n\tnew;\n"));
        assert_eq!(changed("sm_75", 86, true), None);
        assert_eq!(changed("sm_75", 89, false), None);
        assert_eq!(changed("sm_80", 89, true), new("8.1", "sm_89"));
        assert_eq!(changed("sm_75", 120, true), new("8.0", "sm_90"));
        assert_eq!(changed("sm_90a", 90, false), new("8.0", "sm_90a"));
    }
}
