//! Reads Rust's format strings, for the `print!` macro and for the host.
//!
//! rustc checks each format string too, so nothing here explains what is wrong with a bad one.

use alloc::vec::Vec;

/// A part of a format string.
#[derive(Clone, Copy, Debug)]
pub enum Piece<'a> {
    /// Text that is printed as it is.
    Text(&'a str),
    /// What is between a pair of braces.
    Placeholder(Placeholder<'a>),
}

/// One of the arguments of a `print!`.
#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    /// By its position, counted from zero.
    At(usize),
    /// By its name, which may be that of a variable to capture.
    Named(&'a str),
}

/// A width or a precision.
#[derive(Clone, Copy, Debug)]
pub enum Count<'a> {
    /// The format string has the number.
    Is(u16),
    /// An argument has the number.
    In(Argument<'a>),
}

/// Where the text goes in a field that is wider.
#[expect(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub enum Align {
    Left,
    Centre,
    Right,
}

/// The trait of `core::fmt` that a placeholder asks for. The two with `DebugHex` are `x?` and `X?`.
#[expect(missing_docs)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Display,
    Debug,
    LowerDebugHex,
    UpperDebugHex,
    LowerHex,
    UpperHex,
    Octal,
    Binary,
    LowerExp,
    UpperExp,
}

/// `{value:[[fill]align][+][#][0][width][.precision][style]}`.
#[expect(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Placeholder<'a> {
    pub value: Argument<'a>,
    pub fill: char,
    pub align: Option<Align>,
    pub plus: bool,
    pub alternate: bool,
    pub zero: bool,
    pub width: Option<Count<'a>>,
    pub precision: Option<Count<'a>>,
    pub style: Style,
}

impl<'a> Placeholder<'a> {
    /// The arguments that it uses: any for the width, any for the precision, and then the value.
    pub fn arguments(&self) -> impl Iterator<Item = Argument<'a>> + use<'a> {
        let counts = [self.width, self.precision].into_iter().filter_map(|count| match count? {
            Count::Is(_) => None,
            Count::In(argument) => Some(argument),
        });
        counts.chain([self.value])
    }
}

/// The pieces of a format string, or `None` if it is bad or has a `{:p}`, whose address a message
/// does not carry.
pub fn parse(template: &str) -> Option<Vec<Piece<'_>>> {
    let mut parser = Parser { rest: template, next_position: 0 };
    let mut pieces = Vec::new();
    while !parser.rest.is_empty() {
        pieces.push(if parser.eat("{{") {
            Piece::Text("{")
        } else if parser.eat("}}") {
            Piece::Text("}")
        } else if parser.eat("{") {
            Piece::Placeholder(parser.placeholder()?)
        } else {
            Piece::Text(parser.take_while(|c| c != '{' && c != '}')?)
        });
    }
    Some(pieces)
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    rest: &'a str,
    /// The argument that the next `{}` or `.*` takes.
    next_position: usize,
}

impl<'a> Parser<'a> {
    /// Reads up to and including the closing brace.
    fn placeholder(&mut self) -> Option<Placeholder<'a>> {
        let value = self.argument();
        self.rest = self.rest.trim_start();
        let has_options = self.eat(":");
        if !has_options && !self.rest.starts_with('}') {
            return None;
        }
        let mut chars = self.rest.chars();
        let fill = chars.next().filter(|_| chars.as_str().starts_with(['<', '^', '>']));
        // In `{}>`, the brace is no fill character, and in `{:}>5}` it is one.
        let fill = fill.filter(|_| has_options);
        if fill.is_some() {
            self.rest = chars.as_str();
        }
        let align = self.choose([("<", Align::Left), ("^", Align::Centre), (">", Align::Right)]);
        let plus = self.choose([("+", true), ("-", false)]).unwrap_or(false);
        let alternate = self.eat("#");
        let zero = !self.rest.starts_with("0$") && self.eat("0");
        let width = self.count();
        let precision = match (self.eat(".*"), self.eat(".")) {
            (true, false) => Some(Count::In(self.next_argument())),
            (false, true) => Some(self.count()?),
            (false, false) => None,
            (true, true) => return None,
        };
        let style = self.choose([
            ("?", Style::Debug),
            ("x?", Style::LowerDebugHex),
            ("X?", Style::UpperDebugHex),
            ("x", Style::LowerHex),
            ("X", Style::UpperHex),
            ("o", Style::Octal),
            ("b", Style::Binary),
            ("e", Style::LowerExp),
            ("E", Style::UpperExp),
        ]);
        self.rest = self.rest.trim_start().strip_prefix('}')?;
        let value = value.unwrap_or_else(|| self.next_argument());
        let (fill, style) = (fill.unwrap_or(' '), style.unwrap_or(Style::Display));
        Some(Placeholder { value, fill, align, plus, alternate, zero, width, precision, style })
    }

    fn count(&mut self) -> Option<Count<'a>> {
        let mut ahead = *self;
        if let Some(argument) = ahead.argument().filter(|_| ahead.eat("$")) {
            *self = ahead;
            return Some(Count::In(argument));
        }
        self.take_while(|c| c.is_ascii_digit())?.parse().ok().map(Count::Is)
    }

    fn argument(&mut self) -> Option<Argument<'a>> {
        match self.take_while(|c| c.is_ascii_digit()) {
            Some(digits) => digits.parse().ok().map(Argument::At),
            None => self.take_while(|c| c.is_alphanumeric() || c == '_').map(Argument::Named),
        }
    }

    fn next_argument(&mut self) -> Argument<'a> {
        self.next_position += 1;
        Argument::At(self.next_position - 1)
    }

    fn choose<T, const N: usize>(&mut self, choices: [(&str, T); N]) -> Option<T> {
        choices.into_iter().find(|(text, _)| self.eat(text)).map(|(_, meaning)| meaning)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    /// The longest start whose characters are all `wanted`, unless it is empty.
    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> Option<&'a str> {
        let end = self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len());
        let taken;
        (taken, self.rest) = self.rest.split_at(end);
        (end > 0).then_some(taken)
    }
}
