//! Kernels as rust-cuda's users write them. Each module imports in another way.

pub type Real = f32;

mod glob_import {
    use cuda_std::*;

    use crate::Real;

    /// # Safety
    /// `c` is as long as `a`.
    #[kernel]
    #[allow(improper_ctypes_definitions)]
    pub unsafe fn vecadd(a: &[Real], b: &[Real], c: *mut Real) {
        let i = thread::index_1d() as usize;
        if i < a.len() {
            // SAFETY: `i` is in range, and no other thread has it.
            let element = unsafe { &mut *c.add(i) };
            *element = a[i] + b[i];
        }
    }

    /// # Safety
    /// `out` is as long as `x`.
    #[kernel]
    pub unsafe fn damped_wave(x: &[Real], out: *mut Real) {
        let i = thread::index() as usize;
        if let Some(&x) = x.get(i) {
            // SAFETY: `i` is in range, and no other thread has it.
            unsafe { *out.add(i) = (-x).exp() * x.sin() + x.sqrt().powi(3) };
        }
    }

    /// # Safety
    /// `out` has an element for each thread.
    #[kernel]
    pub unsafe fn indices(out: *mut [u32; 6]) {
        let (flat, plane, space) = (thread::index_1d(), thread::index_2d(), thread::index_3d());
        // SAFETY: `index` differs in every thread.
        unsafe {
            *out.add(thread::index() as usize) = [flat, plane.x, plane.y, space.x, space.y, space.z]
        };
    }
}

mod prelude_import {
    use cuda_std::prelude::*;

    #[repr(C)]
    #[derive(Clone, Copy)]
    pub struct Affine {
        pub slope: i16,
        pub intercept: i64,
    }

    /// # Safety
    /// `out` has an element for each thread.
    #[kernel]
    pub unsafe fn evaluate(line: Affine, divisor: i128, bias: [u8; 3], out: *mut i64) {
        let i = thread::index_1d() as usize;
        let height = i128::from(line.slope) * i as i128 + i128::from(line.intercept);
        // SAFETY: each thread writes its own element.
        unsafe { *out.add(i) = ((height << 70) / divisor) as i64 + i64::from(bias[i % 3]) };
    }

    /// # Safety
    /// `out` has an element for each thread.
    #[kernel]
    pub unsafe fn count_digits(out: *mut u32) {
        let i = thread::index_1d();
        let numbers: Vec<Box<u32>> = (0..i).map(Box::new).collect();
        let mut digits = String::new();
        digits.extend(numbers.iter().filter_map(|number| char::from_digit(**number, 10)));
        // SAFETY: each thread writes its own element.
        unsafe { *out.add(i as usize) = digits.len() as u32 };
    }
}

mod single_imports {
    use core::mem::MaybeUninit;

    use cuda_std::address_space;
    use cuda_std::kernel;
    use cuda_std::shared_array;
    use cuda_std::thread;
    use cuda_std::warp;

    const TILE: usize = 8;

    /// # Safety
    /// Blocks are `TILE` by `TILE`, and `out` is as long as `matrix`.
    #[kernel]
    pub unsafe fn transpose(matrix: &[f32], out: *mut f32, rows: usize, columns: usize) {
        #[address_space(shared)]
        static mut STAGE: [[MaybeUninit<f32>; TILE + 1]; TILE] =
            [[MaybeUninit::uninit(); TILE + 1]; TILE];

        let (x, y) = (thread::thread_idx_x() as usize, thread::thread_idx_y() as usize);
        let top = thread::block_idx_y() as usize * TILE;
        let left = thread::block_idx_x() as usize * TILE;
        if top + y < rows && left + x < columns {
            // SAFETY: each thread writes its own element.
            unsafe { STAGE[y][x].write(matrix[(top + y) * columns + left + x]) };
        }
        thread::sync_threads();
        if top + x < rows && left + y < columns {
            // SAFETY: the mirrored thread wrote this element before the barrier.
            unsafe { *out.add((left + y) * rows + top + x) = STAGE[x][y].assume_init() };
        }
    }

    /// # Safety
    /// Blocks have 64 threads, and `out` has an element for each thread.
    #[kernel]
    pub unsafe fn rotate(values: &[u32], out: *mut u32) {
        let (t, i) = (thread::thread_idx().x as usize, thread::index_1d() as usize);
        // SAFETY: each thread writes its own elements, and reads another only after the barrier.
        unsafe {
            let ring = shared_array![u32; 64];
            *ring.add(t) = values[i];
            thread::sync_threads();
            *out.add(i) = *ring.add((t + 1) % 64);
        }
    }

    /// # Safety
    /// Warps are full, and both outputs have an element for each thread.
    #[kernel]
    pub unsafe fn shuffles(values: &[f64], width: u32, out: *mut [f64; 4], found: *mut [bool; 4]) {
        let i = thread::index_1d() as usize;
        // SAFETY: every lane makes each call, and writes its own elements.
        unsafe {
            let results = [
                warp::warp_shuffle_idx(u32::MAX, values[i], 5, width),
                warp::warp_shuffle_up(u32::MAX, values[i], 3, width),
                warp::warp_shuffle_down(u32::MAX, values[i], 3, width),
                warp::warp_shuffle_xor(u32::MAX, values[i], 6, width),
            ];
            *out.add(i) = results.map(|(value, _)| value);
            *found.add(i) = results.map(|(_, is_in_range)| is_in_range);
        }
    }

    /// # Safety
    /// Warps are full, and `out` has an element for each thread.
    #[kernel]
    pub unsafe fn votes(ayes: &[bool], out: *mut [u32; 4]) {
        let i = thread::index_1d() as usize;
        // SAFETY: every lane makes each call, and writes its own element.
        unsafe {
            *out.add(i) = [
                warp::warp_vote_all(u32::MAX, ayes[i]).into(),
                warp::warp_vote_any(u32::MAX, ayes[i]).into(),
                warp::warp_vote_ballot(u32::MAX, ayes[i]),
                warp::activemask() >> warp::lane_id() & 1,
            ];
        }
    }
}
