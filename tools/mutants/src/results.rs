//! Detection results, appended to a file so that an interrupted measurement can resume.

use std::{
    collections::HashMap,
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::Write,
    path::Path,
    sync::{Mutex, MutexGuard},
};

use anyhow::Result;

use crate::{
    catalog::Mutant,
    detector::{DetectionResult, Detector},
};

/// What a fuzzer's result depends on, besides the mutant.
#[derive(Clone, Copy)]
pub struct FuzzerSettings {
    pub harness_digest: u64,
    pub seed: u32,
    pub cpu_limit: f64,
}

pub struct ResultCache {
    file: File,
    results: Mutex<HashMap<u64, DetectionResult>>,
    settings: FuzzerSettings,
}

impl ResultCache {
    pub fn open(path: &Path, settings: FuzzerSettings) -> Result<Self> {
        let file = File::options().create(true).append(true).open(path)?;
        let text = fs::read_to_string(path)?;
        // An interrupted write leaves a partial line, which is skipped.
        let results = text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        Ok(Self { file, results: Mutex::new(results), settings })
    }

    fn compute_key(&self, mutant: &Mutant, detector: Detector) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&mutant.name, &mutant.byte_range, &mutant.replacement, detector).hash(&mut hasher);
        if detector != Detector::Tests {
            let FuzzerSettings { harness_digest, seed, cpu_limit } = self.settings;
            (harness_digest, seed, cpu_limit.to_bits()).hash(&mut hasher);
        }
        hasher.finish()
    }

    fn lock_results(&self) -> MutexGuard<'_, HashMap<u64, DetectionResult>> {
        self.results.lock().expect("no worker panics with the lock")
    }

    pub fn get(&self, mutant: &Mutant, detector: Detector) -> Option<DetectionResult> {
        self.lock_results().get(&self.compute_key(mutant, detector)).cloned()
    }

    /// Saves `result`, and logs it to standard error.
    pub fn insert(
        &self,
        mutant: &Mutant,
        detector: Detector,
        result: DetectionResult,
    ) -> Result<()> {
        let description = match &result {
            DetectionResult::Detected { cpu_seconds, symptom } => {
                format!("{cpu_seconds:.3} s, {symptom}")
            }
            DetectionResult::Missed => "missed".to_owned(),
            DetectionResult::Unviable => "does not compile".to_owned(),
        };
        eprintln!("{}: {}: {description}", detector.get_display_name(), mutant.name);
        let key = self.compute_key(mutant, detector);
        (&self.file).write_all((serde_json::to_string(&(key, &result))? + "\n").as_bytes())?;
        self.lock_results().insert(key, result);
        Ok(())
    }
}
