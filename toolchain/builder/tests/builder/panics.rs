//! A panic is cheap, and ends only its own thread.

use ferrokern_abi::{FaultRecord, Ticket};

use crate::ptx::kernel;

const CAN_PANIC: [&str; 2] = ["checked_lookup", "formatted_panic"];

#[test]
fn a_panic_needs_no_stack_and_no_formatting() {
    for ptx in CAN_PANIC.map(kernel) {
        ptx.assert_lacks(".local");
        let functions: Vec<_> = ptx.0.lines().filter(|line| line.starts_with(".func")).collect();
        assert!(
            functions.iter().all(|line| line.contains("ferrokern_report_panic")),
            "{functions:?}"
        );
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
fn only_a_comment_names_the_ticket_so_that_any_loader_can_launch_it() {
    for ptx in CAN_PANIC.map(kernel) {
        let uses: Vec<_> = ptx.0.lines().filter(|line| line.contains(Ticket::PARAMETER)).collect();
        assert!(!uses.is_empty());
        assert!(
            uses.iter().all(|line| line.trim_start().starts_with(Ticket::DISABLED)),
            "{uses:?}"
        );
    }
}

#[test]
fn a_kernel_that_cannot_panic_has_no_fault_record() {
    kernel("total_lookup").assert_lacks(FaultRecord::SYMBOL);
}
