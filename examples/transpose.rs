//! Transposes a matrix a tile at a time, so that both the loads and the stores are coalesced.

use ferrokern_std::prelude::*;

type Square = Shape2<64, 64>;

#[kernel(T = [f32, u8, u16, u32, u64])]
pub fn transpose<T: Plain>(x: View<T, 2>, out: Tiles<T, 2, Square>) {
    let [rows, columns] = x.shape();
    assert_eq!(out.shape(), [columns, rows]);
    for out in out {
        let [row, column] = out.origin();
        out.store(Tile::<T, Square>::load(x, [column, row], Edge::Zero).transpose());
    }
}
