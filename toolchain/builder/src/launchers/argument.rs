//! Decides how a launcher takes each of a kernel's parameters.

use ferrokern_abi::{Element, FieldKind, Mode, Parameter};
use proc_macro2::{Ident, TokenStream};
use quote::quote;

use super::composite::Encoding;
use super::names::{identifier, primitive};
use super::structs;

/// One argument of a launcher.
pub struct Argument {
    pub host_type: TokenStream,
    /// The expression that wraps it for the launch.
    pub passed: TokenStream,
    /// Whether every value of its type is valid for the kernel, and whatever the kernel writes is valid
    /// for the caller. If not, the launcher is `unsafe`.
    pub is_always_valid: bool,
}

impl Argument {
    pub fn new((parameter, name): (&Parameter, &Ident)) -> Self {
        let Some(Encoding { host_type, write }) = Encoding::of(parameter) else {
            return if parameter.is_by_value() {
                value(parameter, name)
            } else {
                array(parameter, name)
            };
        };
        let size = parameter.size;
        Self {
            host_type: quote!(impl ::ferrokern::launcher::ValueOrBytes<#host_type, #size>),
            passed: quote!(#name.passed(|value, bytes| { #write })),
            // The launch checks the bytes.
            is_always_valid: true,
        }
    }
}

/// The parameter's element, if it is a complex number or a struct that the module of launchers defines.
fn own_struct(parameter: &Parameter) -> Option<TokenStream> {
    let layout = parameter.layout.as_ref().filter(|layout| layout.kind == FieldKind::Struct)?;
    let complex = structs::complex(layout).filter(|_| parameter.is_plain_struct);
    complex.or_else(|| structs::derived(parameter).map(structs::type_of))
}

fn value(parameter: &Parameter, name: &Ident) -> Argument {
    let size = parameter.size;
    let mut passed = quote!(::ferrokern::launcher::Passed::value(#name));
    let element = match (own_struct(parameter), parameter.element, &parameter.element_name) {
        (Some(own), ..) => own,
        (_, Element::Number(_), Some(element)) => primitive(element),
        (_, Element::Number(dtype) | Element::Atomic(dtype), _) => primitive(dtype.rust_name()),
        (_, Element::I128, _) => quote!(i128),
        (_, Element::U128, _) => quote!(u128),
        (_, _, Some(element)) if element == "char" => quote!(char),
        // The caller's `unsafe impl KernelStruct` guarantees that both sides have the same type.
        (_, _, Some(element)) => {
            passed = quote!(::ferrokern::launcher::Passed::structure::<_, #size>(#name));
            let element = identifier(element);
            quote!(super::#element)
        }
        (_, _, None) => {
            let is_always_valid = parameter.is_plain_struct;
            return Argument { host_type: quote!([u8; #size]), passed, is_always_valid };
        }
    };
    let host_type = parameter.lengths.iter().rfold(element, |item, len| quote!([#item; #len]));
    Argument { host_type, passed, is_always_valid: true }
}

fn array(parameter: &Parameter, name: &Ident) -> Argument {
    let number = parameter.element.dtype().map(|dtype| primitive(dtype.rust_name()));
    let (element, is_written) = (number.or(own_struct(parameter)), parameter.is_written());
    // A tuple is `Plain` although it may have padding, which a kernel must not write to an array.
    let may_write_padding = is_written && parameter.element_name.is_none();
    let is_always_valid = element.is_some()
        || !parameter.is_struct()
        || (parameter.is_plain_struct && !may_write_padding);

    let (host_type, passed) = if parameter.is_optional {
        let reference = match (is_written, element) {
            (false, Some(element)) => quote!(&dyn ::ferrokern::launcher::ArrayOf<#element>),
            (true, Some(element)) => {
                quote!(&mut dyn ::ferrokern::launcher::WritableArrayOf<#element>)
            }
            (false, None) => quote!(&dyn ::ferrokern::launcher::AnyArray),
            (true, None) => quote!(&mut dyn ::ferrokern::launcher::AnyArray),
        };
        (quote!(::core::option::Option<#reference>), quote!(optional(#name.as_deref())))
    } else {
        // An array holds any other struct as numbers along its last axis.
        let element = element.unwrap_or_else(|| quote!(impl ::ferrokern::Number));
        let host_type = match is_written {
            true => quote!(&mut ::ferrokern::Array<#element, impl ::ferrokern::Writable>),
            false => quote!(&::ferrokern::Array<#element, impl ::ferrokern::Access>),
        };
        match parameter.mode {
            Mode::Pointer | Mode::PointerMut => (host_type, quote!(pointer(#name))),
            _ => (host_type, quote!(array(#name))),
        }
    };
    Argument { host_type, passed: quote!(::ferrokern::launcher::Passed::#passed), is_always_valid }
}
