//! Audits the tables of the saved cases of known bugs.

use std::collections::BTreeMap;

use audit::{SMALL_TABLE_ROWS, report::WarningTrigger};
use remap_fuzz::known_bugs::get_known_cases;
use table::precondition::{Activation, Exposure, MaintenanceCall};
use table_fuzz::{Dataset, events::Event};

use crate::fixture::{AuditFixture, parse_case};

/// The releases on which the cases run, in order of preference.
const RELEASES: [&str; 2] = ["15.0.0", "14.0.2"];

/// Returns whether the audit warns of `bug_id` just before a maintenance step of `case`.
fn warns_before_maintenance(fixture: &mut AuditFixture, mut case: Dataset, bug_id: &str) -> bool {
    while let Some(step) = case.steps.pop() {
        if !step
            .operation
            .list_events()
            .iter()
            .any(|it| matches!(it, Event::Compaction | Event::OptimizeIndices))
        {
            continue;
        }
        for table in fixture.write_tables(&case).unwrap_or_default() {
            let Ok(report) = fixture.audit_table(&table.uri, SMALL_TABLE_ROWS) else { continue };
            let mut warnings = report.iter_versions().flat_map(|version| &version.warnings);
            if warnings.any(|it| it.bug.id == bug_id && it.trigger == WarningTrigger::Maintenance) {
                return true;
            }
        }
    }
    false
}

#[test]
#[cfg_attr(feature = "dataset", ignore = "the same as in the default build")]
fn a_table_gets_a_warning_before_maintenance_triggers_a_known_bug() {
    let (mut fixtures, mut unwarned, mut case_count) = (BTreeMap::new(), Vec::new(), 0);
    for known in get_known_cases() {
        let variant = &known.bug.variants[0];
        let exposure = variant.parse_conditions::<Exposure>().ok().flatten();
        let Some(Exposure { activation: Activation::Maintenance(call), .. }) = exposure else {
            continue;
        };
        // The wheels have no such call. A unit test of the warnings covers it.
        if call == MaintenanceCall::ReuseIndexCleanup {
            continue;
        }
        let is_affected = |release: &&str| variant.is_present_in(release) == Some(true);
        let release = RELEASES.into_iter().find(is_affected).expect("a recent release has the bug");
        let fixture = fixtures.entry(release).or_insert_with(|| AuditFixture::start(release));
        if !warns_before_maintenance(fixture, parse_case(known), &known.bug.id) {
            unwarned.push(&variant.case);
        }
        case_count += 1;
    }
    assert_eq!(unwarned, [""; 0]);
    assert!(case_count >= 20, "{case_count}");
}
