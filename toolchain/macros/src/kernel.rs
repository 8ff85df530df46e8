//! Expands `#[kernel]`: the function stays as it is, and each instance gets an entry point.

use std::fmt::Write;

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, FnArg, ItemFn, Lit, Pat, Result, ReturnType, Signature, Type};

use crate::instance::{Instance, instances};
use crate::options::Options;

/// The names that are valid in Rust, but that ptxas reads as a keyword or as one of its own
/// variables.
const RESERVED: [&str; 4] = ["WARP_SZ", "function_name", "inlined_at", "A7"];

struct Kernel<'a> {
    function: &'a ItemFn,
    options: &'a Options,
    name: String,
    parameters: Vec<(String, &'a Type)>,
    /// The path of `ferrokern_std::entry`.
    support: TokenStream,
}

/// `written` is the function's original tokens, in which only `#[unroll]` is expanded. Tokens
/// that have been parsed and printed again lose the invisible parentheses around a `macro_rules!`
/// argument, so `$sum * 2` would multiply only the sum's last term.
pub fn expand(options: &Options, function: &ItemFn, written: &TokenStream) -> Result<TokenStream> {
    let signature = &function.sig;
    check(signature)?;
    let std = crate::std_path();
    let kernel = Kernel {
        function,
        options,
        name: signature.ident.unraw().to_string(),
        parameters: parameters(signature)?,
        support: quote!(#std::entry),
    };
    let instances = instances(signature, options)?;
    let on_gpu = instances
        .iter()
        .enumerate()
        .map(|(position, instance)| kernel.gpu_entry(instance, position));
    // The builder names the instances that a launch on the CPU needs, if it does not need them all.
    let wanted = std::env::var("FERROKERN_ONLY_INSTANCES").ok();
    let on_cpu = instances.iter().filter(|instance| {
        let symbol = instance.symbol(&kernel.name);
        wanted.as_ref().is_none_or(|wanted| wanted.split(' ').any(|it| it == symbol))
    });
    let on_cpu = on_cpu.map(|instance| kernel.cpu_entry(instance));

    let Kernel { name, support, .. } = &kernel;
    let visibility = &function.vis;
    let table = format_ident!("{}_KERNEL", name.to_uppercase());
    let table_doc = format!("The instances of the kernel `{name}`.");
    Ok(quote! {
        #[inline]
        #[allow(unstable_name_collisions)]
        #written

        #(#on_gpu)*

        #[cfg(not(target_os = "cuda"))]
        #[doc = #table_doc]
        #[allow(dead_code)]
        #visibility static #table: #support::Kernel =
            #support::Kernel { name: #name, instances: &[#(#on_cpu),*] };
    })
}

fn check(signature: &Signature) -> Result<()> {
    let refuse = |what: &dyn quote::ToTokens, why: &str| Err(Error::new_spanned(what, why));
    if let Some(token) = &signature.asyncness {
        return refuse(token, "a kernel cannot be async");
    }
    if let Some(abi) = &signature.abi {
        return refuse(abi, "leave out `extern`: #[kernel] sets the calling convention");
    }
    if let ReturnType::Type(_, ty) = &signature.output
        && !matches!(&**ty, Type::Tuple(unit) if unit.elems.is_empty())
    {
        return refuse(ty, "a kernel returns nothing; write results through a parameter");
    }
    if !signature.ident.to_string().is_ascii() {
        return refuse(&signature.ident, "PTX allows only ASCII in a kernel's name");
    }
    Ok(())
}

fn parameters(signature: &Signature) -> Result<Vec<(String, &Type)>> {
    let mut parameters = Vec::new();
    for (position, input) in signature.inputs.iter().enumerate() {
        let FnArg::Typed(input) = input else {
            return Err(Error::new_spanned(input, "a kernel cannot take `self`"));
        };
        let name = match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.unraw().to_string(),
            _ => format!("arg{position}"),
        };
        parameters.push((name, &*input.ty));
    }
    Ok(parameters)
}

