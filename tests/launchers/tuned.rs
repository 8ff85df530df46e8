use ferrokern_std::prelude::*;
#[kernel(tune(THREADS = [64, 128]), block = THREADS)]
pub fn bump<const THREADS: u32>(values: Output<f32>) {
    values.into_iter().for_each(|(_, value)| *value += 1.0);
}
