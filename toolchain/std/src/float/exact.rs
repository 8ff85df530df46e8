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
