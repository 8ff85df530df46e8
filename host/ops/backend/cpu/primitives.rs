//! Scans, sorts, masks and indices on the `cpu` device.

use std::ops::Range;

use ferrokern_gpu::draw::{self, BATCH};
use ferrokern_gpu::element::{Complex64, Element};
use ferrokern_gpu::order::{self, Key, Order};
use ferrokern_std::GpuFloat;
use ferrokern_std::random::Draw;

use crate::base::threads::share_out;
use crate::base::{DType, Error, Result};
use crate::ops::backend::dense;
use crate::ops::backend::primitives::{
    Cumulative, Distribution, Primitives, Rows, Sorted, Targets,
};
use crate::runtime::graph::Step;
use crate::runtime::{DynArray, Stream};

pub struct Loops;

/// The memory of a row-major, aligned array on the host. It keeps the array alive.
struct Memory(DynArray);

impl Memory {
    fn len<T>(&self) -> usize {
        self.0.layout().len() * self.0.dtype().size() / size_of::<T>()
    }

    fn items<T: Element>(&self) -> &[T] {
        if self.len::<T>() == 0 {
            return &[];
        }
        // SAFETY: these are the array's bytes, any of which are a valid element. No output overlaps an input.
        unsafe { std::slice::from_raw_parts(self.0.address() as *const T, self.len::<T>()) }
    }
}

/// The same for an output, which is written through a pointer because it may be uninitialised.
struct Target(Memory);

impl Target {
    /// # Safety
    /// No other thread may be using this element.
    unsafe fn set<T: Element>(&self, index: usize, value: T) {
        assert!(index < self.0.len::<T>());
        // SAFETY: the index is in the array, and the caller guarantees that the element is this thread's.
        unsafe { (self.0.0.address() as *mut T).add(index).write(value) }
    }

    /// Fills rows of `len` elements on several threads. `row` gives the values of the row with that number.
    fn fill_rows<T: Element, I: IntoIterator<Item = T>>(
        &self,
        len: usize,
        row: impl Fn(usize) -> I + Sync,
    ) {
        share_out(self.0.len::<T>() / len, len, &|rows: Range<usize>| {
            for number in rows {
                // SAFETY: each row belongs to one task.
                (number * len..(number + 1) * len)
                    .zip(row(number))
                    .for_each(|(i, value)| unsafe { self.set(i, value) });
            }
        });
    }
}

/// Does `work` now, unless the stream is recording it for a graph.
fn run<const N: usize>(
    stream: &Stream,
    inputs: [&DynArray; N],
    out: &DynArray,
    work: impl Fn(&[Memory; N], &Target) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    let (kept, target) = (inputs.map(|input| Memory(input.clone())), Target(Memory(out.clone())));
    let mut work = Some(move || work(&kept, &target));
    stream.record_step(
        || Step::Call(Box::new(work.take().expect("it is taken once"))),
        &inputs,
        &[out],
    );
    work.map_or(Ok(()), |work| work())
}

/// Evaluates `$body` with `$T` as the unsigned integer of this size.
macro_rules! with_word {
    ($size:expr, $T:ident => $body:expr) => {
        with_word!($size, $T => $body, 1 u8, 2 u16, 4 u32, 8 u64)
    };
    ($size:expr, $T:ident => $body:expr, $($bytes:literal $word:ty),*) => {
        match $size {
            $($bytes => {
                type $T = $word;
                $body
            })*
            _ => unreachable!("no word is that wide"),
        }
    };
}

/// Scans rows of `T` in the type `Wide`.
fn scan<T: Element, Wide: Element>(operation: Cumulative, len: usize, x: &Memory, out: &Target) {
    out.fill_rows(len, |row| {
        x.items::<T>()[row * len..][..len].iter().scan(
            None,
            move |total: &mut Option<Wide>, item| {
                let next = match (*total, operation) {
                    (None, _) => item.cast(),
                    (Some(total), Cumulative::Sum) => total.plus(item.cast()),
                    (Some(total), Cumulative::Product) => total.times(item.cast()),
                };
                Some(total.insert(next).cast::<T>())
            },
        )
    });
}

