//! Keeps a group's window in registers.
//!
//! The window is loaded into a local variable before the group's first iteration, the iterations
//! access that variable, and an output's window is stored after the last. LLVM then turns the variable
//! into registers. A panic in between loses the group's stores, and outputs are unspecified after one.

use super::affine::Affine;
use super::group::Group;
use super::windows::{Access, VECTOR, Window, lowest_bit};
use crate::arrays::Kind;
use crate::llvm::{Comparison, Module, Opcode, Type, Value};

/// A window of one group.
pub struct Buffer<'w> {
    window: &'w Window,
    /// The constant part of the address of its first byte, and its size.
    first: i64,
    bytes: i64,
    /// The size of one vector.
    width: i64,
    address: Value,
    is_aligned: Value,
    /// Whether an input's window lies in that input. Otherwise it lies wholly outside, so that the
    /// iterations cannot reach their loads.
    is_present: Option<Value>,
    local: Value,
}

/// Loads all windows that are read. All loads go out before anything waits for one of them.
pub fn fill(group: &mut Group<'_>, buffers: &[Buffer<'_>]) {
    let read: Vec<_> = buffers.iter().filter(|it| !it.window.is_only_overwritten()).collect();
    let load_all = |aligned| read.iter().flat_map(|buffer| buffer.load(group, aligned)).collect();
    // ptxas makes predicated instructions of a short branch. Those that pack narrow loads would wait for
    // the wide load even when they do not run, so the usual case gets a path without any.
    let mut vectors = match read.len() {
        0 | 1 => load_all(false),
        _ => {
            let are_aligned = group.builder.all(read.iter().map(|buffer| buffer.is_aligned));
            choose(group, are_aligned, || load_all(true), || load_all(false))
        }
    };
    for buffer in read {
        let own: Vec<_> = vectors.drain(..(buffer.bytes / buffer.width) as usize).collect();
        buffer.keep(group, &own);
    }
}

impl<'w> Buffer<'w> {
    /// Guards the group, so that the window can be accessed as a whole. The group's first position
    /// must be a multiple of its length, and all its items must exist.
    pub fn new(group: &mut Group<'_>, window: &'w Window) -> Self {
        let (array, lanes) = (window.array, group.iterations.len() as i64);
        let width = lowest_bit(lanes * window.stride).min(VECTOR);
        let travel = (lanes - 1) * window.stride;
        let (first, end) = match array.kind {
            Kind::Owned { .. } => (0, lanes * window.stride),
            _ => window.accesses.iter().fold((i64::MAX, i64::MIN), |(first, end), it| {
                let (low, high) = (it.offset + travel.min(0), it.offset + it.bytes + travel.max(0));
                (first.min(low & -width), end.max((high + width - 1) & -width))
            }),
        };

        let offset = group.evaluate(&Affine { terms: window.terms.clone(), constant: first });
        let builder = &group.builder;
        let is_aligned = builder
            .is_multiple_of(builder.apply(Opcode::ADD, array.address(builder), offset), width);
        let mut is_present = None;
        let is_certain = window.accesses.iter().any(|it| group.body.always_runs(it.instruction));
        if let Kind::Owned { has_rows } = array.kind {
            group.require([is_aligned]);
            // The sum that says where a row starts could also hide an index into each item. If that shifts
            // the window by whole items, no access can run, but the window must still be safe to load.
            if has_rows {
                let within_item = builder.apply_number(Opcode::REMAINDER, offset, array.size);
                let is_inside = (!is_certain).then(|| array.locate(builder, offset, end).0);
                let starts_item =
                    builder.compare(Comparison::EQUAL, within_item, builder.number(0));
                group.require(is_inside.into_iter().chain([starts_item]));
            }
        } else {
            let (is_inside, is_outside) = array.locate(builder, offset, end - first);
            is_present = (!is_certain).then_some(is_inside);
            let is_clear =
                is_present.map_or(is_inside, |_| builder.apply(Opcode::OR, is_inside, is_outside));
            group.require([is_clear, builder.is_multiple_of(offset, array.align.min(width))]);
        }
        let local = group.module.add_local(builder, end - first);
        let address = builder.offset_by(array.start(builder), offset);
        Self { window, first, bytes: end - first, width, address, is_aligned, is_present, local }
    }

