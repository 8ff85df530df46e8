//! NumPy's rules for broadcasting and for axes.

use crate::base::error::{Error, Result};
use crate::base::layout::PerAxis;

/// The shape that both broadcast to, if there is one.
pub fn broadcast(a: &[usize], b: &[usize]) -> Option<PerAxis<usize>> {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    let mut shape = PerAxis::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}

/// The position of `axis`, which counts from the end if it is negative.
pub fn axis_position(axis: isize, rank: usize) -> Result<usize> {
    let position = if axis < 0 { rank.checked_add_signed(axis) } else { Some(axis as usize) };
    position.filter(|&position| position < rank).ok_or(Error::Axis { axis, rank })
}

/// Whether `from` broadcasts to exactly `to`.
pub fn broadcasts_to(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len() && from.iter().rev().zip(to.iter().rev()).all(|(a, b)| a == b || *a == 1)
}
