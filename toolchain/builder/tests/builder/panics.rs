//! A panic is cheap, and ends only its own thread.

use ferrokern_abi::FaultRecord;

use crate::ptx::kernel;

const CAN_PANIC: [&str; 2] = ["checked_lookup", "formatted_panic"];

#[test]
fn a_panic_needs_no_stack_and_no_formatting() {
    for ptx in CAN_PANIC.map(kernel) {
        ptx.assert_lacks(".local");
        ptx.assert_lacks(".func");
    }
}

#[test]
fn a_panic_is_recorded_and_does_not_trap() {
    for ptx in CAN_PANIC.map(kernel) {
        let (symbol, size) = (FaultRecord::SYMBOL, size_of::<FaultRecord>());
        ptx.assert_has(&format!(".visible .global .align 8 .b8 {symbol}[{size}]"));
        ptx.assert_has("exit;");
        ptx.assert_lacks("trap");
        ptx.assert_lacks("__assertfail");
    }
}

#[test]
fn a_kernel_that_cannot_panic_has_no_fault_record() {
    kernel("total_lookup").assert_lacks(FaultRecord::SYMBOL);
}
