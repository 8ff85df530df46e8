//! How generated code writes names.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote};

/// A raw identifier, since the name may be a keyword in the edition of the crate that includes it.
pub fn identifier(name: &str) -> Ident {
    format_ident!("r#{name}")
}

/// The type of the number, `bool` or `char` that Rust calls `name`.
pub fn primitive(name: &str) -> TokenStream {
    let name = format_ident!("{name}");
    let is_ours = ["f8e4m3", "f8e5m2", "f16", "bf16"].iter().any(|ours| name == ours);
    if is_ours { quote!(::ferrokern::#name) } else { quote!(#name) }
}
