//! Parses the options of `#[kernel(...)]`.

use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, GenericArgument, Ident, LitStr, Result, Token, bracketed};

const NUMBERS: [&str; 3] = ["max_block_threads", "min_blocks", "cluster_blocks"];

#[derive(Default)]
pub struct Options {
    /// The values listed for each generic parameter.
    pub generics: Vec<(Ident, Vec<GenericArgument>)>,
    /// The options in [`NUMBERS`]. They may be any constant expression.
    pub numbers: Vec<(Ident, Expr)>,
    pub min_arch: Option<LitStr>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        let mut seen = Vec::new();
        while !input.is_empty() {
            let name: Ident = input.parse()?;
            if seen.contains(&name) {
                return Err(Error::new_spanned(&name, format!("`{name}` is given twice")));
            }
            seen.push(name.clone());
            input.parse::<Token![=]>()?;
            if NUMBERS.iter().any(|number| name == number) {
                options.numbers.push((name, input.parse()?));
            } else if name == "min_arch" {
                options.min_arch = Some(parse_arch(input)?);
            } else if input.peek(syn::token::Bracket) {
                let list;
                bracketed!(list in input);
                let values = Punctuated::<GenericArgument, Token![,]>::parse_terminated(&list)?;
                if values.is_empty() {
                    return Err(Error::new_spanned(name, "list at least one value"));
                }
                options.generics.push((name, values.into_iter().collect()));
            } else {
                let message = format!(
                    "unknown option `{name}`; expected {}, min_arch, or a generic parameter with \
                     its values, as in `T = [f32, f64]`",
                    NUMBERS.join(", ")
                );
                return Err(Error::new_spanned(name, message));
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        Ok(options)
    }
}

fn parse_arch(input: ParseStream<'_>) -> Result<LitStr> {
    let arch: LitStr = input.parse()?;
    let value = arch.value();
    let number = value.strip_prefix("sm_").map(|rest| rest.strip_suffix('a').unwrap_or(rest));
    match number.map(str::parse::<u32>) {
        Some(Ok(_)) => Ok(arch),
        _ => Err(Error::new_spanned(arch, "expected an architecture such as \"sm_80\"")),
    }
}
