//! What an array may do with its elements.

use std::marker::PhantomData;

/// The second parameter of [`Array`](crate::Array): whether it owns its elements or borrows them.
pub trait Access: sealed::Sealed {}

/// An [`Access`] that allows writing.
pub trait Writable: Access {}

/// The array owns its elements.
pub enum Owned {}

/// It is an [`ArrayView`](crate::ArrayView).
pub struct Shared<'a>(PhantomData<&'a ()>);

/// It is an [`ArrayViewMut`](crate::ArrayViewMut).
pub struct Exclusive<'a>(PhantomData<&'a mut ()>);

impl Access for Owned {}
impl Access for Shared<'_> {}
impl Access for Exclusive<'_> {}

impl Writable for Owned {}
impl Writable for Exclusive<'_> {}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::Owned {}
    impl Sealed for super::Shared<'_> {}
    impl Sealed for super::Exclusive<'_> {}
}
