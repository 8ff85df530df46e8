//! GPU architectures.
//!
//! The link step includes this file by its path, so it uses nothing else of this crate.

use alloc::string::{String, ToString};
use core::fmt;
use core::str::FromStr;

/// A GPU architecture, such as `sm_80`. Code for it also runs on later ones, unless its name ends in
/// `a`. Later architectures compare greater, and `sm_90a` comes just after `sm_90`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    number: u32,
    is_exact: bool,
}

impl Arch {
    /// Turing, the oldest that ferrokern supports.
    pub const SM_75: Self = Self::new(75);
    /// Ampere.
    pub const SM_80: Self = Self::new(80);
    /// Hopper, without the instructions that later GPUs lack.
    pub const SM_90: Self = Self::new(90);
    /// Hopper with all of its instructions, such as `wgmma`.
    pub const SM_90A: Self = Self { number: 90, is_exact: true };

    /// The architectures that kernels can be compiled for: those of PTX 8.0, from Turing on.
    const TARGETS: [Self; 7] = [
        Self::SM_75,
        Self::SM_80,
        Self::new(86),
        Self::new(87),
        Self::new(89),
        Self::SM_90,
        Self::SM_90A,
    ];

    /// The architecture of a GPU, from its compute capability: 90 for 9.0.
    #[doc(hidden)]
    pub const fn new(number: u32) -> Self {
        Self { number, is_exact: false }
    }

    /// Reads any name of the form `sm_80` or `sm_90a`, even that of a GPU that is newer than the
    /// compiler. [`str::parse`] accepts only the architectures that kernels can be compiled for.
    #[doc(hidden)]
    pub fn from_name(name: &str) -> Option<Self> {
        let rest = name.strip_prefix("sm_")?;
        let digits = rest.strip_suffix('a').unwrap_or(rest);
        Some(Self { number: digits.parse().ok()?, is_exact: digits != rest })
    }

    /// The compute capability without its point: 90 for both `sm_90` and `sm_90a`.
    #[doc(hidden)]
    pub const fn number(self) -> u32 {
        self.number
    }

    /// Whether code for this architecture runs on a GPU of the architecture `gpu`.
    #[doc(hidden)]
    pub const fn runs_on(self, gpu: Self) -> bool {
        if self.is_exact { self.number == gpu.number } else { self.number <= gpu.number }
    }

    /// The most shared memory that a block can have on a GPU of this architecture, if that is less than on
    /// Hopper.
    #[doc(hidden)]
    pub const fn shared_limit(self) -> Option<usize> {
        match self.number {
            75 => Some(64 << 10),
            80 | 87 => Some(163 << 10),
            86 | 89 => Some(99 << 10),
            _ => None,
        }
    }

    /// The names of the architectures that kernels can be compiled for, as a list for a message.
    #[doc(hidden)]
    pub fn target_names() -> String {
        Self::TARGETS.map(|target| target.to_string()).join(", ")
    }
}

impl Default for Arch {
    /// `sm_75`, the oldest.
    fn default() -> Self {
        Self::SM_75
    }
}

impl FromStr for Arch {
    type Err = UnknownArch;

    fn from_str(name: &str) -> Result<Self, UnknownArch> {
        let target = Self::TARGETS.into_iter().find(|target| target.to_string() == name);
        target.ok_or_else(|| UnknownArch { name: name.into() })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}{}", self.number, if self.is_exact { "a" } else { "" })
    }
}

/// The error for an architecture that kernels cannot be compiled for.
#[non_exhaustive]
pub struct UnknownArch {
    /// The name that was given.
    pub name: String,
}

impl fmt::Display for UnknownArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let known = Arch::target_names();
        write!(f, "unknown GPU architecture `{}`; expected one of {known}", self.name)
    }
}

/// A build script's `unwrap` or `?` prints this form, so it is the readable one.
impl fmt::Debug for UnknownArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for UnknownArch {}
