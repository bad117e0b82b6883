//! Applies mutants to a scratch copy of Lance, and measures the time to detect each.

mod catalog;
mod detector;
mod layer;
mod process;
mod report;
mod results;
mod scratch;
mod switch;

use std::{
    env,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Mutex,
    thread,
};

use anyhow::{Context, Result};
use catalog::Mutant;
use clap::{Parser, ValueEnum};
use detector::{BuiltDetector, DetectionResult, Detector};
use itertools::Itertools;
use layer::Layer;
use report::MutationReport;
use results::{FuzzerSettings, ResultCache};
use scratch::{BuildProfile, ScratchWorkspace};

const EXIT_ERROR: u8 = 2;

/// Applies mutants to a scratch copy of Lance, and measures the time to detect each.
/// An interrupted measurement resumes where it stopped.
#[derive(Parser)]
#[command(
    name = "plant-faults",
    after_help = "Exit status: 0 every observable mutant is detected, 1 one is missed, 2 an error."
)]
struct MutationOptions {
    /// The layers to mutate [default: all]
    layers: Vec<Layer>,
    /// The detectors to run
    #[arg(long = "finders", value_delimiter = ',', default_value = "random,libfuzzer,tests")]
    detectors: Vec<Detector>,
    /// Only the mutants whose name or set contains one of these strings
    #[arg(long = "only", value_name = "TEXT")]
    filters: Vec<String>,
    /// Skip the mutants in constants, each of which needs its own build
    #[arg(long)]
    skip_constants: bool,
    /// CPU seconds after which a mutant counts as missed [default: 10 in core, otherwise 60]
    #[arg(long = "limit", value_name = "SECS")]
    cpu_limit: Option<f64>,
    /// The seed of both fuzzing engines
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    seed: u32,
    /// The number of mutants to test concurrently
    #[arg(long, default_value_t = thread::available_parallelism().map_or(1, usize::from))]
    jobs: usize,
}

impl MutationOptions {
    fn matches_filters(&self, mutant: &Mutant) -> bool {
        let matches = |text: &String| mutant.name.contains(text) || mutant.set.contains(text);
        self.filters.is_empty() || self.filters.iter().any(matches)
    }
}

fn main() -> ExitCode {
    let options = MutationOptions::parse();
    let layers = if options.layers.is_empty() { Layer::value_variants() } else { &options.layers };
    let mut exit_code = ExitCode::SUCCESS;
    for &layer in layers {
        match measure_layer(layer, &options) {
            Ok(report) => {
                println!("## {}\n\n{}", layer.name(), report.to_markdown());
                if report.has_missed_mutant() {
                    exit_code = ExitCode::FAILURE;
                }
            }
            Err(error) => {
                eprintln!("error: {error:#}");
                return ExitCode::from(EXIT_ERROR);
            }
        }
    }
    exit_code
}

fn measure_layer(layer: Layer, options: &MutationOptions) -> Result<MutationReport> {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2);
    let checkout = checkout.context("tools/mutants is not inside a checkout")?;
    let target_directory =
        checkout.join(env::var_os("CARGO_TARGET_DIR").map_or("target".into(), PathBuf::from));
    let workspace = ScratchWorkspace::create(layer, checkout, &target_directory)?;
    let settings = FuzzerSettings {
        harness_digest: workspace.harness_digest,
        seed: options.seed,
        cpu_limit: options.cpu_limit.unwrap_or(layer.get_default_cpu_limit()),
    };
    let cache_path = workspace.directory.with_extension("jsonl");
    let results = ResultCache::open(&cache_path, settings)?;

    let constant_ids = workspace.find_constant_mutants()?;
    let mut selected_ids =
        workspace.mutants.iter().positions(|mutant| options.matches_filters(mutant)).collect_vec();
    if options.skip_constants {
        selected_ids.retain(|id| !constant_ids.contains(id));
    }
    let (unswitched_ids, switched_ids): (Vec<_>, Vec<_>) =
        selected_ids.iter().partition(|id| constant_ids.contains(id));

    let run = MutationRun { options, workspace: &workspace, results: &results, settings };
    if run.has_pending(&switched_ids) {
        for id in workspace.apply_switched_mutants()? {
            run.record_unviable(id)?;
        }
        run.test_mutants(&switched_ids, BuildProfile::Release)?;
    }
    for id in unswitched_ids {
        if run.has_pending(&[id]) {
            workspace.apply_single_mutant(id)?;
            run.test_mutants(&[id], BuildProfile::Dev)?;
        }
    }
    MutationReport::new(selected_ids.iter().map(|&id| &workspace.mutants[id]), &results)
}

