//! Generates the Rust code that `include_kernels!` includes. It calls into `ferrokern::launcher`.

use std::path::{Path, PathBuf};

use ferrokern_abi::signature::Signature;
use ferrokern_abi::{DType, Element, Parameter};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use crate::{Error, Result};

/// The text of a module with two launchers for each of `signatures`.
///
/// `files` have the compiled code for the GPU, `cpu` and `sim`, and `folder` has the sources.
pub fn module(signatures: &[Signature], files: [PathBuf; 3], folder: &Path) -> Result<String> {
    let [ptx, cpu, sim] = files.each_ref().map(|file| file.to_string_lossy());
    let folder = folder.to_string_lossy();
    let mut items = vec![quote! {
        static __EMBEDDED: ::ferrokern::launcher::Embedded = ::ferrokern::launcher::Embedded::new(
            include_str!(#ptx),
            [include_bytes!(#cpu), include_bytes!(#sim)],
            #folder,
        );
    }];
    // Each instance has launchers. The first candidate of a tuned kernel also has those that choose.
    let mut all = Vec::new();
    for (index, signature) in signatures.iter().enumerate() {
        all.push((signature.symbol.clone(), index, false));
        if signature.is_tuned() && !signatures[..index].iter().any(|it| it.competes_with(signature))
        {
            let labels = signature.generics.iter().filter(|it| !it.is_tuned);
            let name = labels.fold(signature.name.clone(), |name, it| name + "_" + &it.label);
            all.push((name, index, true));
        }
    }
    for (symbol, index, tunes) in &all {
        let with_config = format!("{symbol}_with");
        let clashes = |(other, at, _): &&(String, usize, bool)| {
            *other == with_config || (other == symbol && at != index)
        };
        if let Some((_, other, _)) = all.iter().find(clashes) {
            return Err(Error::Invalid(format!(
                "the kernel `{}` has the name of a launcher of `{}`; rename one of them",
                signatures[*other].symbol, signatures[*index].symbol
            )));
        }
        items.extend(launchers(symbol, *index, *tunes, &signatures[*index]));
    }
    items.extend(signatures.iter().any(Signature::is_tuned).then(tuning));
    let reports = signatures.iter().enumerate().map(|(index, signature)| report(index, signature));
    items.push(quote! {
        #[doc = "For each kernel, a function that says what it takes of a GPU."]
        pub mod report { #(#reports)* }
    });
    // When a call has the wrong types, rustc quotes the launcher's line, so each gets its own.
    Ok(items.iter().map(|item| format!("{item}\n")).collect())
}

/// The launchers `SYMBOL` and `SYMBOL_with` of the kernel at `index`. If they tune, they choose between
/// it and the other candidates.
fn launchers(symbol: &str, index: usize, tunes: bool, signature: &Signature) -> [TokenStream; 2] {
    let parameters = &signature.parameters;
    let (plain, with_config) = (identifier(symbol), format_ident!("{symbol}_with"));
    let index = Literal::usize_unsuffixed(index);
    let names = parameter_names(parameters);
    let types: Vec<_> = parameters.iter().map(host_type).collect();
    let arguments = parameters.iter().zip(&names).map(|(parameter, name)| passed(parameter, name));

    let mut call = quote!(#with_config(stream, ::ferrokern::LaunchConfig::new() #(, #names)*));
    let mut qualifiers = quote!(pub);
    if !(signature.is_safe && parameters.iter().all(is_always_valid)) {
        call = quote!(unsafe { #call });
        let contract = "\n# Safety\nThe kernel's own conditions must hold, and the bytes of each \
                        struct must be valid for its type.";
        qualifiers = quote!(#[doc = #contract] pub unsafe);
    }
    let summary = summary(symbol, signature);
    let summary_with_config = format!("`{symbol}`, with a chosen grid, block or shared memory.");
    [
        quote! {
            #[doc = #summary]
            #qualifiers fn #plain(
                stream: &::ferrokern::Stream,
                #(#names: #types,)*
            ) -> ::ferrokern::Result<()> {
                #call
            }
        },
        quote! {
            #[doc = #summary_with_config]
            #qualifiers fn #with_config(
                stream: &::ferrokern::Stream,
                config: ::ferrokern::LaunchConfig,
                #(#names: #types,)*
            ) -> ::ferrokern::Result<()> {
                ::ferrokern::__launch!(__EMBEDDED, #index, #tunes, stream, config, [#(#arguments),*])
            }
        },
    ]
}

/// The function that reports on the kernel at `index`. It is in a module, where no kernel can clash.
fn report(index: usize, signature: &Signature) -> TokenStream {
    let (name, index) = (identifier(&signature.symbol), Literal::usize_unsuffixed(index));
    let summary = format!("The report on `{}`, as it runs with `config`.", signature.symbol);
    quote! {
        #[doc = #summary]
        pub fn #name(
            device: ::ferrokern::Device,
            config: ::ferrokern::LaunchConfig,
        ) -> ::ferrokern::Result<::ferrokern::Report> {
            super::__EMBEDDED.report(#index, device, config)
        }
    }
}

/// The module with the functions for tuning results.
fn tuning() -> TokenStream {
    quote! {
        #[doc = "What tuning has found for these kernels."]
        pub mod tuning {
            #[doc = "The results that were shipped, and those that were measured on this machine."]
            pub fn results() -> ::ferrokern::Result<::std::vec::Vec<::ferrokern::Tuned>> {
                super::__EMBEDDED.tuning_results()
            }

            #[doc = "Writes the [`results`] to a file, for `ferrokern_builder::build_tuned`."]
            pub fn export(
                path: impl ::core::convert::AsRef<::std::path::Path>,
            ) -> ::std::io::Result<()> {
                super::__EMBEDDED.export_tuning(path.as_ref())
            }
        }
    }
}

/// The first paragraph of the kernel's doc comment. The rest is left out, because an example there
/// would become a doctest of the wrong crate.
fn summary(symbol: &str, signature: &Signature) -> String {
    let paragraph = signature.doc.split("\n\n").next().unwrap_or_default();
    match paragraph.split("```").next().unwrap_or_default() {
        "" => format!("Queues the kernel `{symbol}`."),
        text => text.into(),
    }
}

/// A raw identifier, since the name may be a keyword in the edition of the crate that includes it.
fn identifier(name: &str) -> Ident {
    format_ident!("r#{name}")
}

/// The kernel's own parameter names, with underscores appended where one is taken already.
fn parameter_names(parameters: &[Parameter]) -> Vec<Ident> {
    let mut taken = vec!["stream".to_owned(), "config".to_owned()];
    let claim = |parameter: &Parameter| {
        let mut name = parameter.name.clone();
        while taken.contains(&name) {
            name.push('_');
        }
        taken.push(name.clone());
        identifier(&name)
    };
    parameters.iter().map(claim).collect()
}

/// The expression that wraps the launcher's argument `name` for the launch.
fn passed(parameter: &Parameter, name: &Ident) -> TokenStream {
    let size = parameter.size;
    let is_named_struct = parameter.is_struct() && parameter.element_name.is_some();
    let constructor = match parameter.is_by_value() {
        true if is_named_struct => quote!(structure::<_, #size>(#name)),
        true => quote!(value(#name)),
        false if parameter.is_optional => quote!(optional(#name.as_deref())),
        false => quote!(array(#name)),
    };
    quote!(::ferrokern::launcher::Passed::#constructor)
}

/// Whether every value of the launcher's type is valid for the kernel, and whatever the kernel writes
/// is valid for the caller. If not, the launcher is `unsafe`.
fn is_always_valid(parameter: &Parameter) -> bool {
    match (parameter.is_by_value(), parameter.element_name.is_some()) {
        _ if !parameter.is_struct() => true,
        // The caller's `unsafe impl KernelStruct` guarantees that both sides have the same type.
        (true, true) => true,
        // A tuple is `Plain` although it may have padding, which a kernel must not write to an array.
        (false, false) if parameter.is_written() => false,
        _ => parameter.is_plain_struct,
    }
}

/// The type that a launcher takes for this parameter.
fn host_type(parameter: &Parameter) -> TokenStream {
    if parameter.is_by_value() {
        return value_type(parameter);
    }
    let element = parameter.element.dtype().map(number_type);
    if parameter.is_optional {
        let reference = match (parameter.is_written(), element) {
            (false, Some(element)) => quote!(&dyn ::ferrokern::launcher::ArrayOf<#element>),
            (true, Some(element)) => {
                quote!(&mut dyn ::ferrokern::launcher::WritableArrayOf<#element>)
            }
            (false, None) => quote!(&dyn ::ferrokern::launcher::AnyArray),
            (true, None) => quote!(&mut dyn ::ferrokern::launcher::AnyArray),
        };
        return quote!(::core::option::Option<#reference>);
    }
    // An array holds a struct as numbers along its last axis.
    let element = element.unwrap_or_else(|| quote!(impl ::ferrokern::Number));
    match parameter.is_written() {
        true => quote!(&mut ::ferrokern::Array<#element, impl ::ferrokern::Writable>),
        false => quote!(&::ferrokern::Array<#element, impl ::ferrokern::Access>),
    }
}

fn value_type(parameter: &Parameter) -> TokenStream {
    let (name, size) = (parameter.element_name.as_deref().map(identifier), parameter.size);
    let element = match (parameter.element, name) {
        (Element::Number(_), Some(name)) => quote!(#name),
        (Element::Number(dtype) | Element::Atomic(dtype), _) => number_type(dtype),
        (Element::I128, _) => quote!(i128),
        (Element::U128, _) => quote!(u128),
        (_, Some(name)) if name == "r#char" => quote!(char),
        (_, Some(name)) => quote!(super::#name),
        (_, None) => return quote!([u8; #size]),
    };
    parameter.lengths.iter().rfold(element, |item, len| quote!([#item; #len]))
}

fn number_type(dtype: DType) -> TokenStream {
    let name = format_ident!("{}", dtype.rust_name());
    if matches!(dtype, DType::F16 | DType::BF16) {
        quote!(::ferrokern::#name)
    } else {
        quote!(#name)
    }
}
