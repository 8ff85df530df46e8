//! The environment variables that the library reads. An empty one counts as unset.

use std::path::PathBuf;

use ferrokern_abi::Arch;

use crate::base::device::DeviceKind;
use crate::base::error::{Error, Result};

fn read(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?;
    Some(value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// `FERROKERN_DEVICE`: the name of the default device.
pub fn device() -> Option<String> {
    read("FERROKERN_DEVICE")
}

impl std::str::FromStr for DeviceKind {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let ordinal = name.strip_prefix("cuda:").filter(|n| n.bytes().all(|b| b.is_ascii_digit()));
        match (name, ordinal.and_then(|digits| digits.parse().ok())) {
            ("cpu", _) => Ok(Self::Cpu),
            ("sim", _) => Ok(Self::Sim),
            ("cuda", _) => Ok(Self::Cuda(0)),
            (_, Some(ordinal)) => Ok(Self::Cuda(ordinal)),
            _ => Err(Error::Invalid(format!(
                "unknown device '{name}'; expected 'cuda', 'cuda:N', 'cpu' or 'sim'"
            ))),
        }
    }
}

/// `FERROKERN_DEBUG`: whether to build for a debugger, and to wait after each launch.
pub fn debug() -> Result<bool> {
    switch("FERROKERN_DEBUG", false)
}

/// `FERROKERN_TUNE`: whether a call without a stored result may time a kernel's candidates.
pub fn tune() -> Result<bool> {
    switch("FERROKERN_TUNE", true)
}

/// `FERROKERN_PRECOMPILE`: whether loading generates all PTX that any GPU could need.
#[cfg(feature = "jit")]
pub fn precompile() -> Result<bool> {
    switch("FERROKERN_PRECOMPILE", false)
}

fn switch(name: &str, default: bool) -> Result<bool> {
    match read(name).as_deref() {
        None => Ok(default),
        Some("0") => Ok(false),
        Some("1") => Ok(true),
        Some(text) => Err(Error::Invalid(format!("{name} must be 0 or 1, not `{text}`"))),
    }
}

/// The folder of the builder's cache. A program without the feature `jit` has no builder to ask.
pub fn cache_folder() -> Option<PathBuf> {
    let folder = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let all = folder("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    std::path::absolute(folder("FERROKERN_CACHE_DIR").or_else(|| Some(all?.join("ferrokern")))?)
        .ok()
}

/// `FERROKERN_MEMORY_LIMIT`: the most bytes to hold on each device.
pub fn memory_limit() -> Result<Option<usize>> {
    let parse = |text: String| {
        text.parse().map_err(|_| {
            Error::Invalid(format!(
                "FERROKERN_MEMORY_LIMIT must be a number of bytes, not `{text}`"
            ))
        })
    };
    read("FERROKERN_MEMORY_LIMIT").map(parse).transpose()
}

/// `FERROKERN_ARCH`: the newest architecture whose kernels may be used. It names a GPU to act like,
/// so `sm_90a` means the same as `sm_90`.
pub fn arch_limit() -> Result<Option<Arch>> {
    let parse = |text: String| {
        let arch = Arch::from_name(&text).map(|arch| Arch::new(arch.number()));
        arch.filter(|&arch| arch >= Arch::SM_75).ok_or_else(|| {
            Error::Invalid(format!(
                "FERROKERN_ARCH must be sm_75 or later, such as sm_80, not `{text}`"
            ))
        })
    };
    read("FERROKERN_ARCH").map(parse).transpose()
}
