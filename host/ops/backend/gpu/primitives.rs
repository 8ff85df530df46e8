//! Launches the safe kernels for scans, sorts, masks and indices.

use ferrokern_gpu::order::{self, Order};
use ferrokern_gpu::{COMPACTION_TILE, scan};

use super::OnDevice;
use crate::base::{DType, Device, Result, Scalar};
use crate::kernel::Argument::{self, Array};
use crate::kernel::builtin::{self, Index, Scan};
use crate::kernel::launch::Value;
use crate::kernel::{Kernel, LaunchConfig};
use crate::ops::backend::primitives::{
    Cumulative, Distribution, Primitives, Rows, Sorted, Targets, word_of,
};
use crate::ops::backend::{self, Source};
use crate::runtime::{DynArray, Stream, transfer};

/// The values of one digit of a radix sort.
const DIGITS: usize = 256;

pub struct Kernels;

/// Queues one of these kernels, with this many `blocks`, or else with its default grid.
fn launch(
    stream: &Stream,
    kernel: Option<Kernel>,
    blocks: Option<usize>,
    arguments: &[Argument<'_>],
) -> Result<()> {
    let kernel = kernel.expect("the operation has chosen dtypes that have a kernel");
    let config =
        blocks.map_or(LaunchConfig::new(), |blocks| LaunchConfig::new().grid(blocks as u64));
    // SAFETY: the kernel is a safe one, and its arguments are only arrays, numbers and arrays of numbers.
    unsafe { kernel.launch(stream, &config, arguments, &OnDevice) }
}

fn number(value: usize) -> Argument<'static> {
    Argument::Scalar(Scalar::Int(value as i128))
}

fn flag(value: bool) -> Argument<'static> {
    Argument::Scalar(Scalar::Bool(value))
}

fn optional(array: Option<&DynArray>) -> Argument<'_> {
    array.map_or(Argument::Null, Array)
}

fn as_bits(array: &DynArray) -> DynArray {
    array.reinterpreted(word_of(array.dtype().size()))
}

fn row_len(array: &DynArray) -> usize {
    array.shape()[array.rank() - 1]
}

impl Kernels {
    /// Where each of the `counts` ends, once they are laid end to end.
    fn ends(&self, stream: &Stream, counts: &DynArray) -> Result<DynArray> {
        let ends = DynArray::empty(stream, counts.shape(), DType::I64)?;
        self.scan(stream, Cumulative::Sum, counts, &ends).map(|()| ends)
    }

    fn sort_long_rows(
        &self,
        stream: &Stream,
        wanted: Sorted,
        order: &Value,
        mut keys: DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let (dtype, len, total) = (keys.dtype(), row_len(&keys), keys.layout().len());
        let (tile, order) = (order::tile_len(dtype.size()), Argument::Typed(order));
        let tiles = total / len * len.div_ceil(tile);
        let counts = DynArray::empty(stream, &[tiles * DIGITS], DType::I64)?;
        let mut places = None;
        for byte in 0..dtype.size() {
            let arguments = [Array(&keys), number(len), order, number(byte)];
            let pass = |kernel, more: &[Argument<'_>]| {
                launch(stream, kernel, Some(tiles), &[&arguments, more].concat())
            };
            pass(builtin::sort_count(dtype, tile), &[Array(&counts)])?;
            let ends = self.ends(stream, &counts)?;
            let sorted = match (wanted, byte + 1 == dtype.size()) {
                (Sorted::Keys, true) => as_bits(out),
                (Sorted::Places, true) => DynArray::empty(stream, &[0], dtype)?,
                (_, false) => DynArray::empty(stream, &[total], dtype)?,
            };
            if wanted == Sorted::Keys {
                pass(builtin::sort_keys(dtype, tile), &[Array(&ends), Array(&sorted)])?;
            } else {
                let moved = DynArray::empty(stream, out.shape(), DType::U32)?;
                pass(
                    builtin::sort_places(dtype, tile),
                    &[Array(&ends), Array(&sorted), optional(places.as_ref()), Array(&moved)],
                )?;
                places = Some(moved);
            }
            keys = sorted;
        }
        places.map_or(Ok(()), |places| backend::copy(stream, Source::Array(&places), out))
    }
}

impl Primitives for Kernels {
    fn scan(
        &self,
        stream: &Stream,
        operation: Cumulative,
        x: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let (size, len, total) = (x.dtype().size(), row_len(x), x.layout().len());
        let kernel = match (operation, x.dtype()) {
            (Cumulative::Sum, DType::I64) => Scan::Integersum,
            (Cumulative::Sum, DType::F32) => Scan::Singlesum,
            (Cumulative::Sum, _) => Scan::Doublesum,
            (Cumulative::Product, DType::I64) => Scan::Integerproduct,
            (Cumulative::Product, DType::F64) => Scan::Doubleproduct,
            (Cumulative::Product, _) => Scan::Complexproduct,
        };
        let has_rows = len < total || operation == Cumulative::Product;
        let tile = scan::tile_len(size, has_rows);
        let tiles = total.div_ceil(tile);
        let chain = DynArray::empty(stream, &[scan::chain_len(tiles, size)], DType::U64)?;
        // A lone block reads nothing from it.
        if tiles > 1 {
            backend::copy(stream, Source::Constant(0), &chain)?;
        }
        let [x, out] = [x, out]
            .map(|it| if it.dtype().is_complex() { it.with_part_axis() } else { it.clone() });
        launch(
            stream,
            builtin::scan(kernel, tile, has_rows),
            Some(tiles),
            &[Array(&x), number(len), Array(&chain), Array(&out)],
        )
    }

