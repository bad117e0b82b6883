//! Decodes and checks a table's fragment reuse index ("history") with the linked crates.

mod consistency;
mod linked_table;
mod recorded;
mod trace;
mod translator;

use anyhow::Result;
use engine::{
    campaign::OutputDirectory, check::CheckContext, known_bug::KnownBug, triage::SavedCase,
};
use linked_table::LinkedTable;
use recorded::RecordedHistory;
use remap_targets::subject::Subjects;
use table::backend::inspect::Revision;
pub use trace::Tracer;
use translator::HistoryTranslator;

use crate::{
    host::{AddressTranslator, HistoryProvider, OpenHistory},
    report::HistoryReport,
};

pub struct HistoryChecker<'a> {
    /// The remaps through which the history's compactions are replayed.
    pub subjects: &'a Subjects,
    /// The bugs of the subjects that are suppressed.
    pub known_bugs: &'a [KnownBug],
    /// Where to save the history as cases.
    pub output_directory: Option<&'a OutputDirectory>,
}

struct TableHistory<'a> {
    checker: &'a HistoryChecker<'a>,
    table: LinkedTable,
    recorded: RecordedHistory,
}

impl HistoryProvider for HistoryChecker<'_> {
    fn saves_cases(&self) -> bool {
        self.output_directory.is_some()
    }

    fn open(&self, uri: &str, revision: &Revision) -> Result<Option<Box<dyn OpenHistory + '_>>> {
        let table = LinkedTable::open(uri, revision)?;
        let Some(recorded) = RecordedHistory::from_table(&table)? else { return Ok(None) };
        Ok(Some(Box::new(TableHistory { checker: self, table, recorded })))
    }
}

impl OpenHistory for TableHistory<'_> {
    fn check(&self) -> HistoryReport {
        let subjects: [&dyn std::any::Any; 1] = [self.checker.subjects];
        let context = CheckContext::new(&subjects, self.checker.known_bugs);
        consistency::check_history(&self.recorded, &self.table, context)
    }

    fn create_translator(&self) -> Option<Box<dyn AddressTranslator>> {
        Some(Box::new(HistoryTranslator::new(&self.table, Some(&self.recorded)).ok()?))
    }

    fn save_cases(&self) -> Vec<Result<String>> {
        let Some(directory) = self.checker.output_directory else { return Vec::new() };
        let mut paths = Vec::new();
        // An inconsistent history is not a valid case. The report gives the reason.
        for case in self.recorded.iter_cases().map_while(Result::ok) {
            let json = SavedCase::json(&case, "A table's recorded history.");
            paths
                .push(directory.write("history", "json", &json).map(|it| it.display().to_string()));
        }
        paths
    }
}
