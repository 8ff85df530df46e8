//! An output to which blocks store matrices.

use core::array::from_fn;
use core::marker::PhantomData;

use ferrokern_abi::pipeline::{Form, WARP_ROWS};

use super::Matrix;
use super::current::{self, is_alone};
use super::fragments::{Fragments, Place};
use super::matrix::Reader;
use super::roles::{check_place, form, is_producer, lane, warp};
use super::schedule::Schedule;
use super::signals::Slot;
use super::stage::{Geometry, Staged};
use crate::entry::unrolled;
use crate::hopper::tma::{self, TensorMap};
use crate::hopper::warpgroup::store_matrices;
use crate::tile::Shape2;
use crate::tile::shape::padded;
use crate::tile::zip::{Counted, Zip};
use crate::{Plain, platform, vector};

/// An array of `N` axes, divided into tiles of the shape `S`, each of which belongs to exactly one block.
/// Iterating over it yields this block's tiles. They have 64, 128, 192 or 256 rows, which settles the block.
///
/// It takes an array of any strides. One whose rows are not contiguous, or not whole, aligned multiples
/// of 16 bytes, is written through a copy.
pub struct Products<'launch, T, const N: usize, S> {
    map: &'launch TensorMap,
    array: Staged<T, N>,
    shape: PhantomData<S>,
}

impl<'launch, T, const N: usize, S> Products<'launch, T, N, S> {
    /// # Safety
    /// These must be the launch parameters that the host made for this type.
    #[inline(always)]
    pub(crate) unsafe fn from_launch(map: &'launch TensorMap, array: Staged<T, N>) -> Self {
        #[cfg(not(target_os = "cuda"))]
        super::current::FORM.set(array.ring.form);
        Self { map, array, shape: PhantomData }
    }

    /// The length of each axis of the whole array.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        self.array.shape
    }
}

impl<'launch, T, const N: usize, const R: usize, const C: usize> IntoIterator
    for Products<'launch, T, N, Shape2<R, C>>
{
    type Item = ProductTile<'launch, T, N, R, C>;
    type IntoIter = ProductsOfBlock<'launch, T, N, R, C>;

    #[inline(always)]
    fn into_iter(self) -> Self::IntoIter {
        let (Self { map, array, .. }, lengths) = (self, padded::<_, N>(&[R, C], 1));
        let schedule = Schedule::new(from_fn(|axis| array.shape[axis].div_ceil(lengths[axis])));
        ProductsOfBlock { map, array, schedule, parity: 1 }
    }
}

macro_rules! zip {
    ($($ty:ty),*) => {$(
        impl<'launch, T, const N: usize, const R: usize, const C: usize> $ty {
            /// Pairs each tile with the one at the same place among the tiles of `other`.
            ///
            /// # Panics
            /// Unless both have the same number of tiles along each axis.
            #[inline(always)]
            #[track_caller]
            pub fn zip<B: Counted<N>>(self, other: impl IntoIterator<IntoIter = B>) -> Zip<ProductsOfBlock<'launch, T, N, R, C>, B, N> {
                Zip::new(self.into_iter(), other.into_iter())
            }
        }
    )*};
}

// The iterator's own `zip` hides that of `Iterator`, which would pair the wrong tiles without a word.
zip!(Products<'launch, T, N, Shape2<R, C>>, ProductsOfBlock<'launch, T, N, R, C>);

impl<T, const N: usize, const R: usize, const C: usize> Counted<N>
    for ProductsOfBlock<'_, T, N, R, C>
{
    #[inline(always)]
    fn counts(&self) -> [usize; N] {
        self.schedule.counts.map(|count| count as usize)
    }
}

/// One block's tiles of some [`Products`].
pub struct ProductsOfBlock<'launch, T, const N: usize, const R: usize, const C: usize> {
    map: &'launch TensorMap,
    array: Staged<T, N>,
    /// Only the producer follows it. That saves the consumers its registers, and its divisions between tiles.
    schedule: Schedule<N>,
    /// The parity of the last use of the output's slot.
    parity: u32,
}

