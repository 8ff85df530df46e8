//! Expands `#[unroll]`: `for x in items` becomes `for x in unrolled(items)`.
//!
//! This works on tokens, and leaves every group without such a loop as it came. Parsing a function
//! and printing it again would lose the invisible parentheses around `macro_rules!` arguments.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote_spanned;
use syn::{Expr, ExprForLoop, Type};

/// Expands each `#[unroll]` within `tokens`, as stable Rust lets only an enclosing attribute do. A
/// misplaced one stays, and reports its own error.
pub fn expand_within(tokens: &TokenStream) -> TokenStream {
    rewrite(tokens).unwrap_or_else(|| tokens.clone())
}

/// The unrolled form of `tokens`, if they are a `for` loop.
pub fn expand_loop(tokens: TokenStream) -> Option<TokenStream> {
    let mut tokens: Vec<_> = expand_within(&tokens).into_iter().collect();
    wrap_iterator(&mut tokens, 0)?;
    Some(rejoin(&tokens))
}

/// The new tokens, or `None` if nothing changes.
fn rewrite(tokens: &TokenStream) -> Option<TokenStream> {
    let (mut tokens, mut has_changed) = (Vec::from_iter(tokens.clone()), false);
    for token in &mut tokens {
        if let TokenTree::Group(group) = token
            && let Some(inner) = rewrite(&group.stream())
        {
            (*token, has_changed) = (regroup(group, group.delimiter(), inner), true);
        }
    }
    for at in (0..tokens.len()).rev() {
        if is_unroll(&tokens[at..]) && wrap_iterator(&mut tokens, at + 2).is_some() {
            tokens.drain(at..at + 2);
            has_changed = true;
        }
    }
    has_changed.then(|| rejoin(&tokens))
}

/// Whether `tokens` start with the attribute.
fn is_unroll(tokens: &[TokenTree]) -> bool {
    let [TokenTree::Punct(hash), TokenTree::Group(group), ..] = tokens else { return false };
    let is_named = |path: syn::Path| path.segments.last().is_some_and(|it| it.ident == "unroll");
    hash.as_char() == '#'
        && group.delimiter() == Delimiter::Bracket
        && syn::parse2(group.stream()).is_ok_and(is_named)
}

/// Wraps the iterator of the `for` loop that begins at `start`, if one does.
fn wrap_iterator(tokens: &mut Vec<TokenTree>, start: usize) -> Option<()> {
    // A whole loop may be the argument of a macro.
    if let TokenTree::Group(group) = tokens.get(start)?
        && group.delimiter() == Delimiter::None
    {
        tokens[start] = regroup(group, Delimiter::None, expand_loop(group.stream())?);
        return Some(());
    }
    // The pattern and the iterator may have braces too, so the body is the first group that
    // completes a loop.
    let (body, parsed) = (start..tokens.len()).find_map(|end| {
        let is_block = matches!(&tokens[end], TokenTree::Group(group)
            if matches!(group.delimiter(), Delimiter::Brace | Delimiter::None));
        let so_far = is_block.then(|| tokens[start..=end].iter().cloned().collect())?;
        Some((end, syn::parse2::<ExprForLoop>(so_far).ok()?))
    })?;
    let is_in = |token: &TokenTree| matches!(token, TokenTree::Ident(word) if word == "in");
    let first = start + tokens[start..body].iter().position(is_in)? + 1;
    let (std, items) = (crate::std_path(), rejoin(&tokens[first..body]));
    // The call's place is the one that an error about this loop names.
    let span = parsed.for_token.span;
    let std = std.into_iter().map(|mut token| {
        token.set_span(span);
        token
    });
    tokens.splice(first..body, quote_spanned!(span=> #(#std)*::entry::unrolled(#items)));
    Some(())
}

/// Joins tokens again. rustc ignores the invisible parentheses among them from now on, so those that
/// matter become real ones: `$sum * 2` must not multiply only the sum's last term.
fn rejoin(tokens: &[TokenTree]) -> TokenStream {
    let protected = |(at, token): (usize, &TokenTree)| match token {
        TokenTree::Group(group)
            if group.delimiter() == Delimiter::None
                && tokens.len() > 1
                && needs_parentheses(group.stream(), &tokens[at + 1..]) =>
        {
            let mut parenthesised = Group::new(Delimiter::Parenthesis, group.stream());
            // Lints about needless parentheses skip the code that a macro has made.
            parenthesised.set_span(proc_macro2::Span::call_site().located_at(group.span()));
            parenthesised.into()
        }
        _ => token.clone(),
    };
    tokens.iter().enumerate().map(protected).collect()
}

/// Whether `argument` could bind to its neighbours, of which `following` are those after it.
fn needs_parentheses(argument: TokenStream, following: &[TokenTree]) -> bool {
    let punct = |at: usize| match following.get(at) {
        Some(TokenTree::Punct(punct)) => Some(punct.as_char()),
        _ => None,
    };
    let is_called = matches!(following.first(), Some(TokenTree::Group(group))
        if matches!(group.delimiter(), Delimiter::Parenthesis | Delimiter::Bracket));
    let is_operand = is_called
        || punct(0) == Some('?')
        || (punct(0), punct(1) == Some('.')) == (Some('.'), false);
    match syn::parse2(argument.clone()) {
        Ok(Expr::Path(_) | Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_)) => false,
        Ok(Expr::Array(_) | Expr::Repeat(_) | Expr::Tuple(_) | Expr::Paren(_)) => false,
        // These may be part of a pattern or a generic argument, where parentheses are not allowed.
        Ok(Expr::Lit(_) | Expr::Unary(_) | Expr::Infer(_)) => is_operand,
        // These may be a statement, or the body of a loop or a function.
        Ok(Expr::Block(_) | Expr::ForLoop(_) | Expr::Loop(_) | Expr::While(_)) => is_operand,
        Ok(Expr::If(_) | Expr::Match(_) | Expr::Unsafe(_)) => {
            is_operand || punct(0).is_some_and(|next| !"#';,".contains(next))
        }
        Ok(Expr::Let(_)) => false,
        Ok(Expr::Group(inner)) => {
            needs_parentheses(quote::ToTokens::into_token_stream(inner.expr), following)
        }
        Ok(_) => true,
        Err(_) => matches!(syn::parse2(argument), Ok(Type::TraitObject(_) | Type::ImplTrait(_))),
    }
}

/// A group in the place of `old`.
fn regroup(old: &Group, delimiter: Delimiter, tokens: TokenStream) -> TokenTree {
    let mut group = Group::new(delimiter, tokens);
    group.set_span(old.span());
    group.into()
}
