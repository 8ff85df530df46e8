//! Keeps `#[kernel(fast_math)]` out of the math functions. Their range reductions compute rounding
//! errors, as in `(x + big) - big`, which reassociation would turn into zero.

/// Runs `compute` with exact arithmetic, also in a kernel that has `fast_math`.
///
/// The link step finds this function by its path, so only the link step may inline it.
#[inline(always)]
#[cfg_attr(target_os = "cuda", rustc_no_mir_inline)]
pub fn exactly<F>(compute: impl FnOnce() -> F) -> F {
    compute()
}

/// The body of the math function `$name`. Those that are single operations have nothing to protect,
/// and `fast_math` must be able to approximate the roots.
macro_rules! exact_unless_basic {
    (mul_add, $body:expr) => {
        $body
    };
    (sqrt, $body:expr) => {
        $body
    };
    (rsqrt, $body:expr) => {
        $body
    };
    (abs, $body:expr) => {
        $body
    };
    (copysign, $body:expr) => {
        $body
    };
    ($name:ident, $body:expr) => {
        $crate::float::exact::exactly(
            #[inline(always)]
            move || $body,
        )
    };
}

pub(super) use exact_unless_basic;
