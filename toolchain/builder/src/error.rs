use std::io;
use std::path::{Path, PathBuf};

use ferrokern_abi::{Arch, UnknownArch};

use crate::toolchain::VERSION;

/// Why kernels could not be built.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The pinned compiler is not installed.
    #[error(
        "compiling kernels needs Rust {VERSION}, which was not found. Install it with:\n    \
         rustup toolchain install {VERSION} --profile minimal --component rust-src"
    )]
    NoToolchain,
    /// The sources of `core` are not there, and could not be installed.
    #[error(
        "compiling kernels needs the sources of Rust's core library. {0}\nInstall them with:\n    \
         rustup component add rust-src --toolchain {VERSION}\n\
         or set FERROKERN_RUST_SRC to a copy of their `library` folder"
    )]
    NoRustSrc(String),
    /// There is no folder for the cache.
    #[error("there is no folder for ferrokern's cache: set FERROKERN_CACHE_DIR or HOME")]
    NoCache,
    /// The name is not that of a supported architecture.
    #[error("unknown GPU architecture `{name}`; expected one of {known}")]
    Arch {
        /// What was asked for.
        name: String,
        /// What is supported.
        known: String,
    },
    /// A compiler refused the code, or failed.
    #[error("{step} failed:\n{output}")]
    Compile {
        /// What was being done.
        step: String,
        /// The compiler's output.
        output: String,
    },
    /// A compiler took too long, and was stopped.
    #[error(
        "{step} was stopped at the time limit of {limit:?}; FERROKERN_COMPILE_TIMEOUT sets it, in seconds"
    )]
    TimeLimit {
        /// What was being done.
        step: String,
        /// How long it was given.
        limit: std::time::Duration,
    },
    /// A build failed, and a folder that it writes to is full, or nearly so.
    #[error(
        "no space left in {}: only {} KiB are free. Make room there, or set {setting} to another \
         folder.\n{cause}",
        folder.display(),
        free >> 10
    )]
    NoSpace {
        /// The folder.
        folder: PathBuf,
        /// The bytes that are free in it.
        free: u64,
        /// The name of the setting that chooses the folder.
        setting: &'static str,
        /// How the build failed.
        cause: Box<Error>,
    },
    /// The caller asked to stop.
    #[error("compiling was interrupted")]
    Interrupted,
    /// An argument or a setting is invalid.
    #[error("{0}")]
    Invalid(String),
    /// A file could not be used, or a program not started.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file or program.
        path: PathBuf,
        /// The operating system's error.
        source: io::Error,
    },
}

impl From<UnknownArch> for Error {
    fn from(error: UnknownArch) -> Self {
        Self::Arch { name: error.name, known: Arch::target_names() }
    }
}

/// A build script's `unwrap` or `?` prints this form, so it is the readable one.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

pub trait At<T> {
    /// Names the file that an I/O error is about.
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|source| Error::Io { path: path.as_ref().to_owned(), source })
    }
}
