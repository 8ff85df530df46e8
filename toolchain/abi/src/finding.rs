//! Reads what the link step has found in each kernel's code. docs/toolchain.md has the format.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt;

use crate::signature::{Signature, unescape};

const START: &str = "// finding ";

/// Something in a kernel's code that costs time, or may go wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The kernel's name in the PTX.
    pub symbol: String,
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// Where it is, if the PTX says so.
    pub place: Option<SourceLine>,
    /// The size of the variables that it keeps in local memory, or zero if it is not about those.
    pub local_bytes: u64,
    /// A check's message, or else what is amiss and what to do about it.
    pub text: String,
}

/// The sorts of [`Finding`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FindingKind {
    /// An array in local memory, or a call, that is worth a warning.
    Slow,
    /// The same, but the user has asked for it, as with `#[inline(never)]`.
    Note,
    /// A panic that the optimiser could not rule out.
    Check,
    /// A barrier or a reduction under a branch that can differ between threads. It is worth a warning.
    Hang,
}

/// A line of a kernel's source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SourceLine {
    /// The file, relative to the kernels' folder if it is one of their own.
    pub file: String,
    /// The line, counted from one.
    pub line: u32,
}

impl Finding {
    /// The findings in `ptx`. They are only advice, so a line that is not understood is skipped.
    pub fn all_in(ptx: &str) -> impl Iterator<Item = Self> {
        ptx.lines().filter_map(|line| Self::parse(line.strip_prefix(START)?))
    }

    fn parse(line: &str) -> Option<Self> {
        let (head, text) = line.split_once('\t')?;
        let &[symbol, kind, bytes, line, file] = &head.splitn(5, ' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let kind = match kind {
            "slow" => FindingKind::Slow,
            "note" => FindingKind::Note,
            "check" => FindingKind::Check,
            "hang" => FindingKind::Hang,
            _ => return None,
        };
        let place = SourceLine { file: unescape(file).ok()?, line: line.parse().ok()? };
        let place = Some(place).filter(|place| place.line != 0);
        let local_bytes = bytes.parse().ok()?;
        Some(Self { symbol: symbol.into(), kind, place, local_bytes, text: unescape(text).ok()? })
    }

    /// Those of `findings` that are worth a warning. The instances of a generic kernel, and kernels
    /// that share a function, have them at the same line. Only the one with the most local memory
    /// there is named, or the first of equals.
    pub fn warnings(findings: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let is_due = |it: &Self| matches!(it.kind, FindingKind::Slow | FindingKind::Hang);
        let due = Vec::from_iter(findings.into_iter().filter(is_due));
        let is_of_worst = |finding: &&Self| {
            let on_line = due.iter().filter(|it| it.place.is_some() && it.place == finding.place);
            let on_line = on_line.filter(|it| it.kind == finding.kind);
            let worst = on_line.min_by_key(|it| Reverse(it.local_bytes));
            worst.is_none_or(|worst| worst.symbol == finding.symbol)
        };
        due.iter().filter(is_of_worst).cloned().collect()
    }

    /// The text of its warning, which names the kernel as its entry in `signatures` does.
    pub fn message<'a>(&self, signatures: impl IntoIterator<Item = &'a Signature>) -> String {
        let signature = signatures.into_iter().find(|it| it.symbol == self.symbol);
        let kernel = signature.map_or_else(|| format!("`{}`", self.symbol), Signature::quoted_name);
        let place = self.place.as_ref().map(|place| format!("{place}: ")).unwrap_or_default();
        let risk = if self.kind == FindingKind::Hang { "hang" } else { "be slow" };
        format!("{place}the kernel {kernel} may {risk}: {}", self.text)
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
