//! Puts a second loop in front of a loop, which runs several of its iterations at a time.
//!
//! Such a group starts with guards, which test the checks of all its iterations in advance. Nothing
//! has been written by then. So if a guard fails, the original loop can take over from the group's
//! first iteration, and any panic comes from that, with the right line and index.

use super::affine::Affine;
use super::checks::{Check, Trend};
use super::shape::Loop;
use crate::arrays::{Array, Arrays};
use crate::copying::Copies;
use crate::llvm::{Builder, Comparison, Module, Opcode, Value};

pub struct Group<'a> {
    pub module: &'a Module,
    pub body: &'a Loop,
    arrays: &'a Arrays,
    /// It is at the end of the guards so far.
    pub builder: Builder<'a>,
    /// What each iteration has in place of the loop's values.
    pub iterations: Vec<Copies>,
    /// The values of the loop that grow by a constant within a group, and those constants.
    pub counters: Vec<(Value, i64)>,
    /// Values that the guards so far keep from wrapping within a group.
    pub never_wrap: Vec<Value>,
    start: Value,
    /// Each `phi` of the original loop's header, and that of the new loop.
    carried: Vec<(Value, Value)>,
}

impl<'a> Group<'a> {
    pub fn new(module: &'a Module, body: &'a Loop, arrays: &'a Arrays, len: usize) -> Self {
        // The preheader keeps only its jump, and becomes the way out of the new loop.
        let entry = module.start_block_at(body.preheader.terminator());
        let start = module.block_before(body.preheader);
        entry.terminator().replace_operand(body.preheader, start);
        let builder = module.builder_at_end(start);
        let mut iterations: Vec<_> = (0..len).map(|_| Copies::default()).collect();
        let mut carried = Vec::new();
        for phi in body.header().phis() {
            let own = builder.phi(phi.ty());
            own.add_incoming(phi.incoming_from(body.preheader), entry);
            phi.set_incoming_from(body.preheader, own);
            iterations[0].set(phi, own);
            carried.push((phi, own));
        }
        Self {
            module,
            body,
            arrays,
            builder,
            iterations,
            counters: Vec::new(),
            never_wrap: Vec::new(),
            start,
            carried,
        }
    }

    /// Leaves for the original loop unless all `conditions` hold.
    pub fn require(&self, conditions: impl IntoIterator<Item = Value>) {
        let frozen = conditions.into_iter().map(|condition| self.builder.freeze(condition));
        let (holds, next) = (self.builder.all(frozen), self.new_block());
        self.builder.branch(holds, next, self.body.preheader);
        self.builder.move_to_end(next);
    }

    pub fn new_block(&self) -> Value {
        self.module.block_before(self.body.preheader)
    }

