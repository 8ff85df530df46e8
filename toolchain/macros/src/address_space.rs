//! Expands `#[address_space]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, Ident, ItemStatic, Result, StaticMutability};

/// `written` is the static's original tokens. [`crate::kernel::expand`] says why they are needed.
pub fn expand(space: &Ident, item: &ItemStatic, written: &TokenStream) -> Result<TokenStream> {
    match space.to_string().as_str() {
        "shared" if matches!(item.mutability, StaticMutability::None) => {
            Err(Error::new_spanned(&item.ident, "shared memory must be a `static mut`"))
        }
        // The builder finds shared statics by this section, on the GPU and on the CPU.
        "shared" => Ok(quote! {
            #[cfg_attr(target_os = "cuda", unsafe(link_section = ".shared"))]
            #[cfg_attr(target_os = "linux", unsafe(link_section = "ferrokern_shared"))]
            #written
        }),
        // Statics are global already, and the driver reads immutable ones through its caches.
        "global" | "constant" => Ok(written.clone()),
        _ => Err(Error::new_spanned(space, "expected `shared`, `global` or `constant`")),
    }
}
