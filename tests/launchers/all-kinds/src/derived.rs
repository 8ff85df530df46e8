#![forbid(unsafe_code)]

use ferrokern_std::prelude::*;

#[repr(C)]
#[derive(Clone, Copy, Plain)]
pub struct Mass(bf16, [u8; 2]);

#[repr(C, align(8))]
#[derive(Clone, Copy, Plain)]
pub struct Body {
    position: [f32; 2],
    mass: Mass,
    r#type: u32,
    id: usize,
}

/// Adds to each body the positions of `by`, `more` and the first of `others`.
#[kernel]
pub fn shift_bodies(
    by: Body,
    more: Option<Body>,
    others: Option<&[Body]>,
    bodies: View<Body, 2>,
    out: Output<Body, 2>,
) {
    for (index, slot) in out.indexed() {
        *slot = bodies[index];
        for other in [Some(by), more, others.map(|it| it[0])].into_iter().flatten() {
            slot.position = [0, 1].map(|axis| slot.position[axis] + other.position[axis]);
        }
    }
}

#[kernel]
pub fn transpose(x: View<Mass, 2>, out: Tiles<Mass, 2, Shape2<16, 16>>) {
    for out in out {
        let [row, column] = out.origin();
        out.store(Tile::<Mass, Shape2<16, 16>>::load(x, [column, row], Edge::Repeat).transpose());
    }
}

#[repr(C)]
#[derive(Clone, Copy, Plain)]
pub struct Line {
    slope: Complex<f32>,
}

#[kernel]
pub fn along_line(line: Line, offset: Complex<f32>, z: &[Complex<f32>], out: Output<Complex<f32>>) {
    for (i, slot) in out {
        *slot = line.slope * z[i] + offset;
    }
}
