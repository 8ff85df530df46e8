//! Parses the options of `#[kernel(...)]`.

use ferrokern_abi::Arch;
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{
    Error, Expr, GenericArgument, Ident, LitStr, Result, Token, bracketed, parenthesized,
    parse_quote,
};

const NUMBERS: [&str; 5] =
    ["block", "shared_bytes", "max_block_threads", "min_blocks", "cluster_blocks"];

#[derive(Default)]
pub struct Options {
    /// The values listed for each generic parameter.
    pub generics: Vec<(Ident, Vec<GenericArgument>)>,
    /// The generic parameters that are listed in `tune(...)`.
    pub tuned: Vec<Ident>,
    /// The generic parameters whose values are listed together, as in `(M, N) = [(64, 128), (128, 64)]`.
    pub combinations: Vec<Combinations>,
    /// The options in [`NUMBERS`]. `block` has three values, and each other has one. A value is any
    /// constant expression, which may use the generic parameters.
    pub numbers: Vec<(Ident, Vec<Expr>)>,
    pub min_arch: Option<LitStr>,
    pub fast_math: bool,
}

pub struct Combinations {
    pub names: Vec<Ident>,
    /// Each has a value for every name.
    pub listed: Vec<Vec<GenericArgument>>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let mut options = Self::default();
        let mut seen = Vec::new();
        while !input.is_empty() {
            if input.peek(syn::token::Paren) {
                options.add_combinations(input, &mut seen)?;
                if !input.is_empty() {
                    input.parse::<Token![,]>()?;
                }
                continue;
            }
            let name = parse_new_name(input, &mut seen)?;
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
                options.add_generic(name, input)?;
            } else if name == "tune" {
                options.add_tuned(&name, input, &mut seen)?;
            } else {
                let message = format!(
                    "unknown option `{name}`; expected {}, min_arch, fast_math, tune, or a generic \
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

impl Options {
    /// Parses the values of the generic parameter `name`.
    fn add_generic(&mut self, name: Ident, input: ParseStream<'_>) -> Result<()> {
        let list;
        bracketed!(list in input);
        let values = Punctuated::<GenericArgument, Token![,]>::parse_terminated(&list)?;
        if values.is_empty() {
            return Err(Error::new_spanned(name, "list at least one value"));
        }
        self.generics.push((name, values.into_iter().collect()));
        Ok(())
    }

    /// Parses a tuple of generic parameters and the list of their values, and returns their names.
    fn add_combinations(
        &mut self,
        input: ParseStream,
        seen: &mut Vec<Ident>,
    ) -> Result<Vec<Ident>> {
        let (tuple, list);
        parenthesized!(tuple in input);
        let mut names = Vec::new();
        while !tuple.is_empty() {
            names.push(parse_new_name(&tuple, seen)?);
            tuple.parse::<Option<Token![,]>>()?;
        }
        input.parse::<Token![=]>()?;
        let brackets = bracketed!(list in input);
        let values = |input: ParseStream<'_>| {
            let tuple;
            parenthesized!(tuple in input);
            Ok(Vec::from_iter(tuple.parse_terminated(GenericArgument::parse, Token![,])?))
        };
        let listed = Vec::from_iter(list.parse_terminated(values, Token![,])?);
        if listed.is_empty() || listed.iter().any(|values| values.len() != names.len()) {
            let message = format!("list at least one tuple, and give each {} values", names.len());
            return Err(Error::new(brackets.span.join(), message));
        }
        for (position, name) in names.iter().enumerate() {
            let mut values = Vec::new();
            for value in listed.iter().map(|values| &values[position]) {
                values.extend(
                    (!values.iter().any(|known| is_same(known, value))).then(|| value.clone()),
                );
            }
            self.generics.push((name.clone(), values));
        }
        self.combinations.push(Combinations { names: names.clone(), listed });
        Ok(names)
    }

    /// Parses what follows `tune`.
    fn add_tuned(&mut self, tune: &Ident, input: ParseStream, seen: &mut Vec<Ident>) -> Result<()> {
        let usage = "`tune` lists the candidates for constants, as in `tune(N = [128, 256])`";
        if !input.peek(syn::token::Paren) {
            return Err(Error::new_spanned(tune, usage));
        }
        let inside;
        parenthesized!(inside in input);
        loop {
            let is_tuple = inside.peek(syn::token::Paren);
            if !((is_tuple || inside.peek(Ident))
                && inside.peek2(Token![=])
                && inside.peek3(syn::token::Bracket))
            {
                return Err(inside.error(usage));
            }
            if is_tuple {
                let names = self.add_combinations(&inside, seen)?;
                self.tuned.extend(names);
            } else {
                let name = parse_new_name(&inside, seen)?;
                inside.parse::<Token![=]>()?;
                self.tuned.push(name.clone());
                self.add_generic(name, &inside)?;
            }
            if !inside.is_empty() {
                inside.parse::<Token![,]>()?;
            }
            if inside.is_empty() {
                return Ok(());
            }
        }
    }
}

/// Whether two values are written in the same way.
pub fn is_same(a: &GenericArgument, b: &GenericArgument) -> bool {
    a.to_token_stream().to_string() == b.to_token_stream().to_string()
}

/// Parses the name of an option or a generic parameter, which must not have been `seen` yet.
fn parse_new_name(input: ParseStream<'_>, seen: &mut Vec<Ident>) -> Result<Ident> {
    let name: Ident = input.parse()?;
    if seen.contains(&name) {
        return Err(Error::new_spanned(&name, format!("`{name}` is given twice")));
    }
    seen.push(name.clone());
    Ok(name)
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
