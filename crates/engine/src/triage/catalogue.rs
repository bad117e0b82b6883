//! Parses the catalogue of known bugs: one TOML record per bug, and one saved case per variant.

use anyhow::{Context, Result};

use crate::known_bug::{KnownBug, KnownCase};

/// A file that is compiled into the program.
pub struct EmbeddedFile {
    pub name: &'static str,
    pub text: &'static str,
}

/// Parses each of `record_files`, and sorts the bugs by id.
pub fn parse_records(record_files: &[EmbeddedFile]) -> Result<Vec<KnownBug>> {
    let mut bugs = Vec::<KnownBug>::new();
    for file in record_files {
        bugs.push(toml::from_str(file.text).context(file.name)?);
    }
    // Comparing lengths first puts K2 before K10.
    bugs.sort_by_key(|bug| (bug.id.len(), bug.id.clone()));
    Ok(bugs)
}

/// Returns each variant of `bugs` with its file among `case_files`.
pub fn list_known_cases(bugs: &[KnownBug], case_files: &[EmbeddedFile]) -> Result<Vec<KnownCase>> {
    let mut cases = Vec::new();
    for bug in bugs {
        for variant in &bug.variants {
            let file = case_files.iter().find(|file| file.name == variant.case);
            let file = file.with_context(|| format!("{}: no case {:?}", bug.id, variant.case))?;
            let bug = KnownBug { variants: vec![variant.clone()], ..bug.clone() };
            cases.push(KnownCase { bug, json: file.text });
        }
    }
    Ok(cases)
}
