//! What a whole warpgroup does: products on tensor cores, and changing its share of the registers.
//!
//! Rust may move a thread's accumulators while a product is in flight, so no pointer to them is kept.
//! Instead, the sums stay here, and each accumulator gets a *ticket*: a NaN that says which sum it
//! stands for. `settle` exchanges the tickets, once the product has been waited for.

use std::collections::VecDeque;
use std::ops::Range;

use ferrokern_abi::hopper::{Instruction, Left, Product};

use super::memory::{Chunks, addresses};
use super::operand::Operand;
use super::{Origin, Result, Unit, WARP, WARPGROUP};
use crate::AccessKind;
use crate::races::{Channel, Trace, VectorClock};

const ROWS: usize = 64;

/// The registers of a multiprocessor.
const REGISTERS: usize = 1 << 16;

/// A signalling NaN, so any arithmetic spoils it. The low bits hold a slot and an accumulator's index.
const TICKET: u32 = 0x7fad_0000;
const SLOTS: usize = 256;

fn ticket(slot: usize, index: usize) -> u32 {
    TICKET | (slot << 8 | index) as u32
}

/// Where accumulator `index` of the warpgroup's `thread` is in a row-major matrix of `columns`.
fn position(thread: usize, index: usize, columns: usize) -> usize {
    let (warp, lane) = (thread / WARP, thread % WARP);
    let row = 16 * warp + lane / 4 + 8 * (index / 2 % 2);
    row * columns + 8 * (index / 4) + 2 * (lane % 4) + index % 2
}

/// The part of an instruction that must be the same in all threads.
pub fn without_registers(mut instruction: Instruction) -> Instruction {
    if let Instruction::Multiply(Product { a: Left::Registers(words), .. }) = &mut instruction {
        *words = [0; 4];
    }
    instruction
}

/// The sums for which the warpgroup's threads hold tickets.
struct Sums {
    values: Vec<u32>,
    /// The batch of the last product that adds to them.
    batch: u64,
    /// How many tickets have yet to be exchanged.
    tickets: usize,
}

/// A product that has not been waited for.
struct InFlight {
    origin: Origin,
    batch: u64,
    operands: Chunks,
    /// What the race detector orders before the threads that wait for it.
    completion: VectorClock,
}

#[derive(Default)]
pub struct Warpgroup {
    slots: Vec<Sums>,
    products: VecDeque<InFlight>,
    /// How many batches have been committed, and how many of those have been waited for.
    committed: u64,
    finished: u64,
    /// Whether it has called `begin` since its last wait.
    has_begun: bool,
    /// The number of batches whose end its threads are waiting for.
    awaited: Option<u64>,
    /// The registers that each of its threads has, and those that they are waiting to get.
    registers: usize,
    claim: Option<usize>,
}

/// The most registers with which each of a block's threads can start.
fn first_registers(threads: usize) -> usize {
    (REGISTERS / threads.next_multiple_of(WARPGROUP) / 8 * 8).min(256)
}

impl Warpgroup {
    /// One warpgroup of a block of `threads`.
    pub fn new(threads: usize) -> Self {
        Self { registers: first_registers(threads), ..Self::default() }
    }

    pub fn is_waiting(&self) -> bool {
        self.awaited.is_some()
    }

    pub fn settle(&mut self, thread: usize, accumulators: &mut [u32]) {
        for word in accumulators.iter_mut().filter(|word| **word & !0xffff == TICKET) {
            let [index, slot, ..] = word.to_le_bytes().map(usize::from);
            let Some(sums) = self.slots.get_mut(slot) else { continue };
            let columns = sums.values.len() / ROWS;
            if sums.batch < self.finished && sums.tickets > 0 && index < columns / 2 {
                *word = sums.values[position(thread, index, columns)];
                sums.tickets -= 1;
            }
        }
    }

    /// The slot whose tickets all threads hold in order, if they come from a product of this width.
    fn slot_of(&self, threads: &[&mut [u32]]) -> Option<usize> {
        let slot = usize::from(threads[0][0].to_le_bytes()[1]);
        let has_tickets = |own: &&mut [u32]| (0..own.len()).all(|i| own[i] == ticket(slot, i));
        let is_whole = self.slots.get(slot)?.tickets == WARPGROUP * threads[0].len();
        (is_whole && threads.iter().all(has_tickets)).then_some(slot)
    }

    /// Moves the threads' accumulators to a slot, and leaves tickets in their place.
    fn take_sums(&mut self, threads: &mut [&mut [u32]]) -> usize {
        let columns = 2 * threads[0].len();
        // Sums that a kernel drops without `settle` keep their slot, until none is free.
        let free = self.slots.iter().position(|sums| sums.tickets == 0);
        let oldest = || (0..SLOTS).min_by_key(|&slot| self.slots.get(slot).map(|sums| sums.batch));
        let slot = free.or_else(oldest).expect("there are slots");
        let mut values = vec![0; ROWS * columns];
        for (thread, own) in threads.iter_mut().enumerate() {
            for (index, word) in own.iter_mut().enumerate() {
                values[position(thread, index, columns)] =
                    std::mem::replace(word, ticket(slot, index));
            }
        }
        let sums = Sums { tickets: values.len(), values, batch: self.committed };
        match self.slots.get_mut(slot) {
            Some(old) => *old = sums,
            None => self.slots.push(sums),
        }
        slot
    }
}

