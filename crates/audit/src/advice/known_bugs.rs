//! Matches a table's facts and wrong results against the records of known bugs.

use std::cmp::Reverse;

use engine::known_bug::{BugVariant, KnownBug, SymptomPattern};
use itertools::Itertools;
use semver::Version;
use strum::VariantArray;
use table::{
    index::{IndexKind, TextQuery},
    multiset::Mismatch,
    precondition::{Activation, Exposure, Fact, Facts, MaintenanceCall, Precondition, QueryClass},
    scan::ScanSearch,
};

use crate::{
    compare::{Evidence, QuerySymptom, ReadCall},
    report::{BugReference, BugWarning, WarningTrigger},
};

/// The target whose records have an [`Exposure`].
const TABLE_TARGET: &str = "dataset";

/// The facts about an index and its table.
pub struct IndexFacts<'a> {
    pub name: &'a str,
    pub facts: Facts,
}

pub struct SymptomMatcher<'a> {
    candidates: Vec<BugCandidate<'a>>,
}

struct BugCandidate<'a> {
    bug: &'a KnownBug,
    variant: &'a BugVariant,
    exposure: Exposure,
    is_in_reader: bool,
    /// Whether the reader or the table's last writer has it. Either may run the next maintenance.
    is_in_reader_or_writer: bool,
}

impl<'a> SymptomMatcher<'a> {
    pub fn new(bugs: &'a [KnownBug], reader: Option<Version>, writer: Option<Version>) -> Self {
        let variants = bugs.iter().flat_map(|bug| bug.variants.iter().map(move |it| (bug, it)));
        let variants = variants.filter(|(_, variant)| variant.target == TABLE_TARGET).collect_vec();
        let newest = variants.iter().flat_map(|(_, variant)| &variant.present).max();
        // A release that is newer than every record is assumed to have the newest one's bugs.
        let is_present = |variant: &BugVariant, release: &Option<Version>| {
            release.as_ref().min(newest).is_some_and(|release| variant.present.contains(release))
        };
        let mut candidates = Vec::new();
        for &(bug, variant) in &variants {
            if let Ok(Some(exposure)) = variant.parse_conditions() {
                let is_in_reader = is_present(variant, &reader);
                let is_in_reader_or_writer = is_in_reader || is_present(variant, &writer);
                candidates.push(BugCandidate {
                    bug,
                    variant,
                    exposure,
                    is_in_reader,
                    is_in_reader_or_writer,
                });
            }
        }
        Self { candidates }
    }

    /// Lists, once each, the bugs that a query triggers now or that one maintenance call would.
    pub fn list_warnings(&self, table_facts: &Facts, indexes: &[IndexFacts]) -> Vec<BugWarning> {
        let mut warnings = Vec::new();
        let candidates = self.candidates.iter();
        for candidate in candidates.filter(|it| is_relevant(&it.exposure, indexes)) {
            let exposure = &candidate.exposure;
            let mut add_warning =
                |operation: String, trigger, is_exposed: &dyn Fn(&Facts) -> bool| {
                    let is_table_exposed = is_exposed(table_facts);
                    let exposed =
                        indexes.iter().filter(|it| !is_table_exposed && is_exposed(&it.facts));
                    let indexes = exposed.map(|index| index.name.to_owned()).collect_vec();
                    if is_table_exposed || !indexes.is_empty() {
                        warnings.push(BugWarning {
                            operation,
                            trigger,
                            indexes,
                            bug: candidate.get_reference(),
                        });
                    }
                };
            if let Activation::Query(class) = exposure.activation
                && candidate.is_in_reader
            {
                let is_exposed = |facts: &Facts| exposure.precondition.is_satisfied_by(facts);
                add_warning(class.to_string(), WarningTrigger::Query, &is_exposed);
            }
            for &call in
                MaintenanceCall::VARIANTS.iter().filter(|_| candidate.is_in_reader_or_writer)
            {
                let is_exposed = |facts: &Facts| exposure.follows_from(call, facts);
                add_warning(call.to_string(), WarningTrigger::Maintenance, &is_exposed);
            }
        }
        // Maintenance warnings come first, because they concern this table's next operation.
        warnings.sort_by_key(|warning| warning.trigger != WarningTrigger::Maintenance);
        warnings.into_iter().unique_by(|warning| warning.bug.id.clone()).collect()
    }

    /// Returns the bug with the symptom of `evidence` whose precondition matches `facts` best.
    pub fn find_likely_bug(&self, evidence: &Evidence, facts: &Facts) -> Option<BugReference> {
        let classes = classify_call(&evidence.call);
        let candidates = self.candidates.iter().filter(|candidate| {
            let is_activated = match candidate.exposure.activation {
                Activation::Query(class) => classes.contains(&class),
                Activation::Maintenance(_) | Activation::Write => true,
                // The table keeps no trace of these.
                Activation::ConcurrentWrite | Activation::ManualTask => false,
            };
            is_activated
                && candidate.exposure.precondition.is_satisfied_by(facts)
                && candidate.count_required_facts() > 0
                && candidate.variant.symptoms.iter().any(|it| matches_symptom(it, evidence))
        });
        let best = candidates.min_by_key(|candidate| {
            let needs_this_shape = matches!(
                candidate.exposure.activation,
                Activation::Query(class) if ![QueryClass::Filter, QueryClass::Indexed].contains(&class)
            );
            Reverse((needs_this_shape, candidate.is_in_reader_or_writer, candidate.count_required_facts()))
        });
        best.map(BugCandidate::get_reference)
    }
}

