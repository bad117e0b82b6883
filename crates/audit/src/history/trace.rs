//! Follows addresses through a recorded history.

use std::{collections::HashMap, fmt::Write, path::Path};

use anyhow::{Context, Result, ensure};
use engine::address::{Address, Outcome};
use itertools::Itertools;
use remap::Remap;
use remap_targets::subject::Subject;
use table::backend::inspect::Revision;

use super::{
    linked_table::LinkedTable,
    recorded::{HistoryStep, RecordedHistory},
    translator::HistoryTranslator,
};
use crate::{compare::AddressTranslator, metadata::get_table_uri};

/// Traces addresses through the history of a table, or of a details file.
pub struct Tracer {
    steps: Vec<(HistoryStep, Remap)>,
    /// The ascending indexes of the steps that read each fragment.
    steps_by_fragment: HashMap<u64, Vec<usize>>,
    /// Lance's translator, if the history has a stable partition.
    partitions: Option<HistoryTranslator>,
}

impl Tracer {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || LinkedTable::open(&get_table_uri(path)?, &Revision::default());
        let table = (!path.is_file()).then(open).transpose()?;
        let recorded = match &table {
            Some(table) => RecordedHistory::from_table(table)?,
            None => Some(RecordedHistory::from_file(path)?),
        };
        let has_partitions =
            recorded.iter().flat_map(|all| &all.steps).any(|step| step.is_partition);
        let with_reader = |table| HistoryTranslator::new(&table, recorded.as_ref());
        let partitions = table.filter(|_| has_partitions).map(with_reader).transpose()?;
        let steps = recorded.map_or(Vec::new(), |recorded| recorded.steps);
        let read = steps.iter().enumerate().flat_map(|(position, step)| {
            step.groups
                .iter()
                .flat_map(|group| &group.old_fragments)
                .map(move |old| (old.id, position))
        });
        Ok(Self {
            steps_by_fragment: read.into_group_map(),
            steps: steps
                .into_iter()
                .map(|step| step.build_remap(false).map(|remap| (step, remap)))
                .try_collect()?,
            partitions,
        })
    }

    /// Returns the final address of a row, or `None` if it is deleted. Calls `visit_step` with each
    /// step that reads the row's fragment, its input address and its outcome.
    pub fn follow_address(
        &self,
        address: Address,
        mut visit_step: impl FnMut(&HistoryStep, Address, Outcome),
    ) -> Result<Option<Address>> {
        let (mut current, mut earliest) = (address, 0);
        while let Some(steps_by_fragment) = self.steps_by_fragment.get(&current.fragment().0.into())
            && let Some(&position) =
                steps_by_fragment.iter().find(|&&position| position >= earliest)
        {
            let (step, remap) = &self.steps[position];
            let outcome = if step.is_partition {
                self.translate_through_partition(step, current)?
            } else {
                Subject::get(remap, current)
            };
            visit_step(step, current, outcome);
            let Some(next) = outcome.applied_to(current) else { return Ok(None) };
            (current, earliest) = (next, position + 1);
        }
        Ok(Some(current))
    }

    /// Returns the final address, because Lance's translator exposes no intermediate one.
    fn translate_through_partition(&self, step: &HistoryStep, current: Address) -> Result<Outcome> {
        let reason = || {
            format!(
                "{current} enters {}, a stable partition: pass the table, which has its row map",
                step.label
            )
        };
        let translator = self.partitions.as_ref().with_context(reason)?;
        let ends = translator.translate(&[current.0])?;
        ensure!(ends.len() == 1, "Lance returned {} results for one address", ends.len());
        Ok(ends[0].map_or(Outcome::Deleted, |end| Outcome::Moved(Address(end))))
    }

    /// Describes each step that `address` goes through.
    pub fn format_trace(&self, address: Address) -> Result<String> {
        let mut text = format!("{address} = {}\n", address.0);
        let end = self.follow_address(address, |step, current, outcome| {
            let suffix =
                if step.is_partition { ", a stable partition, and all after it" } else { "" };
            let _ = writeln!(text, "  {}{suffix}: {current} is {outcome}", step.label);
        })?;
        Ok(text
            + &match end {
                None => "  result: deleted\n".to_owned(),
                Some(_) if self.steps.is_empty() => {
                    "  result: unaffected; the table has no history\n".to_owned()
                }
                Some(end) if end == address => "  result: unaffected\n".to_owned(),
                Some(end) => format!("  result: {end} = {}\n", end.0),
            })
    }
}
