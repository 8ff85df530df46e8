//! A process of its own: on a GPU, other tests wait for the same stream, and might report the panic.

use ferrokern::{Error, Result};
use launchers::{all_kinds, arrays};

#[test]
fn a_panic_is_an_error_that_names_its_place() -> Result<()> {
    let (stream, x, mut out) = arrays();
    let launched = all_kinds::areas(&stream, &x.slice(0, ..1)?, &mut out);
    let error = launched.and_then(|()| stream.synchronize()).unwrap_err();
    assert!(matches!(error, Error::KernelPanic(_)));
    assert!(error.to_string().contains("src/lib.rs:"), "{error}");
    Ok(())
}
