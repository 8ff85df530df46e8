//! `print!` and `println!`, for kernels that the builder compiles.

/// Prints to the host's standard output. A GPU's text appears when the host next waits for it.
#[macro_export]
macro_rules! print {
    ($($text:tt)*) => { $crate::entry::print(::core::format_args!($($text)*)) };
}

/// Like [`print!`], but adds a newline.
#[macro_export]
macro_rules! println {
    () => { $crate::print!("\n") };
    ($($text:tt)*) => { $crate::print!("{}\n", ::core::format_args!($($text)*)) };
}
