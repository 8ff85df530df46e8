//! Turns parameter lists in Rust's syntax into a signature header, for PTX that was built elsewhere.

use ferrokern_abi::{Element, Mode, Parameter, signature};
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, ExprLit, GenericArgument, Ident, Lit, PathArguments, Token, Type};

use crate::Error;

/// The most punctuation marks in one type. The parser recurses, so this keeps it within its stack.
const MOST_PUNCTUATION: usize = 128;

/// A header for `kernels`, each of which is a name and a list such as `a: &[f32], out: *mut f32`.
pub fn foreign_header<'a>(
    kernels: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<String, Error> {
    let parsed = kernels.into_iter().map(|(name, list)| match parameters(list) {
        Ok(parameters) => Ok((name, parameters)),
        Err(why) => Err(format!("in the signature of `{name}`, {why}")),
    });
    parsed.collect::<Result<Vec<_>, _>>().and_then(signature::header_for).map_err(Error::Invalid)
}

fn parameters(list: &str) -> Result<Vec<Parameter>, String> {
    let punctuation = |text: &str| text.bytes().filter(u8::is_ascii_punctuation).count();
    if list.split(':').any(|text| punctuation(text) > MOST_PUNCTUATION) {
        return Err("a type is nested too deeply".into());
    }
    let declarations = |input: ParseStream<'_>| input.parse_terminated(declaration, Token![,]);
    let declarations = declarations
        .parse_str(list)
        .map_err(|why| format!("`{list}` is not of the form `name: type, ...`: {why}"))?;
    declarations.iter().map(|(name, ty)| parameter(name, ty)).collect()
}

fn declaration(input: ParseStream<'_>) -> syn::Result<(String, Type)> {
    // A kernel from C may have a parameter such as `in`, which is a keyword in Rust.
    let name = Ident::parse_any(input)?.unraw().to_string();
    input.parse::<Token![:]>()?;
    Ok((name, input.parse()?))
}

fn parameter(name: &str, ty: &Type) -> Result<Parameter, String> {
    if let Some((wrapper, arguments)) = generic(ty)
        && let ("Option", [GenericArgument::Type(inner)]) = (wrapper.as_str(), &arguments[..])
    {
        let mut parameter = required_parameter(name, inner)?;
        parameter.make_optional()?;
        parameter.written_type = Some(format!("Option<{parameter}>"));
        return Ok(parameter);
    }
    required_parameter(name, ty)
}

fn required_parameter(name: &str, ty: &Type) -> Result<Parameter, String> {
    let unknown = || format!("`{}` is not a type that a kernel can take", ty.to_token_stream());
    let (mode, item, rank) = split_mode(ty).ok_or_else(unknown)?;
    if mode.is_tensor_map() {
        return Err(format!("`{name}` is a tensor map, which needs PTX that ferrokern has built"));
    }
    let (element_name, lengths) = split_lengths(item).ok_or_else(unknown)?;
    let element = Element::parse(&element_name).ok_or_else(unknown)?;

    let item = lengths.iter().rfold(element_name, |item, len| format!("[{item}; {len}]"));
    let (before, after) = mode.brackets();
    let written_rank = rank.map(|rank| format!(", {rank}")).unwrap_or_default();
    let mut parameter = Parameter::of_numbers(name, mode, rank.unwrap_or(1), element, lengths)?;
    parameter.written_type = Some(format!("{before}{item}{written_rank}{after}"));
    Ok(parameter)
}

/// How a parameter of this type is passed, the type of its items, and its rank if it states one.
fn split_mode(ty: &Type) -> Option<(Mode, &Type, Option<usize>)> {
    if let Some((name, arguments)) = generic(ty) {
        let mode = Mode::all().find(|mode| mode.brackets().0.strip_suffix('<') == Some(&name))?;
        return match arguments[..] {
            [GenericArgument::Type(item)] => Some((mode, item, None)),
            [GenericArgument::Type(item), GenericArgument::Const(rank)] => {
                Some((mode, item, Some(integer(rank)?)))
            }
            _ => None,
        };
    }
    let (mode, item) = match ty {
        Type::Reference(reference) if reference.mutability.is_none() => match &*reference.elem {
            Type::Slice(slice) => (Mode::Slice, &*slice.elem),
            item => (Mode::Reference, item),
        },
        Type::Ptr(pointer) if pointer.mutability.is_some() => (Mode::PointerMut, &*pointer.elem),
        Type::Ptr(pointer) => (Mode::Pointer, &*pointer.elem),
        item => (Mode::Value, item),
    };
    Some((mode, item, None))
}

/// The element's name and the array lengths, outermost first, of a type such as `[[u8; 3]; 2]`.
fn split_lengths(mut ty: &Type) -> Option<(String, Vec<usize>)> {
    let mut lengths = Vec::new();
    while let Type::Array(array) = ty {
        lengths.push(integer(&array.len)?);
        ty = &array.elem;
    }
    let Type::Path(path) = ty else { return None };
    Some((path.path.get_ident()?.to_string(), lengths))
}

/// The name and the arguments of a type such as `View<f32, 2>`.
fn generic(ty: &Type) -> Option<(String, Vec<&GenericArgument>)> {
    let Type::Path(path) = ty else { return None };
    let [segment] = Vec::from_iter(&path.path.segments)[..] else { return None };
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    Some((segment.ident.to_string(), arguments.args.iter().collect()))
}

fn integer(expression: &Expr) -> Option<usize> {
    let Expr::Lit(ExprLit { lit: Lit::Int(literal), .. }) = expression else { return None };
    literal.base10_parse().ok()
}
