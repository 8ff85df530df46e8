//! Loads shared tiles from an array. Their items wait in registers, so that a loop over tiles can fetch the
//! next one while it works on this one.

use core::marker::PhantomData;
use core::mem::MaybeUninit;

use super::addresses::Array;
use super::shape::Shape;
use super::shared::{Geometry, Shared};
use super::source::{Edge, Source};
use super::threads::{THREADS, each_thread};
use crate::entry::unrolled;
use crate::{Aligned, Plain, View, vector};

/// The most vectors that a thread has in flight. A larger tile is loaded in several batches.
const BATCH: usize = 8;

/// Room for a vector, which is at most 16 bytes, or else one item.
type Vector<T> = MaybeUninit<Aligned<(T, [u32; 4])>>;

/// One thread's vectors on their way to shared memory.
struct Batch<T>([Vector<T>; BATCH]);

impl<T: Plain, S: Shape, H: Shape> Shared<T, S, H> {
    const VECTORS: usize = {
        let Geometry { stored: [planes, rows, columns], lanes, .. } = Self::GEOMETRY;
        planes * rows * columns / lanes
    };
    const BATCHES: usize = Self::VECTORS.div_ceil(BATCH * THREADS);

    /// Loads the part of `array` that starts at `origin`, and the halo around it. `edge` says what lies
    /// outside the array.
    ///
    /// # Panics
    /// If the array is empty, and the edge is one that takes its items.
    #[inline(always)]
    #[track_caller]
    pub fn load<'a, const N: usize>(
        array: impl Into<View<'a, T, N>>,
        origin: [usize; N],
        edge: Edge<T>,
    ) -> Self {
        let array = Array::new(array.into(), Self::GEOMETRY.lanes);
        Fetch::new(Source::new::<S>(array, origin, edge, Self::GEOMETRY.lanes)).finish()
    }

    /// Yields the tile at each of `origins`. The loop is double-buffered: while its body works on one
    /// tile in shared memory, the next is already being loaded into registers.
    #[inline(always)]
    #[track_caller]
    pub fn load_each<'a, const N: usize, I: IntoIterator<Item = [usize; N]>>(
        array: impl Into<View<'a, T, N>>,
        origins: I,
        edge: Edge<T>,
    ) -> LoadEach<'a, T, S, H, I::IntoIter, N> {
        let array = Array::new(array.into(), Self::GEOMETRY.lanes);
        let mut tiles = LoadEach { array, origins: origins.into_iter(), edge, next: None };
        tiles.prefetch();
        tiles
    }
}

/// A shared tile whose first batch is being loaded.
struct Fetch<T, S, H, const N: usize> {
    source: Source<T, N>,
    first: Batch<T>,
    shape: PhantomData<(S, H)>,
}

impl<T: Plain, S: Shape, H: Shape, const N: usize> Fetch<T, S, H, N> {
    const GEOMETRY: Geometry = Shared::<T, S, H>::GEOMETRY;
    /// The CPU has no latency to hide, and one of its threads may stand for all.
    const IS_EARLY: bool = cfg!(target_os = "cuda");

    #[inline(always)]
    fn new(source: Source<T, N>) -> Self {
        let mut fetch =
            Self { source, first: Batch([MaybeUninit::uninit(); _]), shape: PhantomData };
        if const { Self::IS_EARLY } {
            each_thread(|thread| fetch.first = fetch.load(thread, 0));
        }
        fetch
    }

    #[inline(always)]
    #[track_caller]
    fn finish(&self) -> Shared<T, S, H> {
        Shared::written(|data| {
            each_thread(|thread| {
                if const { Self::IS_EARLY } {
                    Self::store(&self.first, data, thread, 0);
                }
                for batch in usize::from(Self::IS_EARLY)..Shared::<T, S, H>::BATCHES {
                    Self::store(&self.load(thread, batch), data, thread, batch);
                }
            });
        })
    }

