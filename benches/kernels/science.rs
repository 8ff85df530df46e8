//! Kernels from scientific computing.

use ferrokern_std::prelude::*;

/// The product of a sparse matrix in CSR form and `x`, with a thread for each row.
#[kernel]
pub fn spmv(starts: &[i32], columns: &[i32], values: &[f64], x: &[f64], out: Output<f64>) {
    for (row, slot) in out {
        let mut sum = 0.0;
        for entry in starts[row] as usize..starts[row + 1] as usize {
            sum = values[entry].mul_add(x[columns[entry] as usize], sum);
        }
        *slot = sum;
    }
}

/// A star-shaped stencil, in which the cells at distance `d` have the weight `weights[d]`.
#[kernel(RADIUS = [1, 4])]
pub fn star_2d<const RADIUS: i32>(weights: [f32; 5], u: View<f32, 2>, out: Output<f32, 2>) {
    assert_eq!(u.shape(), out.shape());
    for (cell, slot) in out.indexed() {
        let at = |y, x| *u.neighbour(cell, [y, x]);
        let mut sum = weights[0] * u[cell];
        for d in 1..RADIUS + 1 {
            let ring = at(-d, 0) + at(d, 0) + at(0, -d) + at(0, d);
            sum = weights[d as usize].mul_add(ring, sum);
        }
        *slot = sum;
    }
}

/// The same in three dimensions.
#[kernel(RADIUS = [1, 4])]
pub fn star_3d<const RADIUS: i32>(weights: [f32; 5], u: View<f32, 3>, out: Output<f32, 3>) {
    assert_eq!(u.shape(), out.shape());
    for (cell, slot) in out.indexed() {
        let at = |z, y, x| *u.neighbour(cell, [z, y, x]);
        let mut sum = weights[0] * u[cell];
        for d in 1..RADIUS + 1 {
            let ring = at(-d, 0, 0)
                + at(d, 0, 0)
                + at(0, -d, 0)
                + at(0, d, 0)
                + at(0, 0, -d)
                + at(0, 0, d);
            sum = weights[d as usize].mul_add(ring, sum);
        }
        *slot = sum;
    }
}

/// A position and a mass, or an acceleration and a zero.
type Four = Aligned<[f32; 4]>;

/// The gravity of all bodies on each one. `softening` is added to every squared distance.
#[kernel(fast_math)]
pub fn n_body(softening: f32, bodies: &[Four], accelerations: Output<Four>) {
    for (i, slot) in accelerations {
        let Aligned([x, y, z, _]) = bodies[i];
        let [mut ax, mut ay, mut az] = [0.0; 3];
        for &Aligned([other_x, other_y, other_z, mass]) in bodies {
            let [dx, dy, dz] = [other_x - x, other_y - y, other_z - z];
            let inverse = (dx * dx + dy * dy + dz * dz + softening).rsqrt();
            let pull = mass * inverse * inverse * inverse;
            ax += pull * dx;
            ay += pull * dy;
            az += pull * dz;
        }
        *slot = Aligned([ax, ay, az, 0.0]);
    }
}
