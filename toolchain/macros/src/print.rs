//! Finds the values that a `print!` uses, so that a kernel can send them to the host unformatted.

use ferrokern_abi::print::{Argument, Piece, parse};
use proc_macro2::{Delimiter, Group, Span, TokenStream, TokenTree};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Expr, Ident, LitStr, Token};

/// The macro's input: `$crate`, the text that ends the line, and what the user has written.
pub struct Call {
    library: TokenTree,
    ending: LitStr,
    written: TokenStream,
}

impl Parse for Call {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (library, ending) = (input.parse()?, input.parse()?);
        Ok(Self { library, ending, written: keep_precedence(input.parse()?) })
    }
}

/// A `macro_rules!` passes its `$x` in an invisible group, which rustc ignores once it has been through
/// a procedural macro. `$x * 2` would then be 5 for `1 + 2`, so such a group gets parentheses.
fn keep_precedence(tokens: TokenStream) -> TokenStream {
    let has_operator = |tokens| {
        use Expr::{Assign, Binary, Cast, Closure, Range, RawAddr, Reference, Unary};
        matches!(
            syn::parse2(tokens),
            Ok(Assign(_)
                | Binary(_)
                | Cast(_)
                | Closure(_)
                | Range(_)
                | RawAddr(_)
                | Reference(_)
                | Unary(_))
        )
    };
    let rewrite = |token| {
        let TokenTree::Group(old) = token else { return token };
        let inner = keep_precedence(old.stream());
        if old.delimiter() == Delimiter::None && has_operator(inner.clone()) {
            return Group::new(Delimiter::Parenthesis, inner).into();
        }
        let mut new = Group::new(old.delimiter(), inner);
        new.set_span(old.span());
        new.into()
    };
    tokens.into_iter().map(rewrite).collect()
}

struct Given {
    name: Option<Ident>,
    value: Expr,
}

/// Both expansions hand the format string to `format_args!`, so all errors are rustc's own.
pub fn expand(call: &Call) -> TokenStream {
    let Call { library, ending, written } = call;
    with_values(call).unwrap_or_else(
        || quote!({ #library::entry::print_text(::core::format_args!(#written), #ending); }),
    )
}

/// `None` if the call has a mistake, or a format string that only rustc can read, like `concat!`.
fn with_values(Call { library, ending, written }: &Call) -> Option<TokenStream> {
    let (literal, given) = parse_arguments.parse2(written.clone()).ok()?;
    // Each argument is evaluated once, and is then used through a reference with one of these names.
    let binding = |position: usize| {
        let span = Span::mixed_site().located_at(given[position].value.span());
        format_ident!("argument_{position}", span = span)
    };
    let reference_to = |argument| {
        let position = match argument {
            Argument::At(position) => (position < given.len()).then_some(position)?,
            Argument::Named(name) => {
                let is_it = |it: &Given| it.name.as_ref().is_some_and(|it| it.unraw() == name);
                match given.iter().position(is_it) {
                    Some(position) => position,
                    None => return captured(name, &literal).map(|variable| quote!(&#variable)),
                }
            }
        };
        let binding = binding(position);
        Some(quote!(#binding))
    };

    let template = literal.value();
    let mut values = quote!(());
    for piece in parse(&template)? {
        let Piece::Placeholder(placeholder) = piece else { continue };
        for argument in placeholder.arguments() {
            let reference = reference_to(argument)?;
            values = quote!(#library::entry::Values(#values, #reference));
        }
    }

    let template = template + &ending.value();
    let expressions = given.iter().map(|it| &it.value);
    let bindings = (0..given.len()).map(binding);
    let arguments = given.iter().enumerate().map(|(position, Given { name, value })| {
        let (name, binding) = (name.iter(), binding(position));
        quote_spanned!(value.span()=> #(#name =)* *#binding)
    });
    Some(quote!({
        match (#(&(#expressions),)*) {
            (#(#bindings,)*) => #library::entry::print(
                #template,
                #values,
                ::core::format_args!(#literal #(, #arguments)*),
                #ending,
            ),
        };
    }))
}

fn parse_arguments(input: ParseStream<'_>) -> syn::Result<(LitStr, Vec<Given>)> {
    let (literal, mut given) = (input.parse()?, Vec::new());
    while input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty() {
        let is_named =
            input.peek(Ident::peek_any) && input.peek2(Token![=]) && !input.peek2(Token![==]);
        let name = is_named.then(|| Ident::parse_any(input)).transpose()?;
        if is_named {
            input.parse::<Token![=]>()?;
        }
        given.push(Given { name, value: input.parse()? });
    }
    Ok((literal, given))
}

/// The variable that `{name}` stands for. With the literal's span, it is looked up where the user
/// wrote that.
fn captured(name: &str, literal: &LitStr) -> Option<Ident> {
    let mut variable = match name {
        "self" => Ident::new(name, literal.span()),
        _ => syn::parse_str(name).ok()?,
    };
    variable.set_span(literal.span());
    Some(variable)
}
