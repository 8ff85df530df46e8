//! `print!` and `println!` on the GPU, through the driver's `printf`.

use core::fmt::{self, Write};

/// A line up to this long is printed by one call, so it is not interleaved with other threads'
/// text.
const CAPACITY: usize = 255;

struct Buffer {
    bytes: [u8; CAPACITY + 1],
    len: usize,
}

impl Buffer {
    fn flush(&mut self) {
        self.bytes[self.len.min(CAPACITY)] = 0;
        self.len = 0;
        let arguments = [self.bytes.as_ptr()];
        // SAFETY: the format takes one NUL-terminated string, and the buffer was terminated above.
        unsafe { core::arch::nvptx::vprintf(c"%s".as_ptr().cast(), arguments.as_ptr().cast()) };
    }
}

impl Write for Buffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes().filter(|&byte| byte != 0) {
            if self.len >= CAPACITY {
                self.flush();
            }
            self.bytes[self.len] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

#[doc(hidden)]
pub fn print(text: fmt::Arguments<'_>) {
    let mut buffer = Buffer { bytes: [0; _], len: 0 };
    // The buffer never fails, and what a failing `Display` wrote so far is still worth seeing.
    let _ = buffer.write_fmt(text);
    buffer.flush();
}
