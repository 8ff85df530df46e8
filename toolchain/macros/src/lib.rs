//! The attributes of `ferrokern-std`. Use them through that crate.

mod address_space;
mod instance;
mod kernel;
mod options;
mod plain;
mod print;
mod unroll;
mod written;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Makes a function launchable on the GPU.
///
/// | Option | Meaning |
/// |---|---|
/// | `T = [f32, bf16]` | the values of a generic parameter; each combination becomes a kernel |
/// | `(T, K) = [(f32, 32), (bf16, 64)]` | the values of several together, so that only these combinations become kernels |
/// | `tune(N = [128, 256])` | the same for constants that a call leaves out; the fastest candidate is found by timing |
/// | `block = 128`, `block = (32, 8)` | the exact size of a block, which a caller then leaves out |
/// | `shared_bytes = N * size_of::<T>()` | the exact size of the dynamic shared memory, likewise |
/// | `max_block_threads = 384` | the largest block that may be launched, which frees registers |
/// | `min_blocks = 2` | how many such blocks must fit on one multiprocessor; 0 is the same as leaving it out |
/// | `cluster_blocks = 2` | blocks per cluster, along x |
/// | `min_arch = "sm_90a"` | the architecture that the kernel's instructions need |
/// | `fast_math` | on a GPU, fused multiply-add, reassociation, and approximate division and roots |
///
/// Each number is a constant expression, and may use the generic parameters.
///
/// In PTX the kernel has the function's name, followed by the lower-case name of each generic
/// argument: `scale_f32`. When compiled for the CPU, `fn scale` also defines the static
/// `SCALE_KERNEL`, through which the simulator runs it.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    let options = parse_macro_input!(options as options::Options);
    let written = unroll::expand_within(&item.clone().into());
    let function = parse_macro_input!(item as syn::ItemFn);
    kernel::expand(&options, &function, &written)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Unrolls a `for` loop fully on the GPU, so that the arrays that it indexes can stay in registers.
/// If that is not possible, the compile fails and says why. On the CPU it does nothing.
///
/// The trip count must be a constant, or have a constant bound, of at most 1,024. In a crate that
/// plain Cargo also compiles, as `cargo test` does, a function other than a kernel needs
/// [`#[allow_unroll]`](macro@allow_unroll) to use it.
#[proc_macro_attribute]
pub fn unroll(options: TokenStream, item: TokenStream) -> TokenStream {
    let refuse = |why: &str| {
        let error = syn::Error::new(proc_macro2::Span::call_site(), why).into_compile_error();
        let item = proc_macro2::TokenStream::from(item.clone());
        // The block makes one expression of both, but an item must stay visible to its neighbours.
        match syn::parse2::<syn::Item>(item.clone()) {
            Ok(_) => quote::quote!(#error #item).into(),
            Err(_) => quote::quote!({ #error #item }).into(),
        }
    };
    if !options.is_empty() {
        return refuse("`#[unroll]` takes no arguments: it always unrolls the whole loop");
    }
    // Only the builder's own compiler runs allow an attribute on a loop. Any other refuses it, with
    // an error that does not say what to do.
    if std::env::var_os("RUSTC_BOOTSTRAP").is_none() {
        return refuse("outside a kernel, a function needs `#[allow_unroll]` to use `#[unroll]`");
    }
    match unroll::expand_loop(item.clone().into()) {
        Some(unrolled) => unrolled.into(),
        None => refuse("`#[unroll]` goes directly on a `for` loop"),
    }
}

/// Lets a function, or all in an `impl` block, a trait or an inline module, use
/// [`#[unroll]`](macro@unroll) under plain Cargo. Stable Rust allows an attribute on a loop only if an
/// enclosing one expands it, as `#[kernel]` does too.
#[proc_macro_attribute]
pub fn allow_unroll(options: TokenStream, item: TokenStream) -> TokenStream {
    let mut expanded = unroll::expand_within(&item.into());
    if !options.is_empty() {
        let options = proc_macro2::TokenStream::from(options);
        let error = syn::Error::new_spanned(options, "`#[allow_unroll]` takes no arguments");
        expanded.extend(error.into_compile_error());
    }
    expanded.into()
}

/// Places a `static mut` in one of the GPU's memories: `shared`, `global` or `constant`.
///
/// A shared static exists once per block and starts undefined, so its type must be made of
/// `MaybeUninit`.
#[proc_macro_attribute]
pub fn address_space(space: TokenStream, item: TokenStream) -> TokenStream {
    let space = parse_macro_input!(space as syn::Ident);
    let written = item.clone().into();
    let item = parse_macro_input!(item as syn::ItemStatic);
    address_space::expand(&space, &item, &written)
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Makes a struct `Plain`, so that tiles and warp operations take it, and shares it with a Rust host.
///
/// The struct must be `#[repr(C)]` and `Copy`, without generic parameters and without padding. Each
/// field must be an integer, a float, a struct that derives `Plain`, or an array of those.
///
/// If a kernel takes the struct, `ferrokern::include_kernels!` defines a struct of the same name
/// with the same fields, which the launchers take by value and in an `Array`.
#[proc_macro_derive(Plain)]
pub fn derive_plain(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as syn::DeriveInput);
    plain::expand(&item, &std_path()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Lets an `Array` hold a struct.
///
/// The struct must be `#[repr(C)]` and `Copy`, without generic parameters and without padding. Each
/// field must be an integer, a float, a struct that derives `Plain`, or an array of those.
// The crate `ferrokern` exports this as `Plain`, since its users do not depend on `ferrokern-std`.
#[proc_macro_derive(HostPlain)]
pub fn derive_host_plain(item: TokenStream) -> TokenStream {
    let item = parse_macro_input!(item as syn::DeriveInput);
    let std = quote::quote!(::ferrokern::launcher::device);
    plain::expand(&item, &std).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// What `print!` and `println!` expand to.
#[doc(hidden)]
#[proc_macro]
pub fn expand_print(call: TokenStream) -> TokenStream {
    print::expand(&parse_macro_input!(call as print::Call)).into()
}

/// The name under which the crate being compiled depends on `ferrokern-std`.
///
/// rust-cuda's kernels know it as `cuda_std`. A procedural macro has no `$crate`, but it runs
/// inside rustc, whose `--extern NAME=PATH` arguments give the answer.
fn std_path() -> proc_macro2::TokenStream {
    let renamed = std::env::args_os().find_map(|argument| {
        let (name, path) = argument.to_str()?.split_once('=')?;
        let file = std::path::Path::new(path).file_name()?.to_str()?;
        file.starts_with("libferrokern_std").then(|| syn::parse_str::<syn::Ident>(name).ok())?
    });
    let name = renamed.unwrap_or_else(|| quote::format_ident!("ferrokern_std"));
    quote::quote!(::#name)
}
