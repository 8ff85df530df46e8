//! The generic constants that a call gives.

use super::{ConstValue, Kernel};

/// A generic constant that a call gives: its position among the generic parameters, and its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Choice(pub(super) usize, pub(super) ConstValue);

impl Choice {
    pub(crate) fn new(position: usize, value: ConstValue) -> Self {
        Self(position, value)
    }

    /// Whether `instance` has this value.
    pub(super) fn holds_for(self, instance: Kernel) -> bool {
        value_of(instance, self.0) == Some(self.1)
    }

    /// Whether it overrides a constant that `instance` lists in `tune(...)`.
    pub(super) fn overrides_tuning(self, instance: Kernel) -> bool {
        instance.signature().generics[self.0].is_tuned
    }
}

/// The value of the generic parameter at `position`, unless that is a type.
pub fn value_of(instance: Kernel, position: usize) -> Option<ConstValue> {
    instance.signature().generics.get(position)?.value
}
