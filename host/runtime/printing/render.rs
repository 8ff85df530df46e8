//! Formats a kernel's values, with the same code of `core::fmt` that the kernel would have called.

use std::fmt::{self, Binary, Debug, Display, Formatter, LowerExp, LowerHex, Octal};
use std::fmt::{UpperExp, UpperHex, Write};
use std::iter::repeat_n;

use ferrokern_abi::print::{Align, Count, Piece, Placeholder, Style, Tag, parse};

use super::decode::{Decoder, Value};

/// What a message prints.
pub fn text_of(message: &[u8]) -> String {
    if let Some(text) = message.strip_prefix(&[Tag::Text as u8]) {
        return String::from_utf8_lossy(text).into();
    }
    // `core::fmt` panics at some precisions, and that must not end the thread that reads a GPU's ring.
    let text = std::panic::catch_unwind(|| fill_in(Decoder(message))).ok().flatten();
    text.unwrap_or_else(|| {
        "[ferrokern: what a kernel printed here could not be formatted]\n".into()
    })
}

fn fill_in(mut message: Decoder<'_>) -> Option<String> {
    let Value::Str(template) = message.value()? else { return None };
    let mut text = String::new();
    for piece in parse(template)? {
        match piece {
            Piece::Text(literal) => text += literal,
            Piece::Placeholder(options) => {
                let width = count(options.width, &mut message)?.unwrap_or(0);
                let precision = count(options.precision, &mut message)?;
                let (field, value) = (Field { options, width, precision }, message.value()?);
                let shown = field.show(&value);
                match options.alternate {
                    true => write!(text, "{shown:#?}").ok()?,
                    false => write!(text, "{shown:?}").ok()?,
                }
            }
        }
    }
    Some(text)
}

/// The inner `None` says that the placeholder has no such count.
fn count(count: Option<Count<'_>>, message: &mut Decoder<'_>) -> Option<Option<usize>> {
    Some(match count {
        None => None,
        Some(Count::Is(number)) => Some(number.into()),
        Some(Count::In(_)) => match message.value()? {
            Value::Unsigned(number) => Some(u16::try_from(number).ok()?.into()),
            _ => return None,
        },
    })
}

/// A placeholder whose width and precision are known.
struct Field<'a> {
    options: Placeholder<'a>,
    width: usize,
    precision: Option<usize>,
}

/// Calls the method of the trait that `$style` names, if it is one of these.
macro_rules! in_style {
    ($style:expr, $value:expr, $f:expr, [$($name:ident)*], $otherwise:expr) => {
        match $style {
            $(Style::$name => $name::fmt($value, $f),)*
            _ => $otherwise,
        }
    };
}

impl Field<'_> {
    /// Lays out lists and tuples, for which only `#` matters. The other options apply to each item.
    fn show(&self, value: &Value<'_>) -> impl Debug {
        fmt::from_fn(move |f| self.write(value, f))
    }

    fn write(&self, value: &Value<'_>, f: &mut Formatter<'_>) -> fmt::Result {
        match value {
            Value::List(items) => {
                f.debug_list().entries(items.iter().map(|item| self.show(item))).finish()
            }
            Value::Tuple(items) if !items.is_empty() => {
                let mut tuple = f.debug_tuple("");
                items.iter().fold(&mut tuple, |tuple, item| tuple.field(&self.show(item))).finish()
            }
            Value::Option(Some(item)) => f.debug_tuple("Some").field(&self.show(item)).finish(),
            Value::Dim3(dim) if self.options.style != Style::Display => {
                let [x, y, z] = [dim.x, dim.y, dim.z].map(|axis| Value::Unsigned(axis.into()));
                let [x, y, z] = [&x, &y, &z].map(|axis| self.show(axis));
                f.debug_struct("Dim3").field("x", &x).field("y", &y).field("z", &z).finish()
            }
            _ => f.write_str(&self.padded(value)?),
        }
    }

    /// Stable Rust cannot choose a fill character at run time. So `core::fmt` pads with spaces, which
    /// shows how much padding this value gets and on which side, and the fill takes their place.
    fn padded(&self, value: &Value<'_>) -> Result<String, fmt::Error> {
        let wide = self.with_flags(value, self.width)?;
        let is_text =
            matches!(value, Value::Str(_) | Value::Char(_) | Value::Bool(_) | Value::Tuple(_));
        if self.width == 0 || (self.options.zero && !is_text) {
            return Ok(wide);
        }
        let text = self.with_flags(value, 0)?;
        let padding = wide.len() - text.len();
        let before = match self.options.align {
            Some(Align::Left) => 0,
            Some(Align::Centre) => padding / 2,
            None if is_text => 0,
            Some(Align::Right) | None => padding,
        };
        let fill = |count| repeat_n(self.options.fill, count);
        Ok(fill(before).chain(text.chars()).chain(fill(padding - before)).collect())
    }

    /// The flags too must be in a literal, so there is one for each combination.
    fn with_flags(&self, value: &Value<'_>, width: usize) -> Result<String, fmt::Error> {
        let shown = fmt::from_fn(|f| write_item(value, self.options.style, f));
        let mut text = String::new();
        macro_rules! with {
            ($flags:literal) => {
                match self.precision {
                    Some(digits) => {
                        write!(text, concat!("{:", $flags, "1$.2$}"), shown, width, digits)
                    }
                    None => write!(text, concat!("{:", $flags, "1$}"), shown, width),
                }
            };
        }
        match (self.options.plus, self.options.alternate, self.options.zero) {
            (false, false, false) => with!(""),
            (false, false, true) => with!("0"),
            (false, true, false) => with!("#"),
            (false, true, true) => with!("#0"),
            (true, false, false) => with!("+"),
            (true, false, true) => with!("+0"),
            (true, true, false) => with!("+#"),
            (true, true, true) => with!("+#0"),
        }?;
        Ok(text)
    }
}

/// Formats a value that has no parts. rustc has checked that its type has the `style`.
fn write_item(value: &Value<'_>, style: Style, f: &mut Formatter<'_>) -> fmt::Result {
    macro_rules! by {
        ($value:expr, $($name:ident)*) => {
            in_style!(style, $value, f, [Display $($name)*], Debug::fmt($value, f))
        };
    }
    match value {
        Value::Unsigned(bits) | Value::Signed(_, bits) if style == Style::LowerDebugHex => {
            LowerHex::fmt(bits, f)
        }
        Value::Unsigned(bits) | Value::Signed(_, bits) if style == Style::UpperDebugHex => {
            UpperHex::fmt(bits, f)
        }
        Value::Unsigned(number) => by!(number, LowerExp UpperExp LowerHex UpperHex Octal Binary),
        Value::Signed(number, bits) => {
            in_style!(style, bits, f, [LowerHex UpperHex Octal Binary], by!(number, LowerExp UpperExp))
        }
        Value::F16(number) => by!(number, LowerExp UpperExp LowerHex UpperHex Octal Binary),
        Value::BF16(number) => by!(number, LowerExp UpperExp LowerHex UpperHex Octal Binary),
        Value::F32(number) => by!(number, LowerExp UpperExp),
        Value::F64(number) => by!(number, LowerExp UpperExp),
        Value::Str(text) => by!(text,),
        Value::Bool(truth) => by!(truth,),
        Value::Char(character) => by!(character,),
        Value::Dim3(dim) => by!(dim,),
        // `Field::write` has dealt with those that have items.
        Value::List(_) | Value::Tuple(_) => Debug::fmt(&(), f),
        Value::Option(_) => Debug::fmt(&None::<()>, f),
    }
}
