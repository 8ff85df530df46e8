//! All that is known about a crate's kernels before any PTX is generated.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ferrokern_abi::signature::{FORMAT, Signature};

use crate::layouts::{self, Scope};
use crate::{Arch, Error, Result};

const KERNEL: &str = "// kernel ";
const END: &str = "// end\n";

/// The link step's first result. `linker/describe.rs` has the format of its bytes.
#[derive(Debug)]
pub struct Description {
    /// Each kernel's lines of the signature header, in the header's order.
    signatures: Vec<String>,
    pub modules: Vec<Module>,
    /// The code of all kernels, from which the link step generates any of them.
    pub bitcode: Vec<u8>,
}

/// The fewest kernels that can be generated and loaded by themselves: one instance, or all that
/// share a mutable static.
#[derive(Debug, PartialEq)]
pub struct Module {
    /// A hash of its code.
    pub fingerprint: String,
    /// Whether it seems to be over a limit of the GPU, or to call a function that does not exist.
    pub is_suspect: bool,
    /// The oldest architecture that it is for, if its kernels are also in modules for others. Those of one
    /// kernel follow each other, the oldest first.
    pub form: Option<Arch>,
    /// The positions of its kernels in the header.
    pub kernels: Vec<usize>,
}

impl Description {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let parse = || {
            let end = bytes.iter().position(|&byte| byte == 0)?;
            let text = str::from_utf8(&bytes[..end]).ok()?;
            let (header, modules) = text.rsplit_once(END)?;
            let modules = modules.lines().map(Module::parse).collect::<Option<_>>()?;
            Some(Self { signatures: split(header), modules, bitcode: bytes[end + 1..].into() })
        };
        parse().ok_or_else(|| Error::Invalid("the link step's description is damaged".into()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut text = self.header();
        text.extend(self.modules.iter().map(Module::to_line));
        [text.as_bytes(), b"\0", &self.bitcode].concat()
    }

    /// Adds layouts to the signatures, as [`layouts::add_to`] does.
    pub fn with_layouts(
        self,
        is_wanted: impl Fn(&Signature) -> bool,
        emit_types: impl Fn(Scope) -> Result<PathBuf>,
    ) -> Result<Self> {
        let header = layouts::add_to(&self.header(), is_wanted, emit_types)?;
        Ok(Self { signatures: split(&header), ..self })
    }

    /// The name in the PTX of the kernel at `position`.
    pub fn symbol(&self, position: usize) -> &str {
        self.signatures[position][KERNEL.len()..].lines().next().unwrap_or_default()
    }

    /// The signature header of all kernels.
    pub fn header(&self) -> String {
        join(&self.signatures)
    }

    /// The signature header of the kernels in these modules. Of a kernel's forms it asks for the newest.
    pub fn header_of(&self, modules: &[usize]) -> String {
        let mut forms = BTreeMap::new();
        for module in modules.iter().map(|&module| &self.modules[module]) {
            for &position in &module.kernels {
                let form = forms.entry(position).or_default();
                *form = module.form.max(*form);
            }
        }
        let lines = forms.into_iter().map(|(position, form)| match form {
            Some(form) => format!("{}// min_arch {form}\n", self.signatures[position]),
            None => self.signatures[position].clone(),
        });
        join(&lines.collect::<Vec<_>>())
    }

    /// The modules that have each kernel once, in the newest form that `arch` allows, or else its oldest.
    pub fn modules_for(&self, arch: Arch) -> Vec<usize> {
        let numbers: Vec<_> = (0..self.modules.len()).collect();
        let forms = numbers.chunk_by(|&a, &b| self.modules[a].kernels == self.modules[b].kernels);
        let newest = |all: &[usize]| {
            *all.iter().rfind(|&&it| self.modules[it].form <= Some(arch)).unwrap_or(&all[0])
        };
        forms.map(newest).collect()
    }
}

/// The fingerprints stand for the bitcode.
impl PartialEq for Description {
    fn eq(&self, other: &Self) -> bool {
        self.modules == other.modules && self.signatures == other.signatures
    }
}

impl Module {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        Some(Self {
            fingerprint: words.next()?.into(),
            is_suspect: words.next()? == "suspect",
            form: Arch::from_name(words.next()?),
            kernels: words.map(|word| word.parse().ok()).collect::<Option<_>>()?,
        })
    }

    fn to_line(&self) -> String {
        let verdict = if self.is_suspect { "suspect" } else { "clear" };
        let positions: Vec<_> = self.kernels.iter().map(usize::to_string).collect();
        let form = self.form.map_or("any".into(), |form| form.to_string());
        format!("{} {verdict} {form} {}\n", self.fingerprint, positions.join(" "))
    }
}

/// Each kernel's lines of `header`.
fn split(header: &str) -> Vec<String> {
    let mut signatures: Vec<String> = Vec::new();
    for line in header.split_inclusive('\n').filter(|&line| line != END) {
        match signatures.last_mut() {
            _ if line.starts_with(KERNEL) => signatures.push(line.into()),
            Some(signature) => *signature += line,
            None => {}
        }
    }
    signatures
}

fn join<'a>(signatures: impl IntoIterator<Item = &'a String>) -> String {
    let lines: String = signatures.into_iter().map(String::as_str).collect();
    format!("// ferrokern-ptx {FORMAT}\n{lines}{END}")
}
