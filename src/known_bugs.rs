//! The known bugs of Lance: the records in `known-bugs` and their cases in `corpus/cases/known`.

use std::sync::LazyLock;

use engine::{
    known_bug::{KnownBug, KnownCase},
    triage::{EmbeddedFile, list_known_cases, parse_records},
};

use crate::LANCE_VERSION;

// The files are compiled in, because fuzzing services ship only the binary.
const RECORD_FILES: &[EmbeddedFile] = include!(concat!(env!("OUT_DIR"), "/known_records.rs"));
const CASE_FILES: &[EmbeddedFile] = include!(concat!(env!("OUT_DIR"), "/known_cases.rs"));

/// Returns the known bugs of every release, sorted by id.
pub fn get_known_bugs() -> &'static [KnownBug] {
    static BUGS: LazyLock<Vec<KnownBug>> =
        LazyLock::new(|| parse_records(RECORD_FILES).expect("every record is valid"));
    &BUGS
}

/// Returns every variant of [`get_known_bugs`] with its saved case.
pub fn get_known_cases() -> &'static [KnownCase] {
    static CASES: LazyLock<Vec<KnownCase>> = LazyLock::new(|| {
        list_known_cases(get_known_bugs(), CASE_FILES).expect("every variant has a case")
    });
    &CASES
}

/// Returns the known bugs that the linked version of Lance has.
pub fn list_linked_known_bugs() -> Vec<KnownBug> {
    let select_linked = |bug: &KnownBug| {
        bug.select_variants(|variant| variant.is_present_in(LANCE_VERSION) == Some(true))
    };
    get_known_bugs().iter().filter_map(select_linked).collect()
}
