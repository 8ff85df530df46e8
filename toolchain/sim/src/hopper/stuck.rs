//! Describes a cluster in which no thread can ever go on.

use std::collections::BTreeSet;

use ferrokern_abi::hopper::Instruction;

use super::{Held, Unit, WARP, WARPGROUP};
use crate::clock::Halt;

/// The error for the threads that `units` hold. It is about the wait that is likeliest to be the
/// cause, and lists the places of the others.
pub fn deadlock<'a>(units: impl Iterator<Item = &'a Unit>) -> Halt {
    let all: Vec<_> =
        units.flat_map(|unit| unit.held.iter().flatten().map(move |it| (unit, it))).collect();
    let described = all.iter().map(|&(unit, held)| (unit.describe(held), held.origin));
    let ((_, what), origin) =
        described.min_by_key(|((order, _), _)| *order).expect("a thread is held");
    let mut others: BTreeSet<_> =
        all.iter().map(|(_, held)| held.origin.location().to_string()).collect();
    others.remove(&origin.location().to_string());
    let others = match Vec::from_iter(others).join(", ") {
        places if places.is_empty() => places,
        places => format!(", while other threads wait at {places}"),
    };
    origin.fail(format!("waits for ever {what}{others}"))
}

impl Unit {
    /// What a thread waits for. The number is lower for a wait that seldom just follows from another.
    fn describe(&self, held: &Held) -> (u32, String) {
        let rank = held.origin.rank;
        let (in_warp, in_warpgroup) =
            (self.gathered[0][rank / WARP], self.gathered[1][rank / WARPGROUP]);
        match held.instruction {
            Instruction::Wait { barrier, parity, .. } => {
                let state = self.barriers[&barrier].describe();
                (2, format!("for the phase of parity {parity} of an mbarrier, which has {state}"))
            }
            Instruction::NamedBarrier { .. } if in_warp > 0 => {
                (0, format!("for the rest of its warp, of which {in_warp} lanes have come"))
            }
            Instruction::NamedBarrier { id, threads, .. } => {
                let arrived = self.named_barriers[id as usize].arrived();
                (2, format!("at barrier {id}, to which {arrived} of {threads} threads have come"))
            }
            Instruction::ClusterSync => (3, "for the rest of its cluster".into()),
            Instruction::SetRegisters { count } if in_warpgroup == 0 => {
                (1, format!("for {count} registers, since the other warpgroups release too few"))
            }
            _ => (
                0,
                format!(
                    "for the rest of its warpgroup, of which {in_warpgroup} of 128 threads have come"
                ),
            ),
        }
    }
}
