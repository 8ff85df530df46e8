//! Finds out which of the tools for compiling kernels are installed, and installs the rest.

use std::path::PathBuf;

use crate::cache::Cache;
use crate::linker::{self, Linker};
use crate::process::{self, Supervision};
use crate::toolchain::{Toolchain, VERSION, on_path, without_installing};
use crate::{Arch, Error, Result, Target, device_library, disk, sysroot};

/// What this machine has for compiling kernels.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Installation {
    /// The folder of the pinned compiler, if it is installed.
    pub rust: Option<PathBuf>,
    /// The cache's folder, which may not exist yet. `None` if nothing says where it should be.
    pub cache: Option<PathBuf>,
    /// Whether [`set_up`] has nothing left to build.
    pub is_set_up: bool,
}

impl Installation {
    /// The only version of Rust that compiles kernels.
    pub const RUST_VERSION: &str = VERSION;

    /// Examines the machine, without changing anything.
    pub fn inspect() -> Self {
        let cache = Cache::locate().ok();
        let needed = [sysroot::entry_name(), linker::entry_name(), device_library::entry_name()];
        Self {
            rust: Toolchain::find().ok().map(|toolchain| toolchain.root),
            is_set_up: cache
                .as_ref()
                .is_some_and(|it| needed.iter().all(|name| it.has_entry(name))),
            cache: cache.map(|cache| cache.root().into()),
        }
    }
}

/// Does all the one-time work of a first compile, so that later compiles need no network. Unlike a
/// compile, it also has rustup install the pinned compiler. `interrupted` is polled, and stops the
/// work when it returns true.
pub fn set_up(interrupted: fn() -> bool) -> Result<()> {
    process::supervised(Supervision::new(interrupted)?, || {
        let toolchain = match Toolchain::find() {
            Err(Error::NoToolchain) => install_rust().and_then(|()| Toolchain::find()),
            found => found,
        }?;
        let cache = Cache::locate()?;
        Linker::get(&toolchain, &cache)?;
        sysroot::get(&toolchain, &cache)?;
        device_library::compiled(&toolchain, &cache, Target::Gpu(Arch::default())).map(drop)
    })
    .map_err(|error| disk::explain(error, None))
}

fn install_rust() -> Result<()> {
    // Even `rustup --version` runs the working directory's toolchain, and may install it.
    if on_path("rustup").is_empty() {
        return Err(Error::NoToolchain);
    }
    process::announce(&format!("installing Rust {VERSION}, with rustup"));
    let mut rustup = without_installing("rustup");
    rustup.args(["toolchain", "install", VERSION, "--profile=minimal", "--component=rust-src"]);
    process::run("rustup toolchain install", rustup.arg("--no-self-update")).map(drop)
}