impl BugCandidate<'_> {
    fn count_required_facts(&self) -> usize {
        let precondition = &self.exposure.precondition;
        precondition.all.len() + usize::from(!precondition.any.is_empty())
    }

    fn get_reference(&self) -> BugReference {
        BugReference {
            id: self.bug.id.clone(),
            title: self.bug.title.clone(),
            fixed_in: self.bug.get_first_fixed_release().map(Version::to_string),
        }
    }
}

/// Returns whether the activating call concerns a table with these `indexes`.
fn is_relevant(exposure: &Exposure, indexes: &[IndexFacts]) -> bool {
    let has_fact = |fact| indexes.iter().any(|index| index.facts.contains(&fact));
    match exposure.activation {
        // Few applications filter on system columns, so every table would get a useless warning.
        Activation::Query(QueryClass::SystemColumns) => {
            exposure.precondition != Precondition::default()
        }
        Activation::Query(QueryClass::BooleanSearch | QueryClass::PrefilteredSearch) => {
            has_fact(Fact::Index(IndexKind::Inverted))
        }
        Activation::Maintenance(MaintenanceCall::ReuseIndexCleanup) => has_fact(Fact::PendingRemap),
        _ => true,
    }
}

fn matches_symptom(pattern: &SymptomPattern, evidence: &Evidence) -> bool {
    let suffix = match &evidence.symptom {
        // Overlapping pages both miss and duplicate rows.
        QuerySymptom::Row { .. } if matches!(evidence.call, ReadCall::Pages { .. }) => "_rows",
        QuerySymptom::Row { mismatch: Mismatch::Missing, .. } => "missing_rows",
        QuerySymptom::Row { mismatch: Mismatch::Duplicate, .. } => "duplicate_rows",
        QuerySymptom::Row { mismatch: Mismatch::Wrong, .. } | QuerySymptom::Count { .. } => {
            "wrong_rows"
        }
        QuerySymptom::Failure(failure) => {
            let is_query = pattern.calls.is_empty() || pattern.calls.iter().any(|it| it == "query");
            return is_query
                && pattern.message.is_some()
                && pattern.matches_message(&failure.message);
        }
    };
    pattern.ids.iter().any(|id| id.ends_with(suffix))
}

fn classify_call(call: &ReadCall) -> Vec<QueryClass> {
    let scan = call.get_scan();
    let filter = match call {
        ReadCall::Count { filter } => filter.as_deref(),
        _ => scan.and_then(|scan| scan.filter.as_deref()),
    };
    let search = scan.and_then(|scan| scan.search.as_ref());
    let is_boolean =
        matches!(search, Some(ScanSearch::Text { query: TextQuery::Boolean { .. }, .. }));
    let is_limited = matches!(search, Some(ScanSearch::Nearest { .. }))
        || search.is_some() && scan.is_some_and(|scan| scan.limit.is_some());
    let classes = [
        (QueryClass::Filter, filter.is_some()),
        (QueryClass::Indexed, filter.is_some() || search.is_some()),
        (QueryClass::Negation, filter.is_some_and(|filter| filter.starts_with("NOT "))),
        (QueryClass::Pages, matches!(call, ReadCall::Pages { .. })),
        (QueryClass::BooleanSearch, is_boolean),
        (QueryClass::PrefilteredSearch, filter.is_some() && search.is_some()),
        (QueryClass::LimitedSearch, is_limited),
        (QueryClass::TakeBlobs, matches!(call, ReadCall::TakeBlobs { .. })),
    ];
    classes.into_iter().filter_map(|(class, applies)| applies.then_some(class)).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use engine::triage::{EmbeddedFile, parse_records};

    use super::*;

    fn load_records() -> Vec<KnownBug> {
        let entries =
            fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../known-bugs")).unwrap();
        let mut files = Vec::new();
        for path in entries.map(|entry| entry.unwrap().path()).sorted() {
            let name = path.file_name().unwrap().to_str().unwrap().to_owned();
            files.push(EmbeddedFile {
                name: name.leak(),
                text: fs::read_to_string(path).unwrap().leak(),
            });
        }
        parse_records(&files).unwrap()
    }

    #[test]
    fn every_bug_that_maintenance_triggers_gets_a_warning() {
        let (bugs, mut variant_count) = (load_records(), 0);
        for (bug, variant) in
            bugs.iter().flat_map(|bug| bug.variants.iter().map(move |it| (bug, it)))
        {
            if variant.target == TABLE_TARGET
                && let Some(Exposure { precondition, activation: Activation::Maintenance(_) }) =
                    variant.parse_conditions().unwrap()
            {
                let mut facts = precondition.all;
                facts.extend(precondition.any.first());
                facts.insert(Fact::PendingRemap);
                let matcher = SymptomMatcher::new(&bugs, variant.present.last().cloned(), None);
                let warnings =
                    matcher.list_warnings(&Facts::new(), &[IndexFacts { name: "index", facts }]);
                let warning = warnings.iter().find(|warning| warning.bug.id == bug.id);
                assert_eq!(
                    warning.map(|it| it.trigger),
                    Some(WarningTrigger::Maintenance),
                    "{}",
                    bug.id
                );
                variant_count += 1;
            }
        }
        assert!(variant_count >= 20, "{variant_count}");
    }
}
