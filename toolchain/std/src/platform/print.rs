//! The two ways in which text leaves a GPU: ferrokern's [`Queue`], and under any other loader the
//! driver's `printf`.

use core::arch::asm;
use core::fmt::{self, Write};

use ferrokern_abi::print::{Chunk, Queue};

// The link step defines these.
unsafe extern "C" {
    /// It is zero in PTX from `CudaBuilder`, which must print without ferrokern's help.
    pub safe static FERROKERN_FORMATS_ON_HOST: u32;
    /// The address of the queue, which the host stores before the module's first launch.
    safe static FERROKERN_PRINT_QUEUE: u64;
}

/// ferrokern's loader makes an instruction of the comment. The answer is a constant to ptxas, so it
/// drops the way that is not taken, and its stack frame.
#[inline(always)]
pub fn is_loaded_by_ferrokern() -> bool {
    let answer: u32;
    // SAFETY: it only sets a register.
    unsafe {
        asm!(
            "mov.b32 {0}, 0;",
            "//with a ticket: mov.b32 {0}, 1;",
            out(reg32) answer,
            options(nomem, nostack),
        );
    }
    answer != 0
}

/// What one `print!` tells the host. It is sent a chunk at a time, so it may have any length.
pub struct Message(Chunk);

impl Message {
    #[inline(always)]
    pub fn new() -> Self {
        Self(Chunk::EMPTY)
    }

    #[inline(never)]
    pub fn put(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            while !self.0.try_push(byte) {
                self.send_chunk();
            }
        }
    }

    #[inline(always)]
    pub fn send(&mut self) {
        self.0.is_last = true;
        self.send_chunk();
    }

    #[inline(never)]
    fn send_chunk(&mut self) {
        // Each look at a full ring crosses PCIe, and every resident thread may be looking.
        // SAFETY: it only pauses this thread.
        let pause = || unsafe { asm!("nanosleep.u32 500000;", options(nostack)) };
        // SAFETY: the address is null, or else that of a queue which the host never frees.
        let queue = unsafe { (FERROKERN_PRINT_QUEUE as *const Queue).as_ref() };
        let stamp = queue.map_or(0, |queue| queue.send(&self.0, pause));
        self.0.restart_after(stamp);
    }
}

/// A line up to this long is printed by one call of `printf`, so it is not interleaved with other
/// threads' text.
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
            self.bytes[self.len.min(CAPACITY)] = byte;
            self.len += 1;
        }
        Ok(())
    }
}

/// Formats `text` on the GPU, and prints it through the driver.
pub fn print(text: fmt::Arguments<'_>, ending: &str) {
    let mut buffer = Buffer { bytes: [0; _], len: 0 };
    // The buffer never fails, and what a failing `Display` wrote so far is still worth seeing.
    let _ = (buffer.write_fmt(text), buffer.write_str(ending));
    buffer.flush();
}

/// This is all that another loader can get from PTX that has no formatter.
#[inline(never)]
pub fn print_unformatted(template: &str) {
    let mut buffer = Buffer { bytes: [0; _], len: 0 };
    for text in ["[to format this, load with ferrokern or build with CudaBuilder] ", template] {
        let _ = buffer.write_str(text);
    }
    buffer.flush();
}
