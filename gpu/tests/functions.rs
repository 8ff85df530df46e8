//! The parts of elementwise functions that only the GPU runs.

use ferrokern_gpu::map::functions::sorted_bytes;

#[test]
fn every_pair_of_bytes_is_sorted() {
    for [a, b] in (0..=u16::MAX).map(u16::to_le_bytes) {
        assert_eq!(sorted_bytes(a, b), [a.min(b), a.max(b)]);
        let (a, b) = (a.cast_signed(), b.cast_signed());
        assert_eq!(sorted_bytes(a, b), [a.min(b), a.max(b)]);
    }
}
