//! The PTX of the kernels in `fixture/kernels.rs`, and ways to ask about it.

#![expect(clippy::disallowed_types, reason = "the fixture must be built only once")]

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use crate::kernel_crate::KernelCrate;

/// A failure is kept as a value, so that each test shows the compiler's words.
static FIXTURE: LazyLock<Result<BTreeMap<String, Ptx>, ferrokern_builder::Error>> =
    LazyLock::new(|| {
        let source = include_str!("fixture/kernels.rs");
        let kernels = KernelCrate::new("ferrokern-std", source);
        let modules = kernels.builder().build_modules()?;
        Ok(modules.into_iter().map(|module| (module.symbol, Ptx::read(&module.path))).collect())
    });

pub fn all_kernels() -> &'static BTreeMap<String, Ptx> {
    FIXTURE.as_ref().unwrap()
}

#[track_caller]
pub fn kernel(symbol: &str) -> &'static Ptx {
    all_kernels().get(symbol).unwrap_or_else(|| panic!("the fixture has no kernel `{symbol}`"))
}

pub struct Ptx(pub String);

impl Ptx {
    pub fn read(path: &Path) -> Self {
        Self(fs::read_to_string(path).unwrap())
    }

    /// The lines without comments, and with one space between words.
    fn code(&self) -> impl Iterator<Item = String> {
        let lines = self.0.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
        lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    /// In order, the instructions that start with one of `prefixes`, without their operands.
    pub fn opcodes(&self, prefixes: &[&str]) -> Vec<String> {
        let opcode = |line: String| {
            line.split([' ', ';']).find(|word| !word.starts_with('@')).map(str::to_owned)
        };
        let opcodes = self.code().filter_map(opcode);
        opcodes.filter(|opcode| prefixes.iter().any(|prefix| opcode.starts_with(prefix))).collect()
    }

    /// Every load and store, except those of parameters.
    pub fn accesses(&self) -> Vec<String> {
        let all = self.opcodes(&["ld.", "st."]).into_iter();
        all.filter(|opcode| !opcode.contains(".param")).collect()
    }

    /// The declarations of the kernel's parameters.
    pub fn parameters(&self) -> Vec<String> {
        let list = self.code().skip_while(|line| !line.contains(".entry")).skip(1);
        list.take_while(|line| line.starts_with(".param")).collect()
    }

    /// The signature header, up to its `end`, without the comment marks.
    pub fn header(&self) -> Vec<&str> {
        let lines = self.0.lines().take_while(|line| *line != "// end");
        lines.map(|line| line.strip_prefix("// ").expect("the header is a comment")).collect()
    }

    fn count(&self, text: &str) -> usize {
        self.code().filter(|line| line.contains(text)).count()
    }

    #[track_caller]
    pub fn assert_count(&self, text: &str, expected: usize) {
        assert_eq!(self.count(text), expected, "lines with `{text}` in:\n{}", self.0);
    }

    #[track_caller]
    pub fn assert_has(&self, text: &str) {
        assert!(self.count(text) > 0, "expected `{text}` in:\n{}", self.0);
    }

    #[track_caller]
    pub fn assert_lacks(&self, text: &str) {
        self.assert_count(text, 0);
    }
}
