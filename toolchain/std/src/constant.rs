/// A kernel parameter that is passed by value and read in place, from the launch's parameter
/// memory.
///
/// An ordinary by-value parameter is copied to each thread's stack when it is indexed at run time
/// or when its address is taken. A `Constant` never is, so it suits tables and tensor maps. This
/// is CUDA's `__grid_constant__`.
#[repr(transparent)]
pub struct Constant<'launch, T>(&'launch T);

impl<'launch, T> Constant<'launch, T> {
    /// Wraps `value`, to call a kernel as an ordinary function.
    pub const fn new(value: &'launch T) -> Self {
        Self(value)
    }
}

impl<T> core::ops::Deref for Constant<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.0
    }
}
