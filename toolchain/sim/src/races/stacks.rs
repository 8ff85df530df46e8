//! The call stacks of accesses. An access is often made by a function of `core`, and only its
//! callers lead to a line of the kernel.

use std::ops::Range;

use rustc_hash::FxHashMap;

/// Gives each distinct call stack a number.
#[derive(Default)]
pub struct CallStacks {
    numbers: FxHashMap<Box<[usize]>, u32>,
    /// This is kept so that finding a known stack allocates nothing.
    buffer: Vec<usize>,
}

impl CallStacks {
    /// Follows the frame pointers from `frame` for as long as they return into `code`.
    ///
    /// # Safety
    /// `stack` must be readable.
    pub unsafe fn capture(
        &mut self,
        mut frame: usize,
        stack: Range<usize>,
        code: &Range<usize>,
    ) -> u32 {
        /// This bounds the cost of each access in a deep recursion.
        const DEEPEST: usize = 32;
        self.buffer.clear();
        // A function that was compiled without frame pointers may leave any number in their place.
        let frames = stack.start..=stack.end - size_of::<[usize; 2]>();
        while frames.contains(&frame) && self.buffer.len() < DEEPEST {
            let record = std::ptr::with_exposed_provenance::<[usize; 2]>(frame);
            // SAFETY: both words are within the stack.
            let [outer, return_address] = unsafe { record.read_unaligned() };
            if !code.contains(&return_address) {
                break;
            }
            self.buffer.push(return_address);
            frame = outer;
        }
        self.numbers.get(&self.buffer[..]).copied().unwrap_or_else(|| {
            let number = self.numbers.len() as u32;
            self.numbers.insert(self.buffer[..].into(), number);
            number
        })
    }

    /// The return addresses of the stack with this number.
    pub fn get(&self, number: u32) -> &[usize] {
        self.numbers.iter().find(|(_, it)| **it == number).map_or(&[], |(stack, _)| stack)
    }
}