impl<'launch, T, const N: usize, const R: usize, const C: usize> Iterator
    for ProductsOfBlock<'launch, T, N, R, C>
{
    type Item = ProductTile<'launch, T, N, R, C>;

    #[inline(always)]
    #[track_caller]
    fn next(&mut self) -> Option<Self::Item> {
        const END: u32 = u32::MAX;
        check_place();
        let (slot, lengths) = (Slot(self.array.ring.first_slot.into()), padded::<_, N>(&[R, C], 1));
        let mut next = || self.schedule.next().unwrap_or([END; N]);
        self.parity ^= 1;
        // SAFETY: all threads take the same path, and the host has given this output the slot.
        let tile = if is_alone() { next() } else { unsafe { slot.tell(self.parity, next) } };
        // Telling the compiler that they fit 31 bits saves it most of the arithmetic on them.
        let origin = from_fn(|axis| (tile[axis] as usize * lengths[axis]) & i32::MAX as usize);
        (tile[0] != END).then_some(ProductTile { map: self.map, array: self.array, origin })
    }
}

/// One tile of some [`Products`], which belongs to this block. At the array's far edges it is clipped.
pub struct ProductTile<'launch, T, const N: usize, const R: usize, const C: usize> {
    map: &'launch TensorMap,
    pub(super) array: Staged<T, N>,
    /// It is inside the array.
    origin: [usize; N],
}

impl<T: Plain, const N: usize, const R: usize, const C: usize> ProductTile<'_, T, N, R, C> {
    /// The index of its first item in the array.
    #[inline(always)]
    pub fn origin(&self) -> [usize; N] {
        self.origin
    }

    /// Its length along each of the array's axes, without what is clipped.
    #[inline(always)]
    pub fn shape(&self) -> [usize; N] {
        let lengths = padded::<_, N>(&[R, C], 1);
        from_fn(|axis| (self.array.shape[axis] - self.origin[axis]).min(lengths[axis]))
    }

    /// Its old contents, with zeros for what is clipped.
    #[inline(always)]
    #[track_caller]
    pub fn load(&self) -> Matrix<T, R, C> {
        // SAFETY: a thread reads only the items that it alone will store. Zeros are a valid `Plain`.
        let old = Matrix::from_places(|place| unsafe {
            self.address(place).map_or(core::mem::zeroed(), |item| item.read())
        });
        if form() == Form::Hopper && !is_producer() {
            current::fence_global_reads();
        }
        old
    }

    /// Writes the items of `matrix` that lie inside the array.
    #[inline(always)]
    #[track_caller]
    pub fn store(self, matrix: &Matrix<T, R, C>) {
        Fragments::<R, C>::check();
        if is_producer() {
            return;
        }
        let items = matrix.reader();
        if form() == Form::Hopper && !is_alone() {
            // SAFETY: all consumers are here, and the host has given this parameter buffers for Hopper.
            return unsafe { self.store_by_tma(items) };
        }
        // SAFETY: all consumers are here.
        unsafe { self.store_from_registers(items) }
    }

    /// The address of one of the caller's items, unless it is clipped.
    #[inline(always)]
    pub(super) fn address(&self, place: Place) -> Option<*mut T> {
        let ([row, column], room) = (Fragments::<R, C>::index(place), self.shape());
        let first = self.array.address(self.origin.map(usize::cast_signed));
        let offset = self.array.strides[N - 2].wrapping_mul(row as isize);
        ((row < room[N - 2]) & (column < room[N - 1]))
            .then(|| first.wrapping_byte_offset(offset).wrapping_add(column))
    }

    /// Each warp writes its rows to buffers of its own, a box at a time, and TMA takes them from there. With
    /// a buffer for each box, one fence does for all. With two, it fills one while TMA reads the other.
    ///
    /// # Safety
    /// The whole warp must make this call, as a consumer.
    #[cfg_attr(target_os = "cuda", inline(always))]
    #[cfg_attr(not(target_os = "cuda"), cold, inline(never))]
    unsafe fn store_by_tma(&self, items: Reader<'_, T, R, C>) {
        let geometry = const { Geometry::of::<T>(WARP_ROWS, C) };
        let (parts, buffers) =
            (Fragments::<R, C>::ROW_GROUPS * geometry.boxes, u32::from(self.array.ring.stages));
        let group_and_column = |part: usize| {
            (part / geometry.boxes, part % geometry.boxes * geometry.width / size_of::<T>())
        };
        let buffer = |at: u32| self.array.stage(warp() as u32 * buffers + at, geometry.box_bytes());
        let write = |part: usize, at: u32| {
            let (group, column) = group_and_column(part);
            // SAFETY: the whole warp is here, and has waited until TMA has read the buffer.
            unsafe { write_box(items, Place { down: 2 * group, across: column / 4 }, buffer(at)) };
        };
        let send = |part: usize, at: u32| {
            let (group, column) = group_and_column(part);
            let mut corner: [u32; N] = from_fn(|axis| self.origin[N - 1 - axis] as u32);
            for (axis, offset) in [(0, column), (1, Fragments::<R, C>::warp_row(group))] {
                // TMA skips a box that lies outside the array, but its corner must not be negative.
                corner[axis] = (corner[axis] + offset as u32).min(i32::MAX as u32);
            }
            // SAFETY: the buffer is written and fenced, and is waited for before its next use and before the
            // thread ends. The box is this warp's alone.
            unsafe { self.map.store(corner, buffer(at)) };
        };
        let publish = || {
            tma::fence();
            platform::sync_warp(u32::MAX);
        };
        // Only the first lane has stores to wait for.
        tma::wait_for_reads::<0>();
        platform::sync_warp(u32::MAX);
        if parts == 1 || buffers as usize >= parts {
            unrolled(0..parts).for_each(|part| write(part, part as u32));
            publish();
            if lane() == 0 {
                unrolled(0..parts).for_each(|part| send(part, part as u32));
            }
        } else {
            for part in unrolled(0..parts) {
                match buffers {
                    1 => tma::wait_for_reads::<0>(),
                    _ => tma::wait_for_reads::<1>(),
                }
                platform::sync_warp(u32::MAX);
                write(part, part as u32 & (buffers - 1));
                publish();
                if lane() == 0 {
                    send(part, part as u32 & (buffers - 1));
                }
            }
        }
        // If the lanes met again only at the top of the kernel's loop, ptxas would take that whole loop for
        // divergent, and keep the rings and the descriptors out of the uniform registers.
        platform::sync_warp(u32::MAX);
    }
}

