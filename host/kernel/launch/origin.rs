//! Where a program's kernels come from.

use std::path::Path;

use ferrokern_abi::sim;

/// Where a program's code for `cpu` and `sim` comes from.
#[derive(PartialEq)]
pub enum Origin {
    /// There is only PTX, so it runs only on a GPU.
    Ptx,
    /// The code for the CPU is compiled from these when it is needed.
    #[cfg(feature = "jit")]
    Sources {
        sources: ferrokern_builder::Sources,
        /// The built-in engines, if the sources are a closure's kernels.
        library: Option<&'static ferrokern_builder::Library>,
    },
    /// A build script has compiled it, from sources in `folder`.
    Built { on_cpu: [&'static [u8]; 2], folder: &'static str },
    /// It is one built-in kernel, whose code for the CPU is a part of this library.
    Builtin(Linked),
}

/// The entry point of a built-in kernel on the CPU, if the feature `sim` is on.
#[derive(Clone, Copy)]
pub struct Linked(pub Option<sim::Entry>);

/// The kernel's PTX settles which entry point it is, and functions' addresses cannot be compared.
impl PartialEq for Linked {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Origin {
    /// Whether a panic of the `kernel` of this name means that the caller has passed an index that is out of range.
    pub(super) fn checks_indices(&self, kernel: &str) -> bool {
        matches!(self, Self::Builtin(_)) && kernel.starts_with("index_")
    }

    pub(super) fn folder(&self) -> Option<&Path> {
        match self {
            #[cfg(feature = "jit")]
            Self::Sources { sources, .. } => sources.folder(),
            Self::Built { folder, .. } => Some(folder.as_ref()),
            Self::Ptx | Self::Builtin(_) => None,
        }
    }
}
