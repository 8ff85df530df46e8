//! The Rust that `include_kernels!` includes. `ferrokern::launcher` has what it calls.

use std::path::{Path, PathBuf};

use ferrokern_abi::signature::Signature;
use ferrokern_abi::{DType, Element, Parameter};

use crate::{Error, Result};

/// `files` are the code for the GPU, `cpu` and `sim`, and `folder` is where the sources are.
pub fn module(signatures: &[Signature], files: [PathBuf; 3], folder: &Path) -> Result<String> {
    let [ptx, cpu, sim] = files;
    let mut code = format!(
        "static __EMBEDDED: ::ferrokern::launcher::Embedded = ::ferrokern::launcher::Embedded::new(
    include_str!({ptx:?}),
    [include_bytes!({cpu:?}), include_bytes!({sim:?})],
    {:?},
);\n",
        folder.to_string_lossy()
    );
    for (index, signature) in signatures.iter().enumerate() {
        let (symbol, twin) = (&signature.symbol, format!("{}_with", signature.symbol));
        if signatures.iter().any(|other| other.symbol == twin) {
            return Err(Error::Invalid(format!(
                "the kernel `{twin}` has the name of a launcher of `{symbol}`; rename one of them"
            )));
        }
        code += &launchers(index, signature);
    }
    Ok(code)
}

fn launchers(index: usize, signature: &Signature) -> String {
    let Signature { symbol, parameters, doc, .. } = signature;
    // Ours come first, and a kernel's own parameter may have either name, or that of another.
    let mut names = vec!["stream".to_owned(), "config".to_owned()];
    for parameter in parameters {
        let mut name = parameter.name.clone();
        while names.contains(&name) {
            name.push('_');
        }
        names.push(name);
    }
    let (mut declared, mut given, mut passed) = (String::new(), String::new(), String::new());
    for (parameter, name) in parameters.iter().zip(&names[2..]) {
        declared += &format!("    r#{name}: {},\n", host_type(parameter));
        given += &format!(", r#{name}");
        passed += "::ferrokern::launcher::Passed::";
        passed += &match (
            parameter.is_by_value(),
            parameter.is_struct() && parameter.element_name.is_some(),
        ) {
            (true, true) => format!("structure::<_, {}>(r#{name}), ", parameter.size),
            (true, false) => format!("value(r#{name}), "),
            (false, _) if parameter.is_optional => format!("optional(r#{name}.as_deref()), "),
            (false, _) => format!("array(r#{name}), "),
        };
    }
    let is_safe = signature.is_safe && parameters.iter().all(is_always_valid);
    let (qualifier, safety) = match is_safe {
        true => ("", ""),
        false => (
            "unsafe ",
            "///\n/// # Safety\n/// The kernel's own conditions must hold, and the bytes of each struct be valid for it.\n",
        ),
    };
    // Code further down in a doc comment would become a test of the wrong crate.
    let summary =
        doc.split("\n\n").next().unwrap_or_default().split("```").next().unwrap_or_default();
    let summary =
        if summary.is_empty() { format!("Queues the kernel `{symbol}`.") } else { summary.into() };
    let forward = format!("{symbol}_with(stream, ::ferrokern::LaunchConfig::new(){given})");
    let forward = if is_safe { forward } else { format!("unsafe {{ {forward} }}") };
    format!(
        "
#[doc = {summary:?}]
{safety}pub {qualifier}fn r#{symbol}(
    stream: &::ferrokern::Stream,
{declared}) -> ::ferrokern::Result<()> {{
    {forward}
}}

/// `{symbol}`, with a chosen grid, block or shared memory.
{safety}pub {qualifier}fn {symbol}_with(
    stream: &::ferrokern::Stream,
    config: ::ferrokern::LaunchConfig,
{declared}) -> ::ferrokern::Result<()> {{
    ::ferrokern::__launch!(__EMBEDDED, {index}, stream, config, [{passed}])
}}
"
    )
}

/// Whether all that the launcher's type admits is valid for the kernel, and the other way round.
fn is_always_valid(parameter: &Parameter) -> bool {
    match (parameter.is_by_value(), parameter.element_name.is_some()) {
        _ if !parameter.is_struct() => true,
        // `KernelStruct` vouches for it.
        (true, true) => true,
        // A pair is `Plain` although it may have padding, which must not reach an array.
        (false, false) if parameter.is_written() => false,
        _ => parameter.is_plain_struct,
    }
}

fn host_type(parameter: &Parameter) -> String {
    if parameter.is_optional {
        let (borrow, array) = match (parameter.is_written(), parameter.element.dtype()) {
            (false, Some(dtype)) => ("&", format!("ArrayOf<{}>", number(dtype))),
            (true, Some(dtype)) => ("&mut ", format!("WritableArrayOf<{}>", number(dtype))),
            (false, None) => ("&", "AnyArray".into()),
            (true, None) => ("&mut ", "AnyArray".into()),
        };
        return format!("::core::option::Option<{borrow}dyn ::ferrokern::launcher::{array}>");
    }
    if !parameter.is_by_value() {
        // An array holds a struct as numbers along its last axis.
        let element = parameter.element.dtype().map_or("impl ::ferrokern::Number".into(), number);
        return match parameter.is_written() {
            true => format!("&mut ::ferrokern::Array<{element}, impl ::ferrokern::Writable>"),
            false => format!("&::ferrokern::Array<{element}, impl ::ferrokern::Access>"),
        };
    }
    let element = match (parameter.element, &parameter.element_name) {
        (Element::Number(_), Some(name)) => name.clone(),
        (Element::Number(dtype) | Element::Atomic(dtype), _) => number(dtype),
        (Element::I128, _) => "i128".into(),
        (Element::U128, _) => "u128".into(),
        (_, Some(name)) if name == "char" => name.clone(),
        (_, Some(name)) => format!("super::r#{name}"),
        (_, None) => return format!("[u8; {}]", parameter.size),
    };
    parameter.lengths.iter().rfold(element, |item, len| format!("[{item}; {len}]"))
}

fn number(dtype: DType) -> String {
    let path = if matches!(dtype, DType::F16 | DType::BF16) { "::ferrokern::" } else { "" };
    format!("{path}{}", dtype.rust_name())
}