    /// Loads the window, and returns its vectors. It is `known_aligned` if that has been tested.
    fn load(&self, group: &Group<'_>, known_aligned: bool) -> Vec<Value> {
        let (builder, module, array) = (&group.builder, group.module, self.window.array);
        let load = |ty, offset, align| {
            let load = builder.aligned_load(ty, builder.offset(self.address, offset as u64), align);
            module.set_mark(load, "invariant.load", !array.is_owned());
            self.give_line(load, false);
            load
        };
        let (word, vector) = self.types(module);
        let starts = || (0..self.bytes).step_by(self.width as usize);
        let as_vectors = || starts().map(|start| load(vector, start, self.width)).collect();
        let word_by_word = || {
            let step = module.size_of(word);
            let words = |start| (start..start + self.width).step_by(step as usize);
            let words =
                |start| words(start).map(|offset| load(word, offset, array.align.min(step)));
            // Without these, LLVM would merge the two ways, and keep only the narrow loads.
            builder.set_apart();
            let vectors = starts().map(|start| builder.vector_of(vector, words(start))).collect();
            builder.set_apart();
            vectors
        };
        let either_way = || match known_aligned || array.is_owned() {
            true => as_vectors(),
            false => choose(group, self.is_aligned, as_vectors, word_by_word),
        };
        let nothing = || starts().map(|_| vector.undefined()).collect();
        match self.is_present {
            Some(is_present) => choose(group, is_present, either_way, nothing),
            None => either_way(),
        }
    }

    /// Puts the loaded `vectors` in the local variable, and has the iterations read an input there.
    fn keep(&self, group: &mut Group<'_>, vectors: &[Value]) {
        let step = group.module.size_of(self.types(group.module).0) as usize;
        let is_of_halves = step == 4 && self.window.accesses.iter().all(|access| access.bytes == 2);
        let words = vectors.iter().flat_map(|&vector| group.builder.elements(vector));
        for (offset, word) in (0..).step_by(step).zip(words) {
            // LLVM would take a vector of 16-bit items apart, where a mask gives the upper `bf16` at once.
            let word = if is_of_halves { group.builder.hide(word) } else { word };
            group.builder.store(word, group.builder.offset(self.local, offset));
        }
        let is_input = !self.window.array.is_owned();
        for (at, access) in self.each_access(group).filter(|_| is_input) {
            // A check may depend on such a load, so it cannot wait for its iteration.
            if access.instruction.opcode() == Opcode::LOAD {
                let place = group.builder.offset(self.local, self.offset_of(at, access));
                let load = group.builder.aligned_load(access.instruction.ty(), place, 1);
                group.iterations[at].set(access.instruction, load);
            }
        }
    }

    /// Points the `copies` of the accesses at the local variable, and stores what they write.
    pub fn redirect(&self, group: &Group<'_>, start: Value, copies: &[Vec<(Value, Value)>]) {
        let module = group.module;
        // Each part that may be written, with a local flag that says whether it has been.
        let mut parts: Vec<(u64, i64, Value)> = Vec::new();
        for (at, access) in self.each_access(group) {
            let Some(&(_, copy)) = copies[at].iter().find(|(it, _)| *it == access.instruction)
            else {
                continue;
            };
            let (builder, offset) = (module.builder_before(copy), self.offset_of(at, access));
            module.redirect_to_local(copy, access.operand, builder.offset(self.local, offset));
            if access.writes {
                let known = parts.iter().find(|part| (part.0, part.1) == (offset, access.bytes));
                let flag = known.map(|part| part.2).unwrap_or_else(|| {
                    let flag = module.add_local(&builder, 1);
                    module.builder_before(start).store(builder.truth(false), flag);
                    parts.push((offset, access.bytes, flag));
                    flag
                });
                builder.store(builder.truth(true), flag);
            }
        }
        if !parts.is_empty() {
            self.store(group, &parts);
        }
    }

