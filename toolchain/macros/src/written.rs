//! Prints a parameter's type as its author wrote it, for error messages and `help`.
//!
//! `TokenStream`'s own `Display` adds unusual spaces, as in `& [f32 ; 3]`.

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::Type;

use crate::instance::Instance;

/// `ty` on one line, with each generic parameter replaced by the argument of `instance`.
pub fn written(ty: &Type, instance: &Instance) -> String {
    let mut text = String::new();
    print(ty.to_token_stream(), instance, &mut text);
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn print(tokens: TokenStream, instance: &Instance, text: &mut String) {
    for token in tokens {
        match token {
            TokenTree::Group(group) => {
                let (open, close) = match group.delimiter() {
                    Delimiter::Parenthesis => ("(", ")"),
                    Delimiter::Bracket => ("[", "]"),
                    Delimiter::Brace => ("{ ", " }"),
                    Delimiter::None => ("", ""),
                };
                text.push_str(open);
                print(group.stream(), instance, text);
                text.truncate(text.trim_end().len());
                text.push_str(close);
            }
            TokenTree::Punct(punct) => {
                let is_after_operand = text.ends_with(|c: char| is_in_word(c) || c == ')');
                match punct.as_char() {
                    c @ (',' | ';') => text.extend([c, ' ']),
                    c @ ('+' | '-' | '*' | '/' | '%') if is_after_operand => {
                        text.extend([' ', c, ' ']);
                    }
                    c => text.push(c),
                }
            }
            TokenTree::Ident(name) => {
                let position = instance.parameters.iter().position(|generic| *generic == name);
                match position.filter(|_| !text.ends_with("::")) {
                    Some(position) => {
                        let argument = instance.arguments[position].to_token_stream();
                        print(argument, &Instance::default(), text);
                    }
                    None => push_word(&name.to_string(), text),
                }
            }
            TokenTree::Literal(literal) => push_word(&literal.to_string(), text),
        }
    }
}

fn push_word(word: &str, text: &mut String) {
    if text.ends_with(is_in_word) {
        text.push(' ');
    }
    let is_lifetime = text.ends_with("&'");
    text.push_str(word);
    // A bracket may follow these words, and it would not add a space before itself.
    if is_lifetime || matches!(word, "const" | "mut") {
        text.push(' ');
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use syn::{parse_quote, parse_str};

    use super::*;

    #[test]
    fn a_type_comes_back_as_it_was_written() {
        for text in [
            "&[[u8; 3]]",
            "&'_ [usize]",
            "*mut [f32; 2 * WIDTH]",
            "*const f32",
            "Option<View<'_, half::f16, 2>>",
            "Output<(u8, Pixel), { RANK + 1 }>",
            "(u8,)",
        ] {
            assert_eq!(written(&parse_str(text).unwrap(), &Instance::default()), text);
        }
    }

    #[test]
    fn generic_parameters_are_filled_in() {
        let instance = Instance {
            parameters: vec![parse_quote!(T), parse_quote!(N)],
            arguments: vec![parse_quote!(bf16), parse_quote!(4)],
            ..Instance::default()
        };
        let ty = parse_quote!(View<([T; N], other::T), N>);
        assert_eq!(written(&ty, &instance), "View<([bf16; 4], other::T), 4>");
    }
}
