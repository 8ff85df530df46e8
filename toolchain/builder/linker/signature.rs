//! Moves the signatures that `#[kernel]` wrote out of the bitcode, and into the PTX's header.

use crate::Result;
use crate::llvm::{Module, Opcode};
use crate::mode::ParameterLine;

const SECTION: &str = "ferrokern_signatures";
const FORMAT: &str = "ferrokern-ptx 2";
const END: &str = "end";

/// A kernel's lines of the header, each of the form `key value`. They are already escaped.
#[derive(Clone)]
pub struct Signature {
    pub symbol: String,
    text: String,
}

impl Signature {
    pub fn fields(&self, key: &str) -> impl Iterator<Item = &str> {
        self.text.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    pub fn field(&self, key: &str) -> Option<&str> {
        self.fields(key).next()
    }

    /// Whether it has a line that is only this `key`.
    pub fn has(&self, key: &str) -> bool {
        self.count(key) > 0
    }

    pub fn count(&self, key: &str) -> usize {
        self.text.lines().filter(|&line| line == key).count()
    }

    /// Each parameter, with the index of its first launch parameter.
    pub fn parameters(&self) -> impl Iterator<Item = (u32, ParameterLine<'_>)> {
        let mut next = 0;
        self.fields("parameter").map(move |line| {
            let parameter = ParameterLine::parse(line).expect("the device library wrote this line");
            let index = next;
            next += parameter.mode.launch_count() as u32;
            (index, parameter)
        })
    }

    pub fn add_line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }
}

/// Removes the signatures from `module`, and returns them sorted by name, and then in the order in
/// which a generic kernel lists its instances.
pub fn take_all(module: &Module) -> Result<Vec<Signature>> {
    // Only `llvm.used` and `llvm.compiler.used` keep the signatures, and other `#[used]` statics,
    // from being deleted as dead.
    for list in module.globals().filter(|global| global.name().starts_with("llvm.")) {
        list.delete_global();
    }
    let mut kernels = Vec::new();
    for global in module.globals().filter(|global| global.section() == SECTION) {
        let text = global.initializer().and_then(|bytes| bytes.as_text()).unwrap_or_default();
        let (place, text) = text.split_once('\n').unwrap_or_default();
        let mut kernel = Signature { symbol: String::new(), text: escape(text) };
        kernel.symbol = kernel.field("kernel").ok_or("a kernel's signature is damaged")?.into();
        kernels.push((place.to_owned(), kernel));
    }
    kernels.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(kernels.into_iter().map(|(_, kernel)| kernel).collect())
}

/// Fails if a kernel has the name of a C function that the code calls, such as `malloc` or `memcmp`.
/// The call would reach the kernel, and LLVM would delete it along with all that follows it.
pub fn check_names(module: &Module) -> Result<()> {
    let mut kernels = module.definitions().filter(|function| function.is_kernel());
    match kernels.find(|kernel| kernel.users().any(|user| user.opcode() == Opcode::CALL)) {
        Some(kernel) => Err(format!(
            "the kernel `{}` has the name of a C function that this code needs; rename the kernel",
            kernel.name()
        )),
        None => Ok(()),
    }
}

/// Raises the version that `ptx` states, if a kernel's parameters are too large for that one.
pub fn raise_version(ptx: String, kernels: &[Signature]) -> String {
    match kernels.iter().find_map(|kernel| kernel.field("min_ptx")) {
        Some(version) => ptx.replacen("\n.version 8.0\n", &format!("\n.version {version}\n"), 1),
        None => ptx,
    }
}

fn escape(text: &str) -> String {
    text.lines().map(|line| escape_line(line) + "\n").collect()
}

/// ptxas takes only ASCII, so other characters are written as in `\u{e9}`.
pub fn escape_line(line: &str) -> String {
    let mut escaped = String::new();
    for c in line.chars() {
        match c {
            ' '..='~' if c != '\\' => escaped.push(c),
            _ => escaped.extend(c.escape_unicode()),
        }
    }
    escaped
}

/// The signatures as PTX comments.
pub fn header(kernels: &[Signature]) -> String {
    let lines = kernels.iter().flat_map(|kernel| kernel.text.lines());
    let lines = [FORMAT].into_iter().chain(lines).chain([END]);
    lines.flat_map(|line| ["// ", line, "\n"]).collect()
}

/// The signatures in a [`header`].
pub fn parse(header: &str) -> Result<Vec<Signature>> {
    let mut kernels = Vec::new();
    let lines = header.lines().filter_map(|line| line.strip_prefix("// "));
    for line in lines.filter(|line| ![FORMAT, END].contains(line)) {
        if let Some(symbol) = line.strip_prefix("kernel ") {
            kernels.push(Signature { symbol: symbol.into(), text: String::new() });
        }
        kernels.last_mut().ok_or("a signature header is damaged")?.add_line(line);
    }
    Ok(kernels)
}
