//! Lists the instances of a generic kernel.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, GenericArgument, GenericParam, Ident, Result, Signature, Type};

use crate::options::{Combinations, Options, is_same};

/// One choice of a kernel's generic arguments.
#[derive(Clone, Default)]
pub struct Instance {
    /// The generic parameters, in the order of their declaration.
    pub parameters: Vec<Ident>,
    /// The argument for each of them.
    pub arguments: Vec<GenericArgument>,
    /// A short name for each argument, fit for a symbol.
    pub labels: Vec<String>,
    /// `type` and `const` items that define each generic parameter's name as its argument. In their
    /// scope, the kernel's parameter types can be repeated as they were written.
    pub aliases: TokenStream,
}

impl Instance {
    pub fn symbol(&self, kernel: &str) -> String {
        self.labels.iter().fold(kernel.to_owned(), |symbol, label| format!("{symbol}_{label}"))
    }
}

pub fn instances(signature: &Signature, options: &Options) -> Result<Vec<Instance>> {
    let mut instances = vec![Instance::default()];
    for parameter in &signature.generics.params {
        let (name, alias) = match parameter {
            GenericParam::Lifetime(_) => {
                return Err(Error::new_spanned(parameter, "leave out a kernel's lifetimes"));
            }
            GenericParam::Type(syn::TypeParam { ident, .. }) if options.tuned.contains(ident) => {
                let message =
                    format!("only a constant can be tuned; list `{ident}` outside `tune`");
                return Err(Error::new_spanned(ident, message));
            }
            GenericParam::Type(syn::TypeParam { ident, .. }) => (ident, quote!(type #ident)),
            GenericParam::Const(syn::ConstParam { ident, ty, .. }) => {
                (ident, quote!(const #ident: #ty))
            }
        };
        let Some((_, values)) = options.generics.iter().find(|(listed, _)| listed == name) else {
            let message = format!("list the values of `{name}`: #[kernel({name} = [...])]");
            return Err(Error::new_spanned(name, message));
        };
        let extend = |base: &Instance, value: &GenericArgument| {
            let mut instance = base.clone();
            instance.parameters.push(name.clone());
            instance.arguments.push(value.clone());
            instance.labels.push(distinct_label(value, values));
            instance.aliases.extend(quote!(#alias = #value;));
            instance
        };
        instances = instances
            .iter()
            .flat_map(|base| values.iter().map(|value| extend(base, value)))
            .collect();
    }
    match options.generics.iter().find(|(name, _)| !instances[0].parameters.contains(name)) {
        Some((name, _)) => {
            Err(Error::new_spanned(name, format!("the kernel has no generic parameter `{name}`")))
        }
        None => Ok(options.combinations.iter().rfold(instances, only_listed)),
    }
}

/// Those of `instances` that have one of the `combinations`, in the order in which those are listed.
fn only_listed(mut instances: Vec<Instance>, combinations: &Combinations) -> Vec<Instance> {
    let place = |instance: &Instance| {
        let has = |(name, value): (&Ident, &GenericArgument)| {
            let mut own = instance.parameters.iter().zip(&instance.arguments);
            own.any(|(parameter, argument)| parameter == name && is_same(argument, value))
        };
        combinations.listed.iter().position(|values| combinations.names.iter().zip(values).all(has))
    };
    instances.retain(|instance| place(instance).is_some());
    instances.sort_by_cached_key(place);
    instances
}

/// A label drops the sign. So if both `-1` and `1` are listed, `-1` is labelled `minus_1`.
fn distinct_label(argument: &GenericArgument, listed: &[GenericArgument]) -> String {
    let plain = label(argument);
    let is_shared = listed.iter().filter(|other| label(other) == plain).count() > 1;
    let is_negative = argument.to_token_stream().to_string().starts_with('-');
    if is_shared && is_negative { format!("minus_{plain}") } else { plain }
}

fn label(argument: &GenericArgument) -> String {
    let tokens = match argument {
        GenericArgument::Type(ty) => without_modules(ty),
        other => other.to_token_stream(),
    };
    let text = tokens.to_string().to_lowercase();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

fn without_modules(ty: &Type) -> TokenStream {
    match ty {
        Type::Group(group) => without_modules(&group.elem),
        Type::Path(path) => path.path.segments.last().to_token_stream(),
        other => other.to_token_stream(),
    }
}
