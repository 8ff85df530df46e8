//! Loads kernels that were compiled for the CPU.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Condvar, Mutex};

use ferrokern_abi::signature::Signature;
use ferrokern_abi::sim::{self, Entry};
use libloading::Library;

use super::interrupt::is_interrupted;
use crate::base::fork::{PerProcess, lock};
use crate::base::{Error, Result, threads};
use crate::runtime::printing;

/// A program as a shared library. It is never unloaded, because it has installed a panic hook.
pub struct CpuLibrary {
    /// By the position of each of its kernels in the program.
    pub entries: BTreeMap<usize, Entry>,
    pub library: ferrokern_sim::Library,
    /// Whether a launch is using the shared statics.
    in_use: PerProcess<(Mutex<bool>, Condvar)>,
}

impl CpuLibrary {
    /// Loads the shared library `code`, which must have been compiled for these `kernels`. With
    /// `keep`, its file stays on disk.
    pub fn open(
        kernels: &[(usize, &Signature)],
        code: &[u8],
        keep: bool,
    ) -> std::result::Result<Self, Box<dyn std::error::Error>> {
        let folder = cfg_select! {
            feature = "jit" => ferrokern_builder::loadable_folder(),
            _ => std::env::temp_dir(),
        };
        // The dynamic loader identifies a library by its path, so each library needs a new path.
        let mut file =
            tempfile::Builder::new().prefix("kernels-").suffix(".so").tempfile_in(folder)?;
        file.write_all(code)?;
        // A debugger may read the file at any time.
        file.disable_cleanup(keep);
        // SAFETY: it was compiled from the program's sources, and ferrokern-std gives these symbols
        // these types.
        unsafe {
            let library = &*Box::leak(Box::new(Library::new(file.path())?));
            let entry = |symbol: &str| {
                library.get::<Entry>(&format!("ferrokern_kernel_{symbol}")).map(|entry| *entry)
            };
            let entries =
                kernels.iter().map(|&(index, it)| entry(&it.symbol).map(|entry| (index, entry)));
            let entries = entries.collect::<std::result::Result<_, _>>()?;
            let exports = library.get::<extern "C" fn() -> sim::Library>(sim::Library::SYMBOL)?;
            let exports = exports();
            (exports.print_to)(printing::receive);
            let library = ferrokern_sim::Library::new(exports);
            Ok(Self { entries, library, in_use: PerProcess::new() })
        }
    }

    /// Waits until no other launch uses the shared statics.
    pub fn reserve_statics(&self) -> Result<Reservation> {
        let in_use = self.in_use.get(|| Some(Default::default())).expect("it is always made");
        let reserve = |in_use: &mut bool| !std::mem::replace(in_use, true);
        match threads::wait_until((&in_use.0, &in_use.1), reserve, || !is_interrupted()) {
            true => Ok(Reservation(in_use)),
            false => Err(Error::Interrupted),
        }
    }
}

pub struct Reservation(&'static (Mutex<bool>, Condvar));

impl Drop for Reservation {
    fn drop(&mut self) {
        let (in_use, released) = self.0;
        *lock(in_use) = false;
        released.notify_one();
    }
}
