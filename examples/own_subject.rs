//! Plugs a third remap into the harness: `cargo run --release --example own_subject -- run`.

use std::{collections::BTreeMap, process::ExitCode};

use remap_fuzz::history::{Address, Outcome};
use remap_fuzz::subject::{Input, Lance, Refusal, Subject, Subjects};
use remap_fuzz::{COUNTING_ALLOCATOR, CountingAllocator, Harness};
use roaring::RoaringBitmap;

/// Stores a direct version in a B-tree and evaluates chains itself. Compact versions use Lance's remap.
enum TreeRemap {
    Direct(BTreeMap<u64, Option<u64>>),
    Compact(Lance),
    Removal(RoaringBitmap),
    Chain(Vec<TreeRemap>),
}

impl Subject for TreeRemap {
    fn build(input: &Input) -> Result<Self, Refusal> {
        Ok(match input {
            Input::Direct(entries) => Self::Direct(entries.iter().copied().collect()),
            Input::Chained(steps) => {
                Self::Chain(steps.iter().map(Self::build).collect::<Result<_, _>>()?)
            }
            Input::WithRemovedFragments(inner, ids) => {
                Self::Chain(vec![Self::Removal(ids.clone()), Self::build(inner)?])
            }
            compact => Self::Compact(Lance::build(compact)?),
        })
    }

    fn get(&self, address: Address) -> Outcome {
        match self {
            Self::Direct(map) => map.get(&address.0).copied().into(),
            Self::Compact(remap) => remap.get(address),
            Self::Removal(ids) if ids.contains(address.fragment().0) => Outcome::Deleted,
            Self::Removal(_) => Outcome::Unaffected,
            Self::Chain(steps) => {
                let mut result = Outcome::Unaffected;
                for remap in steps {
                    let Some(current) = result.applied_to(address) else { break };
                    let outcome = remap.get(current);
                    if outcome != Outcome::Unaffected {
                        result = outcome;
                    }
                }
                result
            }
        }
    }

    fn affected_fragments(&self) -> RoaringBitmap {
        match self {
            Self::Direct(map) => map.keys().map(|&raw| Address(raw).fragment().0).collect(),
            Self::Compact(remap) => remap.affected_fragments(),
            Self::Removal(ids) => ids.clone(),
            Self::Chain(steps) => steps.iter().flat_map(Self::affected_fragments).collect(),
        }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = COUNTING_ALLOCATOR;

fn main() -> ExitCode {
    Harness::new(Subjects::default().with::<TreeRemap>("tree")).main()
}
