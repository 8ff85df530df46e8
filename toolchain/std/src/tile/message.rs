//! An error message with numbers in it, for a constant, which cannot use `format!`.

pub(super) struct Message {
    bytes: [u8; 128],
    len: usize,
}

impl Message {
    pub const fn new() -> Self {
        Self { bytes: [0; _], len: 0 }
    }

    pub const fn text(mut self, text: &str) -> Self {
        self.bytes
            .split_at_mut(self.len)
            .1
            .split_at_mut(text.len())
            .0
            .copy_from_slice(text.as_bytes());
        self.len += text.len();
        self
    }

    pub const fn number(self, number: usize) -> Self {
        let mut longer = if number < 10 { self } else { self.number(number / 10) };
        longer.bytes[longer.len] = b'0' + (number % 10) as u8;
        longer.len += 1;
        longer
    }

    pub const fn as_str(&self) -> &str {
        match core::str::from_utf8(self.bytes.split_at(self.len).0) {
            Ok(text) => text,
            Err(_) => unreachable!(),
        }
    }
}
