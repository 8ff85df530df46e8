//! Generates the Rust code that `include_kernels!` includes. It calls into `ferrokern::launcher`.

use std::path::{Path, PathBuf};

use ferrokern_abi::Generic;
use ferrokern_abi::signature::Signature;
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use super::argument::Argument;
use super::names::identifier;
use super::structs;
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
    items.extend(structs::definitions(signatures)?);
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
        let (with_config, given) = (format!("{symbol}_with"), format!("{symbol}_given"));
        let clashes = |(other, at, _): &&(String, usize, bool)| {
            *other == with_config || (*tunes && *other == given) || (other == symbol && at != index)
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
/// it and the other candidates, and there is also `SYMBOL_given`.
fn launchers(symbol: &str, index: usize, tunes: bool, signature: &Signature) -> Vec<TokenStream> {
    let index = Literal::usize_unsuffixed(index);
    let tuned = Vec::from_iter(signature.generics.iter().enumerate().filter(|it| it.1.is_tuned));
    let wanted = signature.parameters.iter().map(|it| &it.name);
    let names = parameter_names(wanted.chain(tuned.iter().map(|(_, generic)| &generic.name)));
    let (names, constants) = names.split_at(signature.parameters.len());
    let arguments: Vec<_> = signature.parameters.iter().zip(names).map(Argument::new).collect();

    let mut qualifiers = quote!(pub);
    if !(signature.is_safe && arguments.iter().all(|it| it.is_always_valid)) {
        let contract = "\n# Safety\nThe kernel's own conditions must hold, and the bytes of each \
                        struct must be valid for its type.";
        qualifiers = quote!(#[doc = #contract] pub unsafe);
    }
    let launcher = |suffix, summary: String, options: TokenStream, config, tunes: TokenStream| {
        let name = identifier(&format!("{symbol}{suffix}"));
        let types = arguments.iter().map(|it| &it.host_type);
        let passed = arguments.iter().map(|it| &it.passed);
        quote! {
            #[doc = #summary]
            #qualifiers fn #name(
                stream: &::ferrokern::Stream,
                #options
                #(#names: #types,)*
            ) -> ::ferrokern::Result<()> {
                ::ferrokern::__launch!(__EMBEDDED, #index, #tunes, stream, #config, [#(#passed),*])
            }
        }
    };

    let config = quote!(config: ::ferrokern::LaunchConfig,);
    let choose = if tunes { quote!(Some(&[])) } else { quote!(None) };
    let default = quote!(::ferrokern::LaunchConfig::new());
    let with = format!("`{symbol}`, with a chosen grid, block or shared memory.");
    let mut all = vec![
        launcher("", summary(symbol, signature), quote!(), default, choose.clone()),
        launcher("_with", with, config.clone(), quote!(config), choose),
    ];
    if tunes {
        let (types, values): (Vec<_>, Vec<_>) = tuned.iter().map(|it| constant(it.1)).unzip();
        let positions = tuned.iter().map(|it| it.0);
        all.push(launcher(
            "_given",
            format!("`{symbol}_with`, which tunes only the constants that are `None`."),
            quote!(#config #(#constants: ::core::option::Option<#types>,)*),
            quote!(config),
            quote!(Some(&[#((#positions, #constants.map(#values))),*])),
        ));
    }
    all
}

/// The type of a generic constant, and the function that makes a `ConstValue` of one.
fn constant(generic: &Generic) -> (Ident, TokenStream) {
    let name = generic.const_type.as_deref().unwrap_or("i128");
    let value = match name {
        "bool" => quote!(::ferrokern::launcher::ConstValue::Bool),
        "char" => quote!(::ferrokern::launcher::ConstValue::Char),
        _ => quote!(|it| ::ferrokern::launcher::ConstValue::Int(it as i128)),
    };
    (format_ident!("{name}"), value)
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

/// The names that a launcher's parameters have in the kernel, with underscores appended where one is taken already.
fn parameter_names<'a>(wanted: impl Iterator<Item = &'a String>) -> Vec<Ident> {
    let mut taken = vec!["stream".to_owned(), "config".to_owned()];
    let claim = |name: &String| {
        let mut name = name.clone();
        while taken.contains(&name) {
            name.push('_');
        }
        taken.push(name.clone());
        identifier(&name)
    };
    wanted.map(claim).collect()
}