/// The measurement of one layer.
struct MutationRun<'a> {
    options: &'a MutationOptions,
    workspace: &'a ScratchWorkspace,
    results: &'a ResultCache,
    settings: FuzzerSettings,
}

impl MutationRun<'_> {
    /// Whether `detector` applies to the mutant and has no result for it yet.
    fn is_pending(&self, id: usize, detector: Detector) -> bool {
        let mutant = &self.workspace.mutants[id];
        let is_subtle = mutant.set != catalog::MECHANICAL_SET && !mutant.performance_only;
        (is_subtle || detector != Detector::Libfuzzer)
            && self.results.get(mutant, detector).is_none()
    }

    fn has_pending(&self, ids: &[usize]) -> bool {
        let mut pairs = ids.iter().cartesian_product(&self.options.detectors);
        pairs.any(|(&id, &detector)| self.is_pending(id, detector))
    }

    fn record_unviable(&self, id: usize) -> Result<()> {
        for &detector in &self.options.detectors {
            if self.is_pending(id, detector) {
                let mutant = &self.workspace.mutants[id];
                self.results.insert(mutant, detector, DetectionResult::Unviable)?;
            }
        }
        Ok(())
    }

    /// Runs each detector on each of `ids`, which must already be applied.
    fn test_mutants(&self, ids: &[usize], profile: BuildProfile) -> Result<()> {
        let Ok(harness) = self.workspace.build_harness(profile)? else {
            return ids.iter().try_for_each(|&id| self.record_unviable(id));
        };
        let get_file = |id: usize| self.workspace.mutants[id].file;
        let shares_detector = |&left: &usize, &right: &usize| {
            let (left, right) = (get_file(left), get_file(right));
            left.targets == right.targets && left.test_filters == right.test_filters
        };
        for &detector in &self.options.detectors {
            let pending_ids =
                ids.iter().copied().filter(|&id| self.is_pending(id, detector)).collect_vec();
            for batch in pending_ids.chunk_by(shares_detector) {
                let mut built = detector.build(self.workspace, get_file(batch[0]), &harness)?;
                // A dev build has one mutant that cannot be switched off, so it has no baseline.
                if profile == BuildProfile::Release {
                    built.verify_baseline(self.settings.seed)?;
                }
                self.run_detector(detector, &built, batch)?;
            }
        }
        Ok(())
    }

    /// Runs `built` on each of `ids`, in `--jobs` threads.
    fn run_detector(&self, detector: Detector, built: &BuiltDetector, ids: &[usize]) -> Result<()> {
        let queue = Mutex::new(ids.iter().copied());
        let take_next_id = || queue.lock().expect("no worker panics with the lock").next();
        let run_worker = || {
            while let Some(id) = take_next_id() {
                let mutant = &self.workspace.mutants[id];
                let result = built
                    .detect_mutant(Some(id), self.settings.seed, self.settings.cpu_limit)
                    .with_context(|| format!("mutant {}", mutant.name))?;
                self.results.insert(mutant, detector, result)?;
            }
            Ok(())
        };
        thread::scope(|scope| {
            let workers = (0..self.options.jobs).map(|_| scope.spawn(run_worker)).collect_vec();
            workers.into_iter().try_for_each(|worker| worker.join().expect("no worker panics"))
        })
    }
}
