//! The `#[kernel]` functions: the instances that exist, and how each must be launched.
//!
//! Most are thin wrappers around a generic function elsewhere in this crate. ferrokern's build script
//! writes a Rust function for each of them, with one argument for each generic parameter, and the
//! host chooses an instance by calling that. A type parameter named `T` becomes a `DType`, and any
//! other an enum of the parameter's name.

/// Lists a module's kernels for [`on_sim`], by the statics that `#[kernel]` defines for the CPU.
macro_rules! list_kernels {
    ($($kernel:path),* $(,)?) => {
        #[cfg(not(target_os = "cuda"))]
        pub(super) static KERNELS: &[&ferrokern_std::entry::Kernel] = &[$(&$kernel),*];
    };
}

#[cfg(target_os = "cuda")]
mod forward_panic;
mod map;
mod matmul;
mod matmul_hopper;
#[forbid(unsafe_code)]
mod matmul_safe;
mod reduce;

/// The simulator's entry point for the instance whose name in the PTX is `symbol`.
#[cfg(not(target_os = "cuda"))]
pub fn on_sim(symbol: &str) -> Option<ferrokern_abi::sim::Entry> {
    let kernels = [
        map::KERNELS,
        matmul::KERNELS,
        matmul_hopper::KERNELS,
        matmul_safe::KERNELS,
        reduce::KERNELS,
    ]
    .into_iter()
    .flatten();
    let mut instances = kernels.flat_map(|kernel| kernel.instances);
    instances.find(|instance| instance.symbol == symbol).map(|instance| instance.entry)
}