    /// Guards the group with `checks`, which its iterations then leave out. The last iteration keeps
    /// its end test.
    pub fn hoist<'c>(&mut self, checks: impl Iterator<Item = &'c Check>) {
        let (mut conditions, mut settled) = (Vec::new(), Vec::new());
        for check in checks {
            let covered = self.iterations.len() - usize::from(check.is_end_test);
            let outcomes = match check.trend(self.body, &self.counters) {
                Some(trend) => vec![self.test_once(&trend, covered, &mut conditions)],
                None => (0..covered).map(|at| self.compute(at, check.condition)).collect(),
            };
            let passes = self.builder.truth(check.passes);
            let agrees = |outcome| self.builder.compare(Comparison::EQUAL, outcome, passes);
            conditions.extend(outcomes.into_iter().map(agrees));
            settled.extend((0..covered).map(|at| (at, check.condition, passes)));
        }
        self.require(conditions);
        settled
            .into_iter()
            .for_each(|(at, condition, passes)| self.iterations[at].set(condition, passes));
    }

    /// The outcome of a check in the one iteration that decides it for the first `covered`. That holds only
    /// if its side does not wrap, which is added to the `conditions`.
    ///
    /// The iterations between are not tested, so the loop's own instructions must not be used here. With
    /// their flags, LLVM would take it that nothing wraps.
    fn test_once(&mut self, trend: &Trend, covered: usize, conditions: &mut Vec<Value>) -> Value {
        let mut sides = trend.sides.map(|side| self.evaluate(&Affine::of(side)));
        let (first, travel) = (sides[trend.moving], trend.slope * (covered as i64 - 1));
        let last = self.builder.apply_number(Opcode::ADD, first, travel);
        if !self.never_wrap.contains(&trend.sides[trend.moving]) {
            let (low, high) = if trend.slope > 0 { (first, last) } else { (last, first) };
            conditions.push(self.builder.compare(trend.order, low, high));
        }
        sides[trend.moving] = if trend.last_decides { last } else { first };
        self.builder.compare(trend.how, sides[0], sides[1])
    }

    /// Computes a `sum` of 64-bit integers for the first iteration, in arithmetic that is never poison.
    pub fn evaluate(&mut self, sum: &Affine) -> Value {
        let mut total = self.builder.number(sum.constant);
        for &(value, factor) in &sum.terms {
            let (value, builder) = (self.compute(0, value), &self.builder);
            let term = builder.apply_number(Opcode::MUL, builder.freeze(value), factor);
            total = builder.apply(Opcode::ADD, total, term);
        }
        total
    }

    /// Computes among the guards what `value` will be in the iteration `at`.
    pub fn compute(&mut self, at: usize, value: Value) -> Value {
        if !self.body.computes(value) || self.iterations[at].has(value) {
            return self.iterations[at].of(value);
        }
        if let Some(later) = self.body.next_value(value) {
            let earlier = self.compute(at - 1, later);
            self.iterations[at].set(value, earlier);
            return earlier;
        }
        for operand in value.operands() {
            self.compute(at, operand);
        }
        match self.arrays.read_by(value) {
            Some(input) => self.load_early(at, value, input),
            None => self.iterations[at].speculate(&self.builder, value),
        }
        self.iterations[at].of(value)
    }

    /// Makes the `load` of the iteration `at`, or of all if their addresses are evenly spaced. The check
    /// that protects it may not have been tested yet, so it gets a guard of its own.
    fn load_early(&mut self, at: usize, load: Value, input: Array) {
        let (builder, pointer, len) = (&self.builder, load.operand(0), self.iterations.len());
        let align = i64::from(load.alignment());
        let address = Affine::of_address(self.module, self.arrays, pointer);
        let stride = address.and_then(|(_, address)| address.slope(self.body, &self.counters));
        let stride = stride.filter(|&stride| stride >= 0 && stride % align == 0);
        let (served, stride) = stride.map_or((at..at + 1, 0), |stride| (at..len, stride));

        let start = input.start(builder);
        let offset = builder.freeze(builder.distance(start, self.iterations[at].of(pointer)));
        let bytes = (served.len() as i64 - 1) * stride + self.module.size_of(load.ty());
        let (is_inside, _) = input.locate(builder, offset, bytes);
        let first = builder.offset_by(start, offset);
        let low_bits = if align <= input.align { offset } else { builder.address(first) };
        self.require([is_inside, builder.is_multiple_of(low_bits, align)]);
        for (distance, copies) in (0..).zip(&mut self.iterations[served]) {
            let place = builder.offset(first, distance * stride as u64);
            let early = builder.aligned_load(load.ty(), place, align);
            self.module.set_mark(early, "invariant.load", true);
            early.copy_location(load);
            copies.set(load, early);
        }
    }

    /// Adds the iterations after the guards, and closes the new loop. Returns each original
    /// instruction with its copy, for each iteration.
    pub fn copy_iterations(&mut self) -> Vec<Vec<(Value, Value)>> {
        let (header, len) = (self.body.header(), self.iterations.len());
        let places = |_| self.body.blocks.iter().map(|&block| (block, self.new_block())).collect();
        let places: Vec<Vec<_>> = (0..len).map(places).collect();
        self.builder.jump(places[0][0].1);
        let mut added = Vec::new();
        for at in 0..len {
            for &(phi, _) in &self.carried {
                if !self.iterations[at].has(phi) {
                    let earlier = self.iterations[at - 1].of(phi.incoming_from(self.body.latch()));
                    self.iterations[at].set(phi, earlier);
                }
            }
            self.iterations[at]
                .set(header, places.get(at + 1).map_or(self.start, |next| next[0].1));
            added.push(self.iterations[at].fill(self.module, &places[at]));
        }
        for &(original, copy) in added.iter().flatten() {
            // What an inlined call promises about aliasing holds only within one iteration.
            for kind in ["noalias", "alias.scope"] {
                self.module.set_mark(copy, kind, false);
            }
            // The original's hints are not meant for the new loop.
            if original.opcode() == Opcode::BRANCH {
                self.module.set_mark(copy, "llvm.loop", false);
            }
        }
        let (last, latch) = (&self.iterations[len - 1], self.body.latch());
        let end = places[len - 1][self.body.blocks.len() - 1].1;
        for &(phi, own) in &self.carried {
            own.add_incoming(last.of(phi.incoming_from(latch)), end);
        }
        self.builder.move_to_end(end);
        added
    }

    /// Lets `work` build what follows the last iteration, before its end test.
    pub fn after_iterations(&self, work: impl FnOnce(&Self)) {
        let end = self.builder.block();
        let last = self.module.start_block_at(end.terminator());
        last.terminator().erase_instruction();
        self.builder.move_to_end(last);
        work(self);
        self.builder.jump(end);
    }

    /// Makes the original loop come back after each iteration, to try for a group again.
    pub fn resume_after_failure(self) {
        let latch = self.body.latch();
        latch.terminator().replace_operand(self.body.header(), self.start);
        self.carried
            .iter()
            .for_each(|&(phi, own)| own.add_incoming(phi.incoming_from(latch), latch));
        self.carried.iter().for_each(|&(phi, own)| phi.replace_instruction(own));
    }
}
