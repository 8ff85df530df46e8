//! Generates the code that writes an `Option` or a tuple in the layout that a kernel has for it.

use ferrokern_abi::{Element, Field, FieldKind, Parameter};
use proc_macro2::{Literal, TokenStream};
use quote::quote;

use super::names::primitive;
use super::structs;

/// `ferrokern::launcher::ValueOrBytes` is implemented for tuples up to this length.
const MAX_TUPLE_LEN: usize = 12;

/// How a launcher takes a value, or a part of one.
pub struct Encoding {
    pub host_type: TokenStream,
    /// Statements that write the variable `value` to the start of the slice `bytes`.
    pub write: TokenStream,
}

impl Encoding {
    /// That of a parameter that is an `Option` or a tuple by value, if a launcher can name all of its
    /// parts.
    pub fn of(parameter: &Parameter) -> Option<Self> {
        let whole = parameter.layout.as_ref()?;
        let is_composite = is_tuple(whole) || is_option(whole);
        if !(is_composite && parameter.is_by_value() && parameter.lengths.is_empty()) {
            return None;
        }
        Self::of_field(whole, parameter.derived.is_some())
    }

    /// `is_derived` says that any struct in `field` derives `Plain`.
    fn of_field(field: &Field, is_derived: bool) -> Option<Self> {
        let leaf = |host_type, item| {
            Some(Self { host_type, write: quote!(::ferrokern::launcher::encode(#item, bytes);) })
        };
        let part = |part| Self::of_field(part, is_derived);
        let name = field.type_name.as_str();
        match field.kind {
            FieldKind::Number(_) if name == "char" => leaf(quote!(char), quote!(value as u32)),
            FieldKind::Number(element) if Some(element) == Element::parse(name) => {
                leaf(primitive(name), quote!(value))
            }
            FieldKind::Number(element) => {
                let number = name.strip_prefix("NonZero<")?.strip_suffix('>')?;
                let number =
                    (Element::parse(number) == Some(element)).then(|| primitive(number))?;
                leaf(quote!(::core::num::NonZero<#number>), quote!(value.get()))
            }
            FieldKind::Array => {
                let element = field.fields.first()?;
                let (size, len) = (element.size, field.size / element.size);
                let Self { host_type, write } = part(element)?;
                let pairs = quote!(value.into_iter().zip(bytes.chunks_mut(#size)));
                let write = quote!(for (value, bytes) in #pairs { #write });
                Some(Self { host_type: quote!([#host_type; #len]), write })
            }
            _ if is_tuple(field) => {
                let parts: Vec<_> = field.fields.iter().map(part).collect::<Option<_>>()?;
                let types = parts.iter().map(|it| &it.host_type);
                let writes =
                    parts.iter().zip(&field.fields).enumerate().map(|(at, (it, field))| {
                        let at = Literal::usize_unsuffixed(at);
                        it.write_at(field.offset, quote!(value.#at))
                    });
                Some(Self { host_type: quote!((#(#types,)*)), write: quote!(#(#writes)*) })
            }
            _ if is_option(field) => {
                let variant = |name| field.fields.iter().find(|it| it.name == name);
                let (none, some) = (variant("None")?, variant("Some")?);
                let payload = some.fields.first()?;
                let inner = part(payload)?;
                let write = inner.write_at(payload.offset, quote!(value));
                let [none, some] = [none, some].map(|variant| write_tag(field, variant));
                let host_type = inner.host_type;
                Some(Self {
                    host_type: quote!(::core::option::Option<#host_type>),
                    write: quote!(match value { None => { #none } Some(value) => { #write #some } }),
                })
            }
            FieldKind::Struct if is_derived => leaf(structs::type_of(field), quote!(value)),
            _ => None,
        }
    }

    fn write_at(&self, offset: usize, value: TokenStream) -> TokenStream {
        let write = &self.write;
        quote!({ let (value, bytes) = (#value, &mut bytes[#offset..]); #write })
    }
}

/// The statement that selects `variant`. One without a tag value is selected by its contents.
fn write_tag(whole: &Field, variant: &Field) -> Option<TokenStream> {
    let (FieldKind::Variant(Some(bits)), Some(tag)) = (variant.kind, whole.tag()) else {
        return None;
    };
    let (offset, bytes) = (tag.offset, &bits.to_le_bytes()[..tag.size]);
    Some(quote!(::ferrokern::launcher::encode([#(#bytes),*], &mut bytes[#offset..]);))
}

fn is_tuple(field: &Field) -> bool {
    field.kind == FieldKind::Struct
        && field.type_name.starts_with('(')
        && field.fields.len() <= MAX_TUPLE_LEN
}

fn is_option(field: &Field) -> bool {
    field.kind == FieldKind::Enum && field.type_name.starts_with("Option<")
}