impl Kernel<'_> {
    fn gpu_entry(&self, instance: &Instance, position: usize) -> TokenStream {
        let support = &self.support;
        let (aliases, symbol) = (&instance.aliases, instance.symbol(&self.name));
        if RESERVED.contains(&&*symbol) {
            let message = format!("PTX reserves the name `{symbol}`; rename the kernel");
            let error = Error::new_spanned(&self.function.sig.ident, message).into_compile_error();
            return quote!(#[cfg(target_os = "cuda")] #error);
        }
        let mut alignments = Vec::new();
        let mut declared = Vec::new();
        let mut arguments = Vec::new();
        for (position, (_, ty)) in self.parameters.iter().enumerate() {
            let (first, second) = (format_ident!("__p{position}"), format_ident!("__q{position}"));
            let over_aligned = format_ident!("__OVER_ALIGNED_{position}");
            alignments
                .push(quote!(const #over_aligned: bool = #support::is_over_aligned::<#ty>();));
            let parameter = quote!(<#ty as #support::Parameter<#over_aligned>>);
            declared.push(quote!(#first: #parameter::First, #second: #parameter::Second));
            arguments.push(quote!(#support::join::<#ty, #over_aligned, _, _>(#first, #second)));
        }
        let call = self.run(instance, &arguments);
        let signature = self.signature(instance, position);
        quote! {
            #[cfg(target_os = "cuda")]
            const _: () = {
                #aliases
                #(#alignments)*
                #support::ptx_kernel! {
                    #[unsafe(export_name = #symbol)]
                    fn __entry(#(#declared),*) { unsafe { #call } }
                }
                #signature
            };
        }
    }

    fn cpu_entry(&self, instance: &Instance) -> TokenStream {
        let support = &self.support;
        let Instance { aliases, labels, .. } = instance;
        let symbol = instance.symbol(&self.name);
        let types = self.parameters.iter().map(|(_, ty)| ty);
        let names: Vec<_> =
            (0..types.len()).map(|position| format_ident!("__p{position}")).collect();
        let call = self.run(instance, &names.iter().map(|name| quote!(#name)).collect::<Vec<_>>());
        let numbers = self.options.numbers.iter().flat_map(|(_, values)| values);
        quote! {{
            #aliases
            // The options matter only on the GPU, but a mistake in one should show here too.
            #(const _: u64 = (#numbers) as u64;)*
            #support::cpu_kernel! {
                #symbol,
                #[allow(unused_imports, unused_unsafe, unused_variables)]
                unsafe extern "C" fn __entry(
                    __runtime: &'static #support::Runtime,
                    __thread: &#support::Thread,
                    __arguments: *const #support::Argument,
                    __count: usize,
                ) {
                    use #support::TakeValue as _;
                    unsafe {
                        #support::run_thread(__runtime, __thread, __arguments, __count, #[inline(always)] |__arguments| {
                            #(let #names = <#support::Take<#types>>::take(__arguments);)*
                            #call
                        })
                    }
                }
            }
            #support::Instance { symbol: #symbol, labels: &[#(#labels),*], entry: __entry }
        }}
    }

    /// The statements that run the kernel's function, in each of its roles if it multiplies tiles.
    fn run(&self, instance: &Instance, arguments: &[TokenStream]) -> TokenStream {
        let (support, call) = (&self.support, self.call(instance, arguments));
        let types = self.parameters.iter().map(|(_, ty)| ty);
        quote! {
            #[allow(unused_imports)]
            use #support::NoTileRows as _;
            const __ROWS: usize = #support::common_rows(&[#(<#support::TileRows<#types>>::ROWS),*]);
            if const { __ROWS == 0 } {
                #call
            } else {
                #support::play_roles::<__ROWS>(#[inline(always)] || #call)
            }
        }
    }

    fn call(&self, instance: &Instance, arguments: &[TokenStream]) -> TokenStream {
        let (support, signature, generics) =
            (&self.support, &self.function.sig, &instance.parameters);
        let function = &signature.ident;
        if signature.unsafety.is_some() {
            return quote!(#function::<#(#generics),*>(#(#arguments),*));
        }
        let types = self.parameters.iter().map(|(_, ty)| ty);
        quote! {{
            #[allow(unused_imports)]
            use #support::Unscoped as _;
            let __launch = ();
            #function::<#(#generics),*>(#(<#support::Scope<#types>>::limit(#arguments, &__launch)),*)
        }}
    }

    /// A static with the kernel's signature as text, which the builder moves into the PTX.
    fn signature(&self, instance: &Instance, position: usize) -> TokenStream {
        let support = &self.support;
        // The link step sorts the instances by the first line, and then removes that line.
        let head = format!("{} {position:06}\n{}", self.name, self.signature_head(instance));
        let types: Vec<_> =
            self.parameters.iter().map(|(_, ty)| crate::written::written(ty, instance)).collect();
        let described = || self.parameters.iter().zip(&types);
        let lines = described().map(|((name, _), written)| name.len() + written.len() + 400);
        let constants = || self.function.sig.generics.const_params();
        let lines = lines.chain(constants().map(|constant| constant.ident.to_string().len() + 64));
        let capacity = head.len() + 320 + lines.sum::<usize>();
        let constants = constants().map(|syn::ConstParam { ident, ty, .. }| {
            let name = ident.to_string();
            quote!(__text.constant::<#ty>(#name, #ident as i128);)
        });
        let numbers = self.options.numbers.iter().map(|(name, values)| {
            let name = name.to_string();
            quote!(__text.numbers(#name, &[#((#values) as u64),*]);)
        });
        let safe = self.function.sig.unsafety.is_none();
        // Each check is its own constant, so that a compile error points at the parameter.
        let parameters = described().map(|((name, ty), written)| {
            quote_spanned! {ty.span()=>
                const { #support::check_parameter::<#ty>(#safe) };
                __text.parameter::<#ty>(#name, #written);
            }
        });
        quote! {
            const __SIGNATURE: #support::Text<#capacity> = {
                let mut __text = #support::Text::new(#head);
                #(#constants)*
                #(#numbers)*
                #(#parameters)*
                __text
            };
            #[used]
            #[unsafe(link_section = "ferrokern_signatures")]
            static __BYTES: [u8; __SIGNATURE.size()] = __SIGNATURE.bytes();
        }
    }

    fn signature_head(&self, instance: &Instance) -> String {
        let mut head = format!("kernel {}\nname {}\n", instance.symbol(&self.name), self.name);
        let mut line = |key: &str, value: &str| {
            writeln!(head, "{key} {value}").expect("a String grows");
        };
        for (parameter, label) in instance.parameters.iter().zip(&instance.labels) {
            line("generic", &format!("{parameter} {label}"));
        }
        for parameter in &self.options.tuned {
            line("tune", &parameter.to_string());
        }
        if let Some(arch) = &self.options.min_arch {
            line("min_arch", &arch.value());
        }
        for attribute in self.function.attrs.iter().filter(|a| a.path().is_ident("doc")) {
            if let Ok(doc) = attribute.meta.require_name_value()
                && let Expr::Lit(ExprLit { lit: Lit::Str(text), .. }) = &doc.value
            {
                for text in text.value().split('\n') {
                    line("doc", text.strip_prefix(' ').unwrap_or(text).trim_end());
                }
            }
        }
        if self.options.fast_math {
            head += "fast_math\n";
        }
        if self.function.sig.unsafety.is_none() {
            head += "safe\n";
        }
        head
    }
}
