//! Counts the parameters of a closure.

use proc_macro2::TokenStream;
use syn::parse::{ParseStream, Parser};
use syn::{Pat, Token, Type};

use crate::{Error, Result};

/// The number of parameters of `closure`, which is the text of the argument called `name`.
///
/// The body is not parsed here, because rustc explains a mistake in it far better.
pub fn closure_arity(name: &str, closure: &str) -> Result<usize> {
    let tokens = closure.parse().map_err(|_| Error::Compile {
        step: format!("reading `{name}`"),
        output: format!("{closure:?} has an unmatched bracket or quote, or a stray character"),
    })?;
    count_parameters.parse2(tokens).map_err(|_| {
        Error::Invalid(format!(
            "`{name}` must be a Rust closure, such as \"|a, b| a + b\", not {closure:?}"
        ))
    })
}

fn count_parameters(input: ParseStream<'_>) -> syn::Result<usize> {
    input.parse::<Option<Token![move]>>()?;
    input.parse::<Token![|]>()?;
    let mut count = 0;
    while !input.peek(Token![|]) {
        Pat::parse_single(input)?;
        if input.parse::<Option<Token![:]>>()?.is_some() {
            input.parse::<Type>()?;
        }
        if !input.peek(Token![|]) {
            input.parse::<Token![,]>()?;
        }
        count += 1;
    }
    input.parse::<TokenStream>()?;
    Ok(count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_commas_between_parameters_count() {
        for (closure, expected) in [
            ("|| 1", 0),
            ("\u{feff} move |x|x|1", 1),
            ("|a, b,| a | b", 2),
            ("// a, b | c\n|mut a /* x, y */, _| a", 2),
            ("|(a, b), c: Pair<f32, f32>, d: ::core::primitive::f32| a", 3),
            ("|a| a + ", 1),
        ] {
            assert_eq!(closure_arity("map", closure).unwrap(), expected, "{closure}");
        }
    }

    #[test]
    fn other_text_is_refused_by_the_name_of_the_argument() {
        for closure in ["", "a + b", "|a, b", "lambda x: x", "|a: | a"] {
            let error = closure_arity("map", closure).unwrap_err().to_string();
            assert!(error.contains("`map` must be a Rust closure"), "{error}");
        }
        let error = closure_arity("map", "|a| (a + 1").unwrap_err();
        assert!(matches!(&error, Error::Compile { output, .. } if output.contains("unmatched")));
    }
}
