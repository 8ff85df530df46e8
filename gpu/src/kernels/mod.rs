//! The `#[kernel]` functions: the instances that exist, and how each must be launched.
//!
//! Most are thin wrappers around a generic function elsewhere in this crate. ferrokern's build script
//! writes a Rust function for each of them, with one argument for each generic parameter, and the
//! host chooses an instance by calling that. A type parameter named `T` becomes a `DType`, and any
//! other an enum of the parameter's name.

use ferrokern_std::prelude::{Plain, Shape1, Tile};

/// Lists a module's kernels for [`on_sim`], by the statics that `#[kernel]` defines for the CPU.
macro_rules! list_kernels {
    ($($kernel:path),* $(,)?) => {
        #[cfg(not(target_os = "cuda"))]
        pub(super) fn find(symbol: &str) -> Option<ferrokern_abi::sim::Entry> {
            let mut instances = [$(&$kernel),*].into_iter().flat_map(|kernel| kernel.instances);
            instances.find(|instance| instance.symbol == symbol).map(|instance| instance.entry)
        }
    };
}

/// The same for a module whose kernels are in modules of their own.
macro_rules! list_modules {
    ($($module:ident),* $(,)?) => {
        #[cfg(not(target_os = "cuda"))]
        pub(super) fn find(symbol: &str) -> Option<ferrokern_abi::sim::Entry> {
            None$(.or_else(|| $module::find(symbol)))*
        }
    };
}

#[forbid(unsafe_code)]
mod compact;
#[forbid(unsafe_code)]
mod count;
#[cfg(target_os = "cuda")]
mod forward_panic;
#[forbid(unsafe_code)]
mod generate;
#[forbid(unsafe_code)]
mod index;
mod map;
mod matmul;
mod matmul_hopper;
#[forbid(unsafe_code)]
mod matmul_safe;
mod reduce;
#[forbid(unsafe_code)]
mod scan;
#[forbid(unsafe_code)]
mod sort;

list_modules!(
    compact,
    count,
    generate,
    index,
    map,
    matmul,
    matmul_hopper,
    matmul_safe,
    reduce,
    scan,
    sort
);

/// The first items of a slice, and zeros after its end. A tile of a row starts anywhere, so these are scalar loads, which
/// take far less code and fewer registers than the paths of `Tile::load` for each alignment.
#[inline(always)]
fn load<T: Plain + Default, const TILE: usize>(items: &[T]) -> Tile<T, Shape1<TILE>> {
    let len = items.len().min(TILE) as u32;
    Tile::from_fn(|[i]| if (i as u32) < len { items[i] } else { T::default() })
}

/// The simulator's entry point for the instance whose name in the PTX is `symbol`.
#[cfg(not(target_os = "cuda"))]
pub fn on_sim(symbol: &str) -> Option<ferrokern_abi::sim::Entry> {
    find(symbol)
}