    /// Stores whole vectors if that writes nothing wrong, and costs no traffic that the original loop
    /// would have saved. Otherwise stores only the `parts` that were written.
    fn store(&self, group: &Group<'_>, parts: &[(u64, i64, Value)]) {
        let (builder, module) = (&group.builder, group.module);
        let flags = parts.iter().map(|part| builder.load(module.int_type(1), part.2));
        let flags: Vec<_> = flags.collect();
        let (word, vector) = self.types(module);
        let as_vectors = || {
            for start in (0..self.bytes as u64).step_by(self.width as usize) {
                let offsets =
                    (start..start + self.width as u64).step_by(module.size_of(word) as usize);
                let words =
                    offsets.map(|offset| builder.load(word, builder.offset(self.local, offset)));
                let place = builder.offset(self.address, start);
                let store =
                    builder.aligned_store(builder.vector_of(vector, words), place, self.width);
                self.give_line(store, true);
            }
            Vec::new()
        };
        if self.window.is_only_overwritten() {
            let part_by_part = || {
                builder.set_apart();
                for (&(offset, bytes, _), &flag) in parts.iter().zip(&flags) {
                    let align = lowest_bit(offset as i64 | self.width) as u32;
                    let [to, from] =
                        [self.address, self.local].map(|it| (builder.offset(it, offset), align));
                    let write = || {
                        builder.memcpy(to, from, bytes as u64);
                        Vec::new()
                    };
                    choose(group, flag, write, Vec::new);
                }
                Vec::new()
            };
            choose(group, builder.all(flags.iter().copied()), as_vectors, part_by_part);
        } else {
            let any = flags.iter().copied().reduce(|a, b| builder.apply(Opcode::OR, a, b));
            choose(group, any.expect("there are parts"), as_vectors, Vec::new);
        }
    }

    /// Profilers and the report show a new access at the line of the first that it stands for.
    fn give_line(&self, new: Value, writes: bool) {
        let mut accesses = self.window.accesses.iter().filter(|access| access.writes == writes);
        new.copy_location(accesses.next().unwrap_or(&self.window.accesses[0]).instruction);
    }

    fn each_access(&self, group: &Group<'_>) -> impl Iterator<Item = (usize, Access)> + use<'w> {
        let accesses = &self.window.accesses;
        (0..group.iterations.len()).flat_map(move |at| accesses.iter().map(move |&it| (at, it)))
    }

    /// Where in the window the iteration `at` makes this `access`.
    fn offset_of(&self, at: usize, access: Access) -> u64 {
        (access.offset + at as i64 * self.window.stride - self.first) as u64
    }

    /// A register's worth of the window, and a vector of those. LLVM leaves a variable in memory if its
    /// accesses overlap only in part, so an access such as one of three bytes needs smaller words.
    fn types(&self, module: &Module) -> (Type, Type) {
        let Window { accesses, stride, .. } = self.window;
        let grain = |access: &Access| lowest_bit(access.offset | access.bytes | stride | 8);
        let uneven = accesses.iter().filter(|access| grain(access) < access.bytes).map(grain);
        let even = accesses.iter().map(grain).fold(4, i64::max);
        let bytes = uneven.fold(even.min(self.width), i64::min);
        let word = module.int_type(8 * bytes as u32);
        (word, word.vector((self.width / bytes) as u32))
    }
}

/// Builds an `if` with two arms, and returns the values of the arm that runs.
fn choose(
    group: &Group<'_>,
    condition: Value,
    if_true: impl FnOnce() -> Vec<Value>,
    if_false: impl FnOnce() -> Vec<Value>,
) -> Vec<Value> {
    let (builder, [yes, no, after]) = (&group.builder, [(); 3].map(|()| group.new_block()));
    builder.branch(builder.freeze(condition), yes, no);
    builder.move_to_end(yes);
    let (firsts, yes) = (if_true(), builder.block());
    builder.jump(after);
    builder.move_to_end(no);
    let (seconds, no) = (if_false(), builder.block());
    builder.jump(after);
    builder.move_to_end(after);
    let merge = |(first, second): (Value, Value)| {
        let phi = builder.phi(first.ty());
        phi.add_incoming(first, yes);
        phi.add_incoming(second, no);
        phi
    };
    firsts.into_iter().zip(seconds).map(merge).collect()
}