/// The columns of a row in their sorted order. It is not generic, since a sort is much code.
fn sorted_columns(ranks: &mut dyn Iterator<Item = u64>) -> impl Iterator<Item = usize> + use<> {
    let mut entries: Vec<_> = ranks.zip(0..).collect();
    entries.sort_unstable();
    entries.into_iter().map(|(_, column)| column)
}

fn sort<T: Key + Element>(wanted: Sorted, order: Order, len: usize, keys: &Memory, out: &Target) {
    let row = |number: usize| &keys.items::<T>()[number * len..][..len];
    let columns =
        |number| sorted_columns(&mut row(number).iter().map(|key| key.rank(order).cast()));
    match wanted {
        Sorted::Keys => {
            out.fill_rows(len, |number| columns(number).map(move |column| row(number)[column]))
        }
        Sorted::Places => out.fill_rows(len, |number| columns(number).map(|column| column as i64)),
    }
}

fn check_indices(indices: &[i64], len: usize) -> Result<()> {
    match indices.iter().find(|index| !(-(len as i64)..len as i64).contains(index)) {
        Some(index) => {
            Err(Error::Index(format!("index {index} is out of bounds for an axis of size {len}")))
        }
        None => Ok(()),
    }
}

/// Another thread may have changed the index since it was checked, so this stays in range for any.
fn position(index: i64, len: usize) -> usize {
    (if index < 0 { len.wrapping_add_signed(index as isize) } else { index as usize }).min(len - 1)
}

fn draw<F: GpuFloat + Element>(source: [u64; 2], distribution: Distribution, out: &Target)
where
    [F; BATCH]: Draw,
{
    let line = [distribution.shift, distribution.scale].map(F::narrow_f64);
    out.fill_rows(BATCH, |index| draw::batch(source, index, distribution.is_normal, line));
}

impl Primitives for Loops {
    fn scan(
        &self,
        stream: &Stream,
        operation: Cumulative,
        x: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let scan = match x.dtype() {
            DType::I64 => scan::<i64, i64>,
            DType::F32 => scan::<f32, f64>,
            DType::F64 => scan::<f64, f64>,
            _ => scan::<Complex64, Complex64>,
        };
        let len = x.shape()[x.rank() - 1];
        run(stream, [x], out, move |[x], out| {
            scan(operation, len, x, out);
            Ok(())
        })
    }

    fn sort(
        &self,
        stream: &Stream,
        wanted: Sorted,
        order: Order,
        keys: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let (size, len) = (keys.dtype().size(), keys.shape()[keys.rank() - 1]);
        run(stream, [keys], out, move |[keys], out| {
            with_word!(size, T => sort::<T>(wanted, order, len, keys, out));
            Ok(())
        })
    }

    fn search(
        &self,
        stream: &Stream,
        order: Order,
        is_right: bool,
        sorted: &DynArray,
        values: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let size = sorted.dtype().size();
        run(stream, [sorted, values], out, move |[sorted, values], out| {
            with_word!(size, T => {
                let (sorted, values) = (sorted.items::<T>(), values.items());
                out.fill_rows(1, |i| [order::position(sorted, values[i], order, is_right)]);
            });
            Ok(())
        })
    }

    fn compact(&self, stream: &Stream, mask: &DynArray, x: Option<&DynArray>) -> Result<DynArray> {
        let mask = Memory(mask.clone());
        let selected = || {
            mask.items::<u8>().iter().enumerate().filter(|(_, byte)| **byte != 0).map(|(i, _)| i)
        };
        let len = selected().count();
        let result = DynArray::empty(stream, &[len], x.map_or(DType::I64, DynArray::dtype))?;
        let out = Target(Memory(result.clone()));
        match x.cloned().map(Memory) {
            _ if len == 0 => {}
            None => out.fill_rows(len, |_| selected().map(|i| i as i64)),
            Some(x) => with_word!(result.dtype().size(), T => {
                let items = x.items::<T>();
                out.fill_rows(len, |_| selected().map(|i| items[i]));
            }),
        }
        Ok(result)
    }

