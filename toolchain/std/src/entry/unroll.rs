//! What `#[unroll]` wraps around a loop's iterator.
//!
//! On the GPU, each iteration calls a marker, by which the link step finds the loop and sees whether
//! it is gone; `linker/unroll.rs` has that side. On the CPU the loop stays as it is.

#[cfg(not(target_os = "cuda"))]
#[inline(always)]
pub fn unrolled<I: IntoIterator>(items: I) -> I {
    items
}

#[cfg(target_os = "cuda")]
pub use on_gpu::unrolled;

#[cfg(target_os = "cuda")]
mod on_gpu {
    use core::panic::Location;

    #[expect(improper_ctypes, reason = "the call never reaches a GPU")]
    unsafe extern "C" {
        /// Whether `iteration` is within the loop's constant bound. The link step works out that
        /// bound from `most`, and replaces the call.
        safe fn ferrokern_unroll(place: &Location<'_>, iteration: usize, most: usize) -> bool;
    }

    pub struct Unrolled<I> {
        items: I,
        place: &'static Location<'static>,
        iteration: usize,
        most: usize,
    }

    #[inline(always)]
    #[track_caller]
    pub fn unrolled<I: IntoIterator>(items: I) -> Unrolled<I::IntoIter> {
        let items = items.into_iter();
        // An iterator such as `filter` has a loop of its own. Unrolling would leave a chain of those,
        // which takes LLVM exponential time.
        let (least, most) = items.size_hint();
        let most = if most == Some(least) { least } else { usize::MAX };
        Unrolled { items, place: Location::caller(), iteration: 0, most }
    }

    impl<I: Iterator> Iterator for Unrolled<I> {
        type Item = I::Item;

        #[inline(always)]
        fn next(&mut self) -> Option<I::Item> {
            // LLVM cannot count the iterations of every iterator. It can count to this exit, as long
            // as no branch comes before it. The check folds away once the loop is unrolled.
            if !ferrokern_unroll(self.place, self.iteration, self.most) {
                let text = "the iterator of an `#[unroll]` loop is longer than its `size_hint`";
                crate::platform::panic::panic_at(self.place, text, []);
            }
            self.iteration = self.iteration.wrapping_add(1);
            self.items.next()
        }
    }
}
