//! Division by a precomputed multiplier.

use ferrokern_gpu::axes::Divisor;

#[test]
fn division_is_exact_at_the_edges() {
    let near_powers = (0..63).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    let numbers = near_powers.chain([7, 1000, 4097, 70_000, 0x1234_5678_9abc, (1 << 63) - 1]);
    for divisor in numbers.clone().filter(|&divisor| divisor > 0) {
        let last_multiple = ((1 << 63) - 1) / divisor * divisor;
        for number in numbers.clone().chain([last_multiple - 1, last_multiple]) {
            let expected = (number / divisor, number % divisor);
            assert_eq!(Divisor::new(divisor).split(number), expected, "{number} / {divisor}");
        }
    }
}

#[test]
fn division_in_32_bits_is_exact_at_the_edges() {
    let near_powers = (0..31).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + 1]);
    let numbers = near_powers.chain([7, 641, 1000, 70_000, 0x1234_5678, (1 << 31) - 1]);
    for divisor in numbers.clone().filter(|&divisor| divisor > 0) {
        let last_multiple = ((1 << 31) - 1) / divisor * divisor;
        for number in numbers.clone().chain([last_multiple - 1, last_multiple]) {
            let expected = (number / divisor, number % divisor);
            assert_eq!(Divisor::new(divisor).split_small(number), expected, "{number} / {divisor}");
        }
    }
}