    fn count_bins(
        &self,
        stream: &Stream,
        bins: &DynArray,
        weights: Option<&DynArray>,
        totals: &DynArray,
    ) -> Result<()> {
        fn add<T: Element>(
            bins: &Memory,
            weights: impl Iterator<Item = T>,
            out: &Target,
        ) -> Result<()> {
            let mut totals = out.0.items::<T>().to_vec();
            for (&bin, weight) in bins.items::<i64>().iter().zip(weights) {
                if let Some(total) = totals.get_mut(bin as usize) {
                    *total = total.plus(weight);
                }
            }
            out.fill_rows(1, |bin| [totals[bin]]);
            Ok(())
        }
        match weights {
            None => {
                run(stream, [bins], totals, |[bins], out| add(bins, std::iter::repeat(1i64), out))
            }
            Some(weights) => run(stream, [bins, weights], totals, |[bins, weights], out| {
                add(bins, weights.items::<f64>().iter().copied(), out)
            }),
        }
    }

    fn take(
        &self,
        stream: &Stream,
        rows: Rows,
        x: &DynArray,
        indices: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let (([x, out], width), len) = (rows.in_words([x, out])?, rows.len);
        let (size, indices) = (x.dtype().size(), dense(stream, indices, DType::I64)?);
        run(stream, [&x, &indices], &out, move |[x, indices], out| {
            let indices = indices.items();
            check_indices(indices, len)?;
            let source = |row: usize| {
                row / indices.len() * len + position(indices[row % indices.len()], len)
            };
            with_word!(size, T => {
                let items = x.items::<T>();
                out.fill_rows(width, |row| items[source(row) * width..].iter().copied());
            });
            Ok(())
        })
    }

    fn join_axis(
        &self,
        stream: &Stream,
        earlier: Option<&DynArray>,
        indices: &DynArray,
        len: usize,
        _: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let factor = if earlier.is_some() { len as i64 } else { 0 };
        run(stream, [earlier.unwrap_or(indices), indices], out, move |[earlier, indices], out| {
            let (earlier, indices) = (earlier.items::<i64>(), indices.items());
            check_indices(indices, len)?;
            out.fill_rows(1, |i| [earlier[i] * factor + position(indices[i], len) as i64]);
            Ok(())
        })
    }

    /// One thread writes the rows in their order, so the last wins. A failed check has already ended the call.
    fn put(
        &self,
        stream: &Stream,
        rows: Rows,
        values: &DynArray,
        (positions, ..): Targets<'_>,
        out: &DynArray,
    ) -> Result<()> {
        let ([values, out], width) = rows.in_words([values, out])?;
        let size = out.dtype().size();
        run(stream, [&values, positions], &out, move |[values, positions], out| {
            let positions = positions.items::<i64>();
            with_word!(size, T => {
                for (number, row) in values.items::<T>().chunks(width).enumerate() {
                    let target = number / positions.len() * rows.len + positions[number % positions.len()] as usize;
                    // SAFETY: this is the only thread of the operation.
                    (target * width..).zip(row).for_each(|(i, &value)| unsafe { out.set(i, value) });
                }
            });
            Ok(())
        })
    }

    fn count_up(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        run(stream, [], out, |[], out| {
            out.fill_rows(1, |i| [i as i64]);
            Ok(())
        })
    }

    fn random(
        &self,
        stream: &Stream,
        source: [u64; 2],
        distribution: Distribution,
        out: &DynArray,
    ) -> Result<()> {
        let draw = if out.dtype() == DType::F32 { draw::<f32> } else { draw::<f64> };
        run(stream, [], out, move |[], out| {
            draw(source, distribution, out);
            Ok(())
        })
    }
}
