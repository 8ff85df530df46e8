//! `print!` and `println!`, for kernels that the builder compiles. Each sends the host one of the
//! messages that [`ferrokern_abi::print`] describes.

mod encode;

use core::fmt::{self, Write};

use encode::Encode;
pub use encode::Values;
use ferrokern_abi::print::Tag;

#[cfg(ferrokern_loaded)]
use crate::entry::loaded::Message;
#[cfg(target_os = "cuda")]
use crate::platform::print::{self as driver, Message};

/// Prints to the host's standard output, at the latest when the host next waits for the launch.
///
/// Numbers, `bool`, `char`, strings and `Dim3` are formatted on the host, and so are arrays, slices,
/// tuples and options of them. Any other argument brings all of `core::fmt` into the kernel.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => { $crate::entry::expand_print!($crate "" $($text)*) };
}

/// Like [`print!`], but adds a newline.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($text:tt)*) => { $crate::entry::expand_print!($crate "\n" $($text)*) };
}

/// Prints either `template` with its `values`, or `text` and `ending`, which come to the same. The
/// choice is a constant, so the other is dead code.
#[inline(always)]
pub fn print<T>(template: &str, values: T, text: fmt::Arguments<'_>, ending: &str) {
    let formats_on_host = cfg_select! {
        target_os = "cuda" => driver::FERROKERN_FORMATS_ON_HOST != 0,
        _ => true,
    };
    if <T as Encode>::IS_KNOWN && formats_on_host {
        print_values(template, values);
    } else {
        print_text(text, ending);
    }
}

#[inline(never)]
fn print_values<T>(template: &str, values: T) {
    #[cfg(target_os = "cuda")]
    if !driver::is_loaded_by_ferrokern() {
        return driver::print_unformatted(template);
    }
    let mut message = Message::new();
    template.encode(&mut message);
    values.encode(&mut message);
    message.send();
}

/// Formats in the kernel. What a failing `Display` has written so far is still worth seeing.
#[inline(never)]
pub fn print_text(text: fmt::Arguments<'_>, ending: &str) {
    #[cfg(target_os = "cuda")]
    if !driver::is_loaded_by_ferrokern() {
        return driver::print(text, ending);
    }
    let mut message = Message::new();
    message.put(&[Tag::Text as u8]);
    let _ = message.write_fmt(text);
    message.put(ending.as_bytes());
    message.send();
}

impl Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.put(text.as_bytes());
        Ok(())
    }
}