    fn sort(
        &self,
        stream: &Stream,
        wanted: Sorted,
        order: Order,
        keys: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let (keys, order) = (as_bits(keys), Value::of(&order));
        let (dtype, len, tile) =
            (keys.dtype(), row_len(&keys), order::tile_len(keys.dtype().size()));
        if len > tile {
            return self.sort_long_rows(stream, wanted, &order, keys, out);
        }
        let (sorted, places) = match wanted {
            Sorted::Keys => (as_bits(out), DynArray::empty(stream, &[0], DType::I64)?),
            Sorted::Places => (DynArray::empty(stream, &[0], dtype)?, out.clone()),
        };
        let blocks = keys.layout().len().div_ceil(tile / len * len);
        let arguments =
            [Array(&keys), number(len), Argument::Typed(&order), Array(&sorted), Array(&places)];
        launch(stream, builtin::sort_short_rows(dtype, tile), Some(blocks), &arguments)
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
        let (sorted, values, order) = (as_bits(sorted), as_bits(values), Value::of(&order));
        let arguments =
            [Array(&sorted), Array(&values), Argument::Typed(&order), flag(is_right), Array(out)];
        launch(stream, builtin::search(sorted.dtype()), None, &arguments)
    }

    fn compact(&self, stream: &Stream, mask: &DynArray, x: Option<&DynArray>) -> Result<DynArray> {
        let tiles = mask.layout().len().div_ceil(COMPACTION_TILE);
        let counts = DynArray::empty(stream, &[tiles], DType::I64)?;
        launch(stream, builtin::count_selected(), Some(tiles), &[Array(mask), Array(&counts)])?;
        let ends = self.ends(stream, &counts)?;
        let on_host = DynArray::empty(&Device::cpu()?.default_stream(), &[], DType::I64)?;
        transfer::download(stream, &ends.select(0, -1)?, &on_host)?;
        // SAFETY: the array is in host memory, and the download has written its one `i64`.
        let len = unsafe { (on_host.address() as *const i64).read() } as usize;

        let result = DynArray::empty(stream, &[len], x.map_or(DType::I64, DynArray::dtype))?;
        if len > 0 {
            let (x, out) = (x.map(as_bits), as_bits(&result));
            let arguments = [Array(mask), Array(&ends), optional(x.as_ref()), Array(&out)];
            launch(stream, builtin::compact(out.dtype()), Some(tiles), &arguments)?;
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
        // Each block merges its own bins at the end, which should be the smaller part of its work.
        let blocks = Some(bins.layout().len().div_ceil(1 << 15));
        match weights {
            None => launch(stream, builtin::count_bins(), blocks, &[Array(bins), Array(totals)]),
            Some(weights) => launch(
                stream,
                builtin::weigh_bins(),
                blocks,
                &[Array(bins), Array(weights), Array(totals)],
            ),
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
        let ([x, out], width) = rows.in_words([x, out])?;
        if x.layout().len() == rows.len {
            let index = if indices.dtype() == DType::I32 { Index::I32 } else { Index::I64 };
            return launch(
                stream,
                builtin::index_words(x.dtype(), index),
                None,
                &[Array(&x), Array(indices), Array(&out)],
            );
        }
        let indices = backend::dense(stream, indices, DType::I64)?;
        let arguments = [Array(&x), Array(&indices), number(rows.len), number(width), Array(&out)];
        launch(stream, builtin::index_rows(x.dtype()), None, &arguments)
    }

    fn join_axis(
        &self,
        stream: &Stream,
        earlier: Option<&DynArray>,
        indices: &DynArray,
        len: usize,
        has_failed: &DynArray,
        out: &DynArray,
    ) -> Result<()> {
        let arguments =
            [optional(earlier), Array(indices), number(len), Array(has_failed), Array(out)];
        launch(stream, builtin::index_axis(), None, &arguments)
    }

    fn put(
        &self,
        stream: &Stream,
        rows: Rows,
        values: &DynArray,
        (positions, order, has_failed): Targets<'_>,
        out: &DynArray,
    ) -> Result<()> {
        let ([values, out], width) = rows.in_words([values, out])?;
        let blocks = super::blocks_for(values.layout().len() as u64).min(1 << 20) as usize;
        let arguments = [
            Array(&values),
            Array(positions),
            optional(order),
            number(rows.len),
            number(width),
            Array(has_failed),
            Array(&out),
        ];
        launch(stream, builtin::put_rows(out.dtype()), Some(blocks), &arguments)
    }

    fn count_up(&self, stream: &Stream, out: &DynArray) -> Result<()> {
        launch(stream, builtin::count_up(), None, &[Array(out)])
    }

    fn random(
        &self,
        stream: &Stream,
        source: [u64; 2],
        distribution: Distribution,
        out: &DynArray,
    ) -> Result<()> {
        let Distribution { is_normal, shift, scale } = distribution;
        let line = match out.dtype() {
            DType::F32 => Value::of(&[shift as f32, scale as f32]),
            _ => Value::of(&[shift, scale]),
        };
        let source = Value::of(&source);
        let arguments =
            [Argument::Typed(&source), flag(is_normal), Argument::Typed(&line), Array(out)];
        launch(stream, builtin::random(out.dtype()), None, &arguments)
    }
}
