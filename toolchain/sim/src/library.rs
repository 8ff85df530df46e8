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
}

/// The address range of the loaded ELF segment that contains `address`.
fn segment_around(address: usize) -> Range<usize> {
    /// # Safety
    /// `object` must come from `dl_iterate_phdr`, and `found` must point at a `Range<usize>`.
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes one object, and `found` is the range that is passed below.
        let (object, found) = unsafe { (&*object, &mut *found.cast::<Range<usize>>()) };
        // SAFETY: the object has this many program headers.
        let headers = (0..object.dlpi_phnum.into()).map(|i| unsafe { *object.dlpi_phdr.add(i) });
        let segment = headers
            .filter(|header| header.p_type == libc::PT_LOAD)
            .map(|header| (object.dlpi_addr.wrapping_add(header.p_vaddr), header.p_memsz))
            .map(|(start, size)| start as usize..(start + size) as usize)
            .find(|segment| segment.contains(&found.start));
        segment.map(|segment| *found = segment).is_some().into()
    }
    let mut found = address..address;
    // SAFETY: `visit` expects a pointer to a `Range<usize>`, and `found` outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut found).cast()) };
    found
}
