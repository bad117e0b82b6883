//! Adds to each verdict the query that shows it, its repair and the related known bugs.

mod facts;
mod known_bugs;
mod queries;
mod repair;

use engine::known_bug::KnownBug;
use facts::{Lookback, collect_index_facts, collect_table_facts};
use itertools::Itertools;
use known_bugs::{IndexFacts, SymptomMatcher};
use table::{backend::inspect::Overview, precondition::Facts};

use crate::{
    host::{Reader, parse_release},
    metadata::index::AuditedIndex,
    report::{CheckReport, IndexReport, VersionReport},
    verdict::CheckVerdict,
};

pub struct Advisor<'a> {
    table: &'a Overview,
    indexes: &'a [AuditedIndex],
    reader: &'a dyn Reader,
    matcher: SymptomMatcher<'a>,
}

impl<'a> Advisor<'a> {
    pub fn new(
        table: &'a Overview,
        indexes: &'a [AuditedIndex],
        reader: &'a dyn Reader,
        known_bugs: &'a [KnownBug],
    ) -> Self {
        let (release, writer) =
            (parse_release(reader.get_version()), table.manifest.get_writer_release());
        Self { table, indexes, reader, matcher: SymptomMatcher::new(known_bugs, release, writer) }
    }

    /// Fills `report` from the verdict on the unindexed `reads` and the `verdicts` on the indexes.
    pub fn fill_report(
        &self,
        reads: CheckVerdict,
        verdicts: Vec<CheckVerdict>,
        report: &mut VersionReport,
    ) {
        let table_facts = collect_table_facts(self.table, self.indexes);
        let collect_facts = |index, verdict: &CheckVerdict, lookback| {
            &table_facts | &collect_index_facts(self.table, index, &verdict.profile, lookback)
        };
        let repairs = repair::list_repairs(self.indexes, &verdicts);
        let mut index_facts = Vec::new();
        for ((index, verdict), repair) in self.indexes.iter().zip(verdicts).zip(repairs) {
            let facts = collect_facts(index, &verdict, Lookback::CurrentState);
            index_facts.push(IndexFacts { name: &index.name, facts });
            let past_facts = collect_facts(index, &verdict, Lookback::PossiblePast);
            let drop_call = repair::render_drop(index);
            let has_fallback = verdict.status.needs_repair() && repair.as_ref() != Some(&drop_call);
            report.indexes.push(IndexReport {
                name: index.name.clone(),
                type_name: index.type_name.clone(),
                column: index.get_field_names().join("."),
                check: self.build_check_report(verdict, &past_facts),
                repair,
                fallback_repair: has_fallback.then_some(drop_call),
            });
        }
        report.reads = Some(self.build_check_report(reads, &table_facts));

        let mut warnings = self.matcher.list_warnings(&table_facts, &index_facts);
        let reported = report.iter_checks().filter_map(|it| it.likely_bug.as_ref()).collect_vec();
        warnings.retain(|warning| reported.iter().all(|bug| bug.id != warning.bug.id));
        report.warnings = warnings;
    }

    fn build_check_report(&self, verdict: CheckVerdict, facts: &Facts) -> CheckReport {
        let evidence = verdict.evidence.as_ref();
        CheckReport {
            failing_query: evidence.map(|it| queries::describe_evidence(it, self.reader)),
            likely_bug: evidence.and_then(|it| self.matcher.find_likely_bug(it, facts)),
            status: verdict.status,
        }
    }
}
