//! Compiles the kernels in gpu/ to PTX, and writes the functions by which the library reaches them.
//!
//! A kernel's instances are much alike, so several are compressed together. That takes 3 MB off the wheel, whose own
//! compression cannot see so far back.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::path::Path;
use std::{env, fs};

use ferrokern_abi::signature::{self, Signature};
use ferrokern_abi::{ConstValue, DType, Generic};
use ferrokern_builder::{CudaBuilder, DebugInfo};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

/// A first call decompresses at most about this much, which takes a few milliseconds.
const PACK_BYTES: usize = 1 << 20;

/// One instance of a `#[kernel]` function.
struct Instance {
    signature: Signature,
    ptx: String,
}

fn main() -> Result<(), Box<dyn Error>> {
    let debug = if cfg!(feature = "line-tables") { DebugInfo::LineTables } else { DebugInfo::None };
    let builder = CudaBuilder::new(env::var("DEP_FERROKERN_GPU_ROOT")?).debug(debug);
    let mut functions = BTreeMap::<_, Vec<_>>::new();
    for module in builder.build_modules()? {
        let ptx = fs::read_to_string(&module.path)?;
        let signatures = signature::parse(&ptx)?;
        let signature = signatures.and_then(|mut all| all.pop()).ok_or("PTX has no signature")?;
        functions.entry(signature.name.clone()).or_default().push(Instance { signature, ptx });
    }
    let enums = enums(functions.values().flatten());
    let folder = env::var("OUT_DIR")?;
    let choosers = functions.values().map(|instances| chooser(instances, &folder));
    let choosers = choosers.collect::<Result<Vec<_>, _>>()?;
    let code = quote!(#enums #(#choosers)*);
    Ok(fs::write(Path::new(&folder).join("builtin.rs"), code.to_string())?)
}

/// A function that takes a kernel's generic arguments, and gives that instance. Their PTX is written to `folder`.
fn chooser(instances: &[Instance], folder: &str) -> std::io::Result<TokenStream> {
    let Signature { name, generics, .. } = &instances[0].signature;
    let names: Vec<_> =
        generics.iter().map(|generic| format_ident!("{}", generic.name.to_lowercase())).collect();
    let types = generics.iter().map(|generic| type_and_value(generic).0);
    let (mut packs, mut arms) = (vec![String::new()], Vec::new());
    for Instance { signature, ptx } in instances {
        if packs[packs.len() - 1].len() > PACK_BYTES {
            packs.push(String::new());
        }
        let pack = packs.len() - 1;
        let (symbol, start, end) =
            (&signature.symbol, packs[pack].len(), packs[pack].len() + ptx.len());
        let values = signature.generics.iter().map(|generic| type_and_value(generic).1);
        packs[pack] += ptx;
        arms.push(quote!((#(#values,)*) => {
            static INSTANCE: Embedded = Embedded::new(#symbol, PACKS[#pack], #start..#end);
            &INSTANCE
        }));
    }
    let count = packs.len();
    let paths = Vec::from_iter((0..count).map(|pack| format!("{folder}/{name}_{pack}.zst")));
    for (path, pack) in paths.iter().zip(packs) {
        fs::write(path, zstd::bulk::compress(pack.as_bytes(), 12)?)?;
    }
    let name = format_ident!("{name}");
    Ok(quote! {
        pub fn #name(#(#names: #types),*) -> Option<Kernel> {
            static PACKS: [&[u8]; #count] = [#(include_bytes!(#paths)),*];
            #[allow(unreachable_patterns, clippy::match_single_binding)]
            let instance = match (#(#names,)*) { #(#arms)* _ => return None };
            instance.kernel()
        }
    })
}

/// For each name of a type parameter but `T`, an enum of all the types that are listed for it.
fn enums<'a>(instances: impl Iterator<Item = &'a Instance>) -> TokenStream {
    let mut variants = BTreeMap::<_, BTreeSet<_>>::new();
    for generic in instances.flat_map(|instance| &instance.signature.generics) {
        if generic.value.is_none() && generic.name != "T" {
            variants.entry(format_ident!("{}", generic.name)).or_default().insert(variant(generic));
        }
    }
    let enums = variants
        .iter()
        .map(|(name, variants)| quote!(#[derive(Clone, Copy)] pub enum #name { #(#variants),* }));
    enums.collect()
}

fn variant(generic: &Generic) -> Ident {
    let (first, rest) = generic.label.split_at(1);
    format_ident!("{}{rest}", first.to_uppercase())
}

/// How the host writes a generic argument.
fn type_and_value(generic: &Generic) -> (TokenStream, TokenStream) {
    match generic.value {
        Some(ConstValue::Bool(value)) => (quote!(bool), quote!(#value)),
        Some(ConstValue::Char(value)) => (quote!(char), quote!(#value)),
        Some(ConstValue::Int(value)) => {
            let value = Literal::i128_unsuffixed(value);
            (quote!(usize), quote!(#value))
        }
        None if generic.name == "T" => {
            let dtype = DType::ALL
                .iter()
                .find(|dtype| dtype.rust_name().eq_ignore_ascii_case(&generic.label));
            let dtype = format_ident!("{}", format!("{:?}", dtype.expect("`T` lists only dtypes")));
            (quote!(DType), quote!(DType::#dtype))
        }
        None => {
            let (name, variant) = (format_ident!("{}", generic.name), variant(generic));
            (quote!(#name), quote!(#name::#variant))
        }
    }
}
