//! Defines on the host each struct that derives `Plain` and that a kernel takes.
//!
//! The definition is written from the layout in the kernel's signature. The struct has no padding, so
//! its fields in the same order under `repr(C)` have the same offsets.

use std::collections::BTreeMap;

use ferrokern_abi::signature::Signature;
use ferrokern_abi::{Field, FieldKind, Parameter};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};

use super::names::{identifier, primitive};
use crate::{Error, Result};

/// The struct that derives `Plain` in this parameter: its element, or what is in that `Option`.
pub fn derived(parameter: &Parameter) -> Option<&Field> {
    let element = parameter.derived.and(parameter.layout.as_ref())?;
    match element.kind {
        FieldKind::Enum => element.fields.iter().find_map(|variant| variant.fields.first()),
        _ => Some(element),
    }
}

/// The definitions of those structs, and of the structs in their fields.
pub fn definitions(signatures: &[Signature]) -> Result<Vec<TokenStream>> {
    let mut pending = Vec::from_iter(parameters(signatures).filter_map(derived));
    let mut found = BTreeMap::new();
    while let Some(field) = pending.pop() {
        pending.extend(&field.fields);
        if field.kind == FieldKind::Struct
            && complex(field).is_none()
            && found.insert(&field.type_name, field).is_some_and(|it| it.fields != field.fields)
        {
            return Err(Error::Invalid(format!(
                "the kernels take two different structs that are called `{}`; rename one of them",
                field.type_name
            )));
        }
    }
    Ok(found.into_values().map(definition).collect())
}

/// Fails if a struct has another definition in the shared `library` for `cpu` or `sim` than on the GPU.
/// The derive leaves the hash of each definition there, as a static.
pub fn check_same_on_cpu(
    signatures: &[Signature],
    library: impl FnOnce() -> Result<Vec<u8>>,
) -> Result<()> {
    let hashes = parameters(signatures).filter_map(|it| it.derived.zip(derived(it)));
    let hashes = BTreeMap::from_iter(hashes);
    let library = if hashes.is_empty() { Vec::new() } else { library()? };
    let words = library.as_chunks().0;
    match hashes.iter().find(|(hash, _)| !words.contains(&hash.to_le_bytes())) {
        None => Ok(()),
        Some((_, field)) => Err(Error::Invalid(format!(
            "`{}` derives `Plain`, but has other fields on the CPU than on the GPU; its definition \
             must not depend on a `cfg` of the target",
            field.type_name
        ))),
    }
}

/// The type of a struct that derives `Plain`, or of any part of one.
pub fn type_of(field: &Field) -> TokenStream {
    match (field.kind, field.fields.first()) {
        (FieldKind::Array, Some(element)) => {
            let (len, element) = (field.size / element.size, type_of(element));
            quote!([#element; #len])
        }
        (FieldKind::Struct, _) => {
            complex(field).unwrap_or_else(|| identifier(&field.type_name).into_token_stream())
        }
        _ => primitive(&field.type_name),
    }
}

/// The host's type for a field that is `Plain`, if it is a complex number.
pub fn complex(field: &Field) -> Option<TokenStream> {
    let has_parts = field.fields.iter().map(|part| &*part.name).eq(["re", "im"]);
    match &*field.type_name {
        "Complex<f32>" if has_parts => Some(quote!(::ferrokern::Complex<f32>)),
        "Complex<f64>" if has_parts => Some(quote!(::ferrokern::Complex<f64>)),
        _ => None,
    }
}

fn parameters(signatures: &[Signature]) -> impl Iterator<Item = &Parameter> {
    signatures.iter().flat_map(|signature| &signature.parameters)
}

fn definition(whole: &Field) -> TokenStream {
    let (name, size) = (type_of(whole), whole.size);
    let types = whole.fields.iter().map(type_of);
    let is_tuple = whole.fields.iter().any(|it| it.name.starts_with(char::is_numeric));
    let body = if is_tuple {
        quote!((#(pub #types),*);)
    } else {
        let names = whole.fields.iter().map(|it| identifier(&it.name));
        quote!({ #(pub #names: #types),* })
    };
    let summary = format!("The struct `{}` of the kernels.", whole.type_name);
    quote! {
        #[doc = #summary]
        #[repr(C)]
        #[derive(Clone, Copy, Debug, PartialEq, ::ferrokern::Plain)]
        #[allow(missing_docs, non_camel_case_types)]
        pub struct #name #body
        const _: () = assert!(::core::mem::size_of::<#name>() == #size);
    }
}
