//! A shared library of kernels, and where its machine code lies.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use ferrokern_abi::sim::{self, Statics};

/// A loaded library of kernels, whose threads can be preempted and discarded.
#[derive(Debug)]
pub struct Library {
    pub(crate) exports: sim::Library,
    pub(crate) code: Range<usize>,
    /// The code of the C library, which has `memcpy` and `memset`.
    pub(crate) c_code: Range<usize>,
}

// SAFETY: the only data pointer is the address of the statics. Only a launch dereferences it, and
// its caller guarantees exclusive access.
unsafe impl Send for Library {}
// SAFETY: no field ever changes, and only a launch with exclusive access dereferences the statics'
// address.
unsafe impl Sync for Library {}

impl Library {
    /// # Safety
    /// `exports` must come from a library that was built with this version of `ferrokern-std`, and
    /// that is never unloaded.
    pub unsafe fn new(exports: sim::Library) -> Self {
        let code = segment_around((exports.preempt as *const ()).addr());
        Self { exports, code, c_code: segment_around((libc::memmove as *const ()).addr()) }
    }

    /// The memory of its shared statics.
    pub fn statics(&self) -> Statics {
        self.exports.statics
    }

    /// The address that the library's file gives to the byte at `address`, if that is one of its own.
    pub(crate) fn in_file(&self, address: usize) -> Option<usize> {
        let file = file_around(address).filter(|file| file.segments.contains(&self.code))?;
        Some(address - file.base)
    }

    /// The memory of its thread-local variables. It is empty until this thread has used one.
    pub(crate) fn thread_locals(&self) -> Range<usize> {
        file_around(self.code.start).and_then(|file| file.thread_locals).unwrap_or_default()
    }
}

/// The address range of the loaded ELF segment that contains `address`.
fn segment_around(address: usize) -> Range<usize> {
    let mut segments = loaded_files().into_iter().flat_map(|file| file.segments);
    segments.find(|segment| segment.contains(&address)).unwrap_or(address..address)
}

fn file_around(address: usize) -> Option<LoadedFile> {
    loaded_files().into_iter().find(|file| file.segments.iter().any(|it| it.contains(&address)))
}

/// Where the dynamic loader has put an ELF file.
struct LoadedFile {
    /// What it has added to each of the file's addresses.
    base: usize,
    segments: Vec<Range<usize>>,
    /// The calling thread's copy of its thread-local variables, if that has been allocated.
    thread_locals: Option<Range<usize>>,
}

fn loaded_files() -> Vec<LoadedFile> {
    /// # Safety
    /// `file` must come from `dl_iterate_phdr`, and `all` must point at a `Vec<LoadedFile>`.
    unsafe extern "C" fn visit(file: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes one file, and `all` is the vector that is passed below.
        let (file, all) = unsafe { (&*file, &mut *all.cast::<Vec<LoadedFile>>()) };
        // SAFETY: the file has this many program headers.
        let headers = (0..file.dlpi_phnum.into()).map(|i| unsafe { *file.dlpi_phdr.add(i) });
        let of_type = |kind| headers.clone().filter(move |header| header.p_type == kind);
        let range = |start: usize, size: u64| start..start + size as usize;
        let (base, locals) = (file.dlpi_addr as usize, file.dlpi_tls_data.addr());
        let segments = of_type(libc::PT_LOAD)
            .map(|header| range(base.wrapping_add(header.p_vaddr as usize), header.p_memsz));
        let thread_locals =
            of_type(libc::PT_TLS).find(|_| locals != 0).map(|header| range(locals, header.p_memsz));
        all.push(LoadedFile { base, segments: segments.collect(), thread_locals });
        0
    }
    let mut all = Vec::<LoadedFile>::new();
    // SAFETY: `visit` expects a pointer to such a vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut all).cast()) };
    all
}