    /// Visits a thread's vectors in one batch, with their places in it and their stored rows and columns.
    #[inline(always)]
    fn each_vector(thread: usize, batch: usize, mut visit: impl FnMut(usize, usize, usize)) {
        let (vectors, in_a_row) =
            (Shared::<T, S, H>::VECTORS, Self::GEOMETRY.stored[2] / Self::GEOMETRY.lanes);
        for place in unrolled(0..vectors.div_ceil(THREADS).min(BATCH)) {
            let vector = ((batch * BATCH + place) * THREADS + thread) as u32;
            if vector < vectors as u32 {
                let (row, column) = (vector / in_a_row as u32, vector % in_a_row as u32);
                visit(place, row as usize, column as usize * Self::GEOMETRY.lanes);
            }
        }
    }

    #[inline(always)]
    fn load(&self, thread: usize, batch: usize) -> Batch<T> {
        let Geometry { margin, stored: [planes, rows, _], .. } = Self::GEOMETRY;
        let mut vectors = Batch([MaybeUninit::uninit(); _]);
        Self::each_vector(thread, batch, |place, row, column| {
            let [plane, row] = if planes == 1 { [0, row] } else { [row / rows, row % rows] };
            let from_origin = |at: usize, axis: usize| at as i32 - margin[axis] as i32;
            let offsets = [from_origin(plane, 0), from_origin(row, 1), from_origin(column, 2)];
            let target = vectors.0[place].as_mut_ptr();
            // SAFETY: each place of a batch has the room and the alignment for a vector.
            unsafe {
                if const { Self::GEOMETRY.lanes == 8 } {
                    vector::store(target.cast(), self.source.load::<8>(offsets));
                } else if const { Self::GEOMETRY.lanes == 4 } {
                    vector::store(target.cast(), self.source.load::<4>(offsets));
                } else if const { Self::GEOMETRY.lanes == 2 } {
                    vector::store(target.cast(), self.source.load::<2>(offsets));
                } else {
                    vector::store(target.cast(), self.source.load::<1>(offsets));
                }
            }
        });
        vectors
    }

    /// `vectors` must be what [`load`](Self::load) gave for the same thread and batch.
    #[inline(always)]
    fn store(vectors: &Batch<T>, data: *mut T, thread: usize, batch: usize) {
        Self::each_vector(thread, batch, |place, row, column| {
            let source = vectors.0[place].as_ptr().cast::<T>();
            // SAFETY: `load` has filled this place. The vector is in the tile's memory, where only this
            // thread writes it, and it is aligned because the pitch is a whole number of vectors.
            unsafe {
                let target = data.add(Self::GEOMETRY.position(row, column));
                if const { Self::GEOMETRY.lanes == 8 } {
                    vector::store::<T, 8>(target, vector::load(source));
                } else if const { Self::GEOMETRY.lanes == 4 } {
                    vector::store::<T, 4>(target, vector::load(source));
                } else if const { Self::GEOMETRY.lanes == 2 } {
                    vector::store::<T, 2>(target, vector::load(source));
                } else {
                    vector::store::<T, 1>(target, vector::load(source));
                }
            }
        });
    }
}

/// See [`Shared::load_each`].
pub struct LoadEach<'a, T, S, H, I, const N: usize> {
    array: Array<'a, T, N>,
    origins: I,
    edge: Edge<T>,
    next: Option<Fetch<T, S, H, N>>,
}

impl<T: Plain, S: Shape, H: Shape, I: Iterator<Item = [usize; N]>, const N: usize>
    LoadEach<'_, T, S, H, I, N>
{
    #[inline(always)]
    #[track_caller]
    fn prefetch(&mut self) {
        self.next = match self.origins.next() {
            Some(origin) => Some(Fetch::new(Source::new::<S>(
                self.array,
                origin,
                self.edge,
                Shared::<T, S, H>::GEOMETRY.lanes,
            ))),
            None => None,
        };
    }
}

impl<T: Plain, S: Shape, H: Shape, I: Iterator<Item = [usize; N]>, const N: usize> Iterator
    for LoadEach<'_, T, S, H, I, N>
{
    type Item = Shared<T, S, H>;

    #[inline(always)]
    #[track_caller]
    fn next(&mut self) -> Option<Shared<T, S, H>> {
        let tile = self.next.as_ref()?.finish();
        self.prefetch();
        Some(tile)
    }
}
