//! A kernel's launch constants: values in its PTX that follow from a launch's parameters and sizes.
//!
//! Each is a line `mov.b32 TARGET, SOURCE; //launch constant: FORMULA`. With a number in place of the
//! source, the driver drops the code that such a launch never runs, and the registers that it would take.

use ferrokern_abi::Dim3;
use ferrokern_abi::signature::Signature;
use ferrokern_abi::sim::Argument;

use super::formula::{Formulas, Values};
use super::ptx;

const COMMENT: &str = "; //launch constant: ";

pub struct Constants {
    /// The text of each distinct formula of one kernel.
    texts: Vec<String>,
    formulas: Formulas,
}

impl Constants {
    /// Finds those of `kernel` in the PTX of its module. `None` if one is damaged.
    pub fn of(kernel: &Signature, ptx: &str) -> Option<Self> {
        let sizes: Vec<_> = kernel.parameters.iter().flat_map(|it| it.launch_sizes()).collect();
        let lines = ptx::lines_by_kernel(ptx).filter(|(_, owner)| *owner == Some(&kernel.symbol));
        let mut texts: Vec<_> = lines.filter_map(|(line, _)| Some(parse(line)?.1)).collect();
        texts.sort_unstable();
        texts.dedup();
        let mut formulas = Formulas::default();
        texts.iter().try_for_each(|text| formulas.add(text, &sizes))?;
        Some(Self { texts: texts.into_iter().map(String::from).collect(), formulas })
    }

    /// # Safety
    /// The `arguments` must be the kernel's launch parameters.
    pub unsafe fn evaluate(&self, grid: Dim3, block: Dim3, arguments: &[Argument]) -> Values {
        // SAFETY: the caller guarantees the parameters, for whose sizes the formulas were parsed.
        unsafe { self.formulas.evaluate(grid, block, arguments) }
    }

    /// `ptx` with these `values`, if there are any, and without the kernels other than `symbol` that have
    /// `signatures`. Each line keeps its number.
    pub fn apply(
        &self,
        ptx: &str,
        symbol: &str,
        signatures: &[Signature],
        values: &[u32],
    ) -> String {
        // Debug information refers to the labels of every kernel.
        let may_drop = signatures.len() > 1 && !ptx::is_debug(ptx);
        let is_dropped = |owner| owner != symbol && signatures.iter().any(|it| it.symbol == owner);
        let with_value = |line| {
            let (target, text) = parse(line)?;
            let value = values.get(self.texts.iter().position(|known| known == text)?)?;
            Some(format!("\tmov.b32 {target}, {value};"))
        };
        let mut changed = String::with_capacity(ptx.len());
        for (line, owner) in ptx::lines_by_kernel(ptx) {
            if owner == Some(symbol) {
                changed += with_value(line).as_deref().unwrap_or(line);
            } else if !(may_drop && owner.is_some_and(is_dropped)) {
                changed += line;
            }
            changed.push('\n');
        }
        changed
    }
}

/// The target and the formula, if `line` is a launch constant.
fn parse(line: &str) -> Option<(&str, &str)> {
    let (operands, formula) = line.trim().strip_prefix("mov.b32 ")?.split_once(COMMENT)?;
    Some((operands.split_once(',')?.0, formula))
}