impl Unit {
    /// Runs the instruction at which all threads of a warpgroup are held.
    pub(super) fn execute_in_warpgroup(
        &mut self,
        ranks: Range<usize>,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        let instruction = self.held_at(ranks.start).instruction;
        let group = &mut self.warpgroups[ranks.start / WARPGROUP];
        match instruction {
            Instruction::Begin => group.has_begun = true,
            Instruction::Multiply(product) => self.multiply(ranks.clone(), product, trace)?,
            Instruction::Commit => group.committed += 1,
            Instruction::WaitForProducts { pending } => {
                group.awaited = Some(group.committed.saturating_sub(pending.into()));
                group.has_begun = false;
                return Ok(());
            }
            Instruction::SetRegisters { count } => {
                group.claim = Some(count as usize);
                self.grant_registers();
                return Ok(());
            }
            _ => unreachable!("no other instruction is for a whole warpgroup"),
        }
        ranks.for_each(|rank| self.release(rank));
        Ok(())
    }

    fn multiply(
        &mut self,
        ranks: Range<usize>,
        product: Product,
        trace: &mut Trace<'_, '_>,
    ) -> Result {
        let Product { format, is_k_major, .. } = product;
        let columns = product.columns as usize;
        let held: Vec<_> = ranks.clone().map(|rank| self.held_at(rank)).collect();
        let origin = held[0].origin;
        let mut operands = Chunks::default();
        let mut read = |descriptor, side: usize, len| {
            Operand::read(
                &mut self.memory,
                descriptor,
                is_k_major[side],
                (format, len),
                &mut operands,
            )
            .ok_or_else(|| origin.fail("multiplies an operand that reaches outside shared memory"))
        };
        let b = read(product.b, 1, columns)?;
        let mut a = match product.a {
            Left::Shared(descriptor) => read(descriptor, 0, ROWS)?,
            Left::Registers(_) => Operand::zeros(format, ROWS),
        };
        for (thread, it) in held.iter().enumerate() {
            if let Instruction::Multiply(Product { a: Left::Registers(words), .. }) = it.instruction
            {
                let (warp, lane) = (thread / WARP, thread % WARP);
                for (i, word) in words.into_iter().enumerate() {
                    let row = 16 * warp + lane / 4 + 8 * (i % 2);
                    a.set_along_k(row, 4 * (lane % 4) + 16 * (i / 2), &word.to_le_bytes());
                }
            }
        }

        // Each warp reads the operands, so each must be ordered after their writes.
        let leaders: Vec<_> = ranks.step_by(WARP).collect();
        let actor = trace.background(&leaders, Channel::Products(origin.rank));
        for chunk in &operands.0 {
            if let Some(place) = chunk.place(&mut self.memory) {
                trace.access(&actor, AccessKind::Read, addresses(place));
            }
        }

        // SAFETY: each of these threads is paused, and has passed its own `columns / 2` accumulators.
        let own =
            |it: &super::Held| unsafe { std::slice::from_raw_parts_mut(it.call.sums, columns / 2) };
        let mut threads: Vec<_> = held.iter().map(own).collect();
        let group = &mut self.warpgroups[origin.rank / WARPGROUP];
        let slot = match group.slot_of(&threads) {
            Some(slot) => slot,
            None if group.has_begun => group.take_sums(&mut threads),
            None => {
                return Err(origin.fail("starts a product without a `begin` since its last wait"));
            }
        };
        let (sums, batch) = (&mut group.slots[slot], group.committed);
        if !product.accumulates {
            sums.values.fill(0);
        }
        a.multiply(&b, &mut sums.values);
        sums.batch = batch;
        let completion = actor.released().clone();
        group.products.push_back(InFlight { origin, batch, operands, completion });
        Ok(())
    }

    pub(super) fn finish_products(&mut self, trace: &mut Trace<'_, '_>) -> Result {
        for index in 0..self.warpgroups.len() {
            let group = &mut self.warpgroups[index];
            let Some(awaited) = group.awaited.take() else { continue };
            group.finished = group.finished.max(awaited);
            let mut completion = VectorClock::default();
            while let Some(product) = group.products.pop_front_if(|it| it.batch < awaited) {
                if !product.operands.are_unchanged(&mut self.memory) {
                    let what =
                        "has started a product whose operand was written before the wait for it";
                    return Err(product.origin.fail(what));
                }
                completion = product.completion;
            }
            for rank in index * WARPGROUP..(index + 1) * WARPGROUP {
                trace.acquire(rank, &completion);
                self.release(rank);
            }
        }
        Ok(())
    }

    /// Releases each warpgroup whose new number of registers fits in the block's.
    fn grant_registers(&mut self) {
        let all = first_registers(self.held.len()) * self.warpgroups.len();
        loop {
            let free = all - self.warpgroups.iter().map(|group| group.registers).sum::<usize>();
            let fits =
                |group: &Warpgroup| group.claim.is_some_and(|it| it <= group.registers + free);
            let Some(index) = self.warpgroups.iter().position(fits) else { return };
            let group = &mut self.warpgroups[index];
            group.registers = group.claim.take().expect("it has a claim");
            (index * WARPGROUP..(index + 1) * WARPGROUP).for_each(|rank| self.release(rank));
        }
    }
}
