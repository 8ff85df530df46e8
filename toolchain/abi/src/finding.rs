//! Reads what the link step has found in each kernel's code. docs/toolchain.md has the format.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;

use crate::signature::unescape;

const START: &str = "// finding ";

/// Something in a kernel's code that costs time.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// The kernel's name in the PTX.
    pub symbol: String,
    /// What sort of thing it is.
    pub kind: FindingKind,
    /// Where it is, if the PTX says so.
    pub place: Option<SourceLine>,
    /// A check's message, or else what is slow and what to do about it.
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
        let &[symbol, kind, line, file] = &head.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return None;
        };
        let kind = match kind {
            "slow" => FindingKind::Slow,
            "note" => FindingKind::Note,
            "check" => FindingKind::Check,
            _ => return None,
        };
        let place = SourceLine { file: unescape(file).ok()?, line: line.parse().ok()? };
        let place = Some(place).filter(|place| place.line != 0);
        Some(Self { symbol: symbol.into(), kind, place, text: unescape(text).ok()? })
    }

    /// Those of `findings` that are worth a warning. The instances of a generic kernel, and kernels
    /// that share a function, are slow at the same line, which gets only one warning.
    pub fn warnings(findings: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut warnings: Vec<Self> = Vec::new();
        for finding in findings.into_iter().filter(|it| it.kind == FindingKind::Slow) {
            let is_repeated = |earlier: &Self| {
                earlier.place == finding.place
                    && earlier.symbol != finding.symbol
                    && finding.place.is_some()
            };
            if !warnings.iter().any(is_repeated) {
                warnings.push(finding);
            }
        }
        warnings
    }
}

impl fmt::Display for SourceLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// The finding as the text of a warning.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{place}: ")?;
        }
        write!(f, "the kernel `{}` may be slow: {}", self.symbol, self.text)
    }
}
