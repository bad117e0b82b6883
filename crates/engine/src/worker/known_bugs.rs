//! Determines which known bugs a run suppresses.

use anyhow::Result;
use semver::Version;

use super::{Worker, WorkerConfig};
use crate::{
    known_bug::{KnownBug, KnownCase},
    log_status,
    registry::Registry,
    triage::SavedCase,
};

/// The maximum number of runs in which the case of a race must reproduce once.
const RACE_DETECTION_RUN_COUNT: u32 = 20;

impl WorkerConfig {
    /// Returns the bugs to suppress. `linked_bugs` are those of the code that the program links.
    pub fn list_suppressed_bugs(
        &self,
        registry: &Registry,
        linked_bugs: &[KnownBug],
    ) -> Vec<KnownBug> {
        let mut bugs = Vec::new();
        if self.suppresses_known_bugs {
            for bug in linked_bugs {
                bugs.extend(
                    bug.select_variants(|variant| !registry.needs_backend(&variant.target)),
                );
            }
            let indexes = self.backend.iter().flat_map(|backend| &backend.known_bug_indexes);
            bugs.extend(indexes.map(|&index| (registry.get_known_cases)()[index].bug.clone()));
        }
        bugs.extend(self.accepted_bugs.iter().cloned());
        bugs
    }

    /// Records which known bugs of `targets` the backend has.
    ///
    /// A release has those that were measured on it. Any other variant is present only if its case
    /// gives a confirmed match. A variant that the backend's version has fixed is never present,
    /// so that a regression is reported.
    pub fn detect_known_bugs(&mut self, registry: &Registry, targets: &[&str]) -> Result<()> {
        let Some(backend) = self.backend.as_ref().filter(|_| self.suppresses_known_bugs) else {
            return Ok(());
        };
        if !backend.is_release {
            log_status!(
                "Replaying the known bugs to detect which ones Lance {} has.",
                backend.label
            );
        }
        let version = Version::parse(&backend.version).ok();
        let mut worker = Worker::default();
        let mut indexes = Vec::new();
        for (index, known) in (registry.get_known_cases)().iter().enumerate() {
            let variant = &known.bug.variants[0];
            let fixed_release = known.bug.get_first_fixed_release();
            let is_fixed = fixed_release.is_some_and(|fixed| Some(fixed) <= version.as_ref());
            let is_selected = targets.contains(&variant.target.as_str());
            if is_fixed || !is_selected || !registry.needs_backend(&variant.target) {
                continue;
            }
            let is_before_first_hit = version.as_ref() < variant.present.iter().min();
            let is_present = match variant.is_present_in(&backend.version) {
                Some(false) => false,
                Some(true) if backend.is_release => true,
                // `absent` is never recorded for a race, and replaying one is slow.
                None if backend.is_release && variant.is_race && is_before_first_hit => false,
                _ => self.reproduces_known_case(registry, &mut worker, known)?,
            };
            if is_present {
                indexes.push(index);
            }
        }
        if let Some(backend) = &mut self.backend {
            backend.known_bug_indexes = indexes;
        }
        Ok(())
    }

    /// Returns whether the case of `known` gives a finding that the target confirms as that bug.
    fn reproduces_known_case(
        &self,
        registry: &Registry,
        worker: &mut Worker,
        known: &KnownCase,
    ) -> Result<bool> {
        let case = SavedCase::parse(registry, known.json)?.case;
        let config = Self {
            suppresses_known_bugs: false,
            accepted_bugs: vec![known.bug.clone()],
            ..self.clone()
        };
        let run_count = if known.bug.variants[0].is_race { RACE_DETECTION_RUN_COUNT } else { 1 };
        for _ in 0..run_count {
            if worker.check(&*case, &config)?.statistics.known.contains_key(&known.bug.id) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
