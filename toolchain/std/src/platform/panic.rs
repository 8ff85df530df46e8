//! What a panic does on the GPU.
//!
//! A `trap` would end all CUDA work in the process, other libraries' too. So the first thread to
//! panic says where in the module's fault record, and each one that panics simply ends.

use core::panic::PanicInfo;
use core::sync::atomic::{AtomicU32, Ordering};

use ferrokern_abi::FaultRecord;

use crate::Dim3;

#[unsafe(no_mangle)]
static mut FERROKERN_FAULT: FaultRecord = FaultRecord {
    claimed: 0,
    line: 0,
    column: 0,
    file_len: 0,
    file: 0,
    block: Dim3::new(0, 0, 0),
    thread: Dim3::new(0, 0, 0),
};

#[panic_handler]
fn record_and_exit(info: &PanicInfo<'_>) -> ! {
    let record = &raw mut FERROKERN_FAULT;
    // SAFETY: only the thread that wins the swap writes the other fields. It writes scalars,
    // because a copy of the whole record would give every kernel a stack.
    unsafe {
        let claimed = AtomicU32::from_ptr(&raw mut (*record).claimed);
        if claimed.swap(1, Ordering::Relaxed) == 0 {
            if let Some(location) = info.location() {
                (*record).line = location.line();
                (*record).column = location.column();
                (*record).file = location.file().as_ptr() as u64;
                (*record).file_len = location.file().len() as u32;
            }
            (*record).block = super::block_idx();
            (*record).thread = super::thread_idx();
        }
        core::arch::asm!("exit;", options(noreturn, nostack))
    }
}
