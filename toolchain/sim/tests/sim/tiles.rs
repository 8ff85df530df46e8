use ferrokern_sim::{Outputs, run_with_shared};
use ferrokern_std::prelude::*;
use ferrokern_std::tile;

#[kernel]
pub fn sort_each_five(x: Tiles<i32, 1, Shape1<5>>) {
    for x in x {
        x.store(x.load().sort());
    }
}

fn sorted(block: u32, shared_bytes: u32) -> Result<[i32; 10], String> {
    let mut items = [5, -4, 3, 2, 1, 0, 9, 8, 7, 6];
    let outputs = Outputs::new(&mut items);
    let outcome = run_with_shared(1, block, shared_bytes, || sort_each_five(outputs.tiles()));
    outcome.map(|()| items).map_err(|error| error.to_string())
}

#[test]
fn a_kernel_on_tiles_runs_with_one_thread_or_with_all() {
    for block in [1, tile::THREADS as u32] {
        assert_eq!(sorted(block, 4096), Ok([-4, 1, 2, 3, 5, 0, 6, 7, 8, 9]));
    }
}

#[test]
fn another_block_or_too_little_shared_memory_is_a_panic() {
    assert!(sorted(64, 4096).unwrap_err().contains("needs a block of 256 threads"));
    assert!(
        sorted(1, 8).unwrap_err().contains("needs 40 bytes of shared memory, but a block has 8")
    );
}
