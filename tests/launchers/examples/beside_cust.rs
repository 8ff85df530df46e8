//! Calls, beside ferrokern, a function of the driver that ferrokern itself does not use.

fn main() {
    let _ = ferrokern::Device::cpu();
    let handle = |number| std::ptr::without_provenance_mut::<u8>(number);
    for _ in 0..2 {
        // SAFETY: this is run only with no driver, or with one that just looks at the numbers.
        let status = unsafe {
            cust::sys::cuLaunchCooperativeKernel(
                handle(1).cast(),
                2,
                3,
                4,
                5,
                6,
                7,
                8,
                handle(9).cast(),
                handle(10).cast(),
            )
        };
        println!("{status:?}");
    }
}
