//! Parses the options of `#[kernel(...)]`.

use ferrokern_abi::Arch;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, GenericArgument, Ident, LitStr, Result, Token, bracketed, parse_quote};

const NUMBERS: [&str; 5] =
    ["block", "shared_bytes", "max_block_threads", "min_blocks", "cluster_blocks"];

#[derive(Default)]
pub struct Options {
    /// The values listed for each generic parameter.
    pub generics: Vec<(Ident, Vec<GenericArgument>)>,
    /// The options in [`NUMBERS`]. `block` has three values, and each other has one. A value is any
    /// constant expression, which may use the generic parameters.
    pub numbers: Vec<(Ident, Vec<Expr>)>,
    pub min_arch: Option<LitStr>,
    pub fast_math: bool,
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
            let has_value = input.parse::<Option<Token![=]>>()?.is_some();
            if name == "fast_math" {
                if has_value {
                    return Err(Error::new_spanned(name, "`fast_math` takes no value"));
                }
                options.fast_math = true;
            } else if !has_value && (name == "min_arch" || NUMBERS.iter().any(|it| name == it)) {
                return Err(Error::new_spanned(&name, format!("`{name}` needs `=` and a value")));
            } else if name == "block" {
                options.numbers.push((name, block_axes(input.parse()?)?));
            } else if NUMBERS.iter().any(|number| name == number) {
                options.numbers.push((name, vec![input.parse()?]));
            } else if name == "min_arch" {
                options.min_arch = Some(parse_arch(input)?);
            } else if has_value && input.peek(syn::token::Bracket) {
                let list;
                bracketed!(list in input);
                let values = Punctuated::<GenericArgument, Token![,]>::parse_terminated(&list)?;
                if values.is_empty() {
                    return Err(Error::new_spanned(name, "list at least one value"));
                }
                options.generics.push((name, values.into_iter().collect()));
            } else {
                let message = format!(
                    "unknown option `{name}`; expected {}, min_arch, fast_math, or a generic \
                     parameter with its values, as in `T = [f32, f64]`",
                    NUMBERS.join(", ")
                );
                return Err(Error::new_spanned(name, message));
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        let find = |option: &str| seen.iter().find(|name| *name == option);
        if let (Some(_), Some(bound)) = (find("block"), find("max_block_threads")) {
            let message = "`block` is exact, so leave out `max_block_threads`";
            return Err(Error::new_spanned(bound, message));
        }
        Ok(options)
    }
}

/// The lengths along x, y and z.
fn block_axes(block: Expr) -> Result<Vec<Expr>> {
    let mut axes = match block {
        Expr::Group(group) if matches!(*group.expr, Expr::Tuple(_)) => {
            return block_axes(*group.expr);
        }
        Expr::Tuple(tuple) if (1..=3).contains(&tuple.elems.len()) => {
            tuple.elems.into_iter().collect()
        }
        Expr::Tuple(_) | Expr::Array(_) => {
            let message = "`block` is a number, or a tuple of up to three with x first. For a \
                           choice of sizes, list a generic constant: `B = [128, 256], block = B`";
            return Err(Error::new_spanned(block, message));
        }
        threads => vec![threads],
    };
    axes.resize(3, parse_quote!(1));
    Ok(axes)
}

fn parse_arch(input: ParseStream<'_>) -> Result<LitStr> {
    let arch: LitStr = input.parse()?;
    match Arch::from_name(&arch.value()) {
        Some(_) => Ok(arch),
        None => Err(Error::new_spanned(arch, "expected an architecture such as \"sm_80\"")),
    }
}
