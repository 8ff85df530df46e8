/// The order in which blocks, and the threads of a block, are run. A GPU guarantees no order, so a
/// kernel whose result depends on it has a race.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// By increasing linear index.
    #[default]
    Forward,
    /// By decreasing linear index.
    Backward,
    /// In strides that depend on this seed.
    Scattered(u64),
}

impl Order {
    /// The first of `count` indices, and the step from each to the next, modulo `count`.
    pub(crate) fn stride(self, count: u64) -> (u64, u64) {
        match self {
            _ if count < 2 => (0, 1),
            Self::Forward => (0, 1),
            Self::Backward => (count - 1, count - 1),
            Self::Scattered(seed) => {
                let mixed = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                // A step that is coprime with the count visits every index.
                let step = ((mixed >> 32) % count..).find(|&step| gcd(step, count) == 1);
                ((mixed >> 8) % count, step.unwrap_or(1) % count)
            }
        }
    }

    /// Yields each index in `0..count` once, in this order.
    pub(crate) fn turns(self, count: u64) -> impl Iterator<Item = u64> {
        let (first, step) = self.stride(count);
        let next = move |&turn: &u64| {
            Some(if turn >= count - step { turn - (count - step) } else { turn + step })
        };
        std::iter::successors((count > 0).then_some(first), next).take(count as usize)
    }
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use super::Order;

    #[test]
    fn every_order_gives_each_rank_one_turn() {
        for order in
            [Order::Forward, Order::Backward].into_iter().chain((0..9).map(Order::Scattered))
        {
            for count in [0, 1, 2, 6, 32, 255, 1024] {
                let mut turns: Vec<_> = order.turns(count).collect();
                turns.sort_unstable();
                assert_eq!(turns, (0..count).collect::<Vec<_>>(), "{order:?}");
            }
        }
        assert_eq!(Order::Backward.turns(3).collect::<Vec<_>>(), [2, 1, 0]);
    }
}