/// Writes the warp's box that starts at the place `first` to a swizzled `buffer`.
///
/// # Safety
/// The whole warp must make this call, as a consumer whose buffer is free.
#[inline(always)]
unsafe fn write_box<T: Plain, const R: usize, const C: usize>(
    items: Reader<'_, T, R, C>,
    first: Place,
    buffer: *mut u8,
) {
    let geometry = const { Geometry::of::<T>(WARP_ROWS, C) };
    let pairs = geometry.width / size_of::<T>() / 4;
    // SAFETY: these are the lane's own places, and so is where each goes. A pair of 16-bit items is a `u32`.
    unsafe {
        let own_pair = |number: usize| {
            let (down, across) = (first.down + number % 2, first.across + number / 2 * 2);
            pair(items, Place { down, across })
        };
        if const { size_of::<T>() == 2 } {
            let own = geometry.locate(lane() % WARP_ROWS, lane() / WARP_ROWS * 16);
            for four in unrolled(0..pairs / 4) {
                let words =
                    from_fn(|number| core::mem::transmute_copy(&own_pair(4 * four + number)));
                store_matrices(buffer.add(geometry.moved(own, 0, four * 32) as usize), words);
            }
            return;
        }
        let own = geometry.locate(lane() / 4, lane() % 4 * 2 * size_of::<T>());
        for number in unrolled(0..pairs) {
            let offset = geometry.moved(own, number % 2 * 8, number / 2 * 8 * size_of::<T>());
            vector::store(buffer.add(offset as usize).cast(), own_pair(number));
        }
    }
}

/// The item at `place`, whose column is even, and the next.
///
/// # Safety
/// As for [`Reader::get`].
#[inline(always)]
pub(super) unsafe fn pair<T: Plain, const R: usize, const C: usize>(
    items: Reader<'_, T, R, C>,
    place: Place,
) -> [T; 2] {
    // SAFETY: a thread has both columns of a pair.
    unsafe { [items.get(place), items.get(Place { across: place.across + 1, ..place })] }
}
