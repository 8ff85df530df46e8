//! `#[derive(Plain)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Result};

/// Implements `Plain` and `Item`, with the checks that make that sound. `std` is the path of
/// `ferrokern-std`.
pub fn expand(input: &DeriveInput, std: &TokenStream) -> Result<TokenStream> {
    let name = &input.ident;
    let Data::Struct(data) = &input.data else {
        let why = "only a struct can derive `Plain`; in the place of an enum, store an integer";
        return Err(Error::new_spanned(name, why));
    };
    if !input.generics.params.is_empty() {
        return Err(Error::new_spanned(&input.generics, "a generic struct cannot derive `Plain`"));
    }
    if data.fields.is_empty() {
        return Err(Error::new_spanned(name, "a struct without fields cannot derive `Plain`"));
    }
    check_repr(input)?;

    let types = Vec::from_iter(data.fields.iter().map(|field| &field.ty));
    let sizes = types.iter().map(|ty| quote_spanned!(ty.span()=> #std::entry::field_size::<#ty>()));
    let members = data.fields.members();
    let names = quote!(#name #(#members)*).to_string();
    let padding = format!(
        "`{name}` has padding, so it cannot derive `Plain`; put its largest fields first, and fill \
         what is left with a field such as `_padding: [u8; 4]`"
    );
    Ok(quote! {
        const _: () = ::core::assert!(::core::mem::size_of::<#name>() == 0 #(+ #sizes)*, #padding);

        // SAFETY: the struct is `repr(C)`, and the constant above compiles only if it consists of
        // nothing but fields that implement both traits.
        #[automatically_derived]
        unsafe impl #std::Plain for #name {}

        #[automatically_derived]
        unsafe impl #std::Item for #name {
            const FERROKERN_FORM: #std::entry::Form = #std::entry::Form::of_struct(
                #names,
                &[#(<#types as #std::Item>::FERROKERN_FORM),*],
            );
        }

        // The builder looks for this in the code for `cpu` and `sim`, to see that no `cfg` has
        // given the struct other fields there than on the GPU.
        #[cfg(not(target_os = "cuda"))]
        const _: () = {
            #[used]
            static FINGERPRINT: u64 = <#name as #std::Item>::FERROKERN_FORM.fingerprint();
        };
    })
}

/// Without `repr(C)`, each compiler may order the fields differently.
fn check_repr(input: &DeriveInput) -> Result<()> {
    let mut is_fixed = false;
    for attribute in input.attrs.iter().filter(|it| it.path().is_ident("repr")) {
        attribute.parse_nested_meta(|repr| {
            if repr.path.is_ident("packed") {
                return Err(repr.error("a packed struct cannot derive `Plain`"));
            }
            is_fixed |= repr.path.is_ident("C") || repr.path.is_ident("transparent");
            // This skips the number in `align(16)`.
            repr.input.parse::<Option<proc_macro2::Group>>().map(drop)
        })?;
    }
    let why =
        "to derive `Plain`, add `#[repr(C)]`, so that the host and the GPU agree on the layout";
    if is_fixed { Ok(()) } else { Err(Error::new_spanned(&input.ident, why)) }
}
