//! Times Lance's `optimize_indices` with and without the patch. `scripts/bench-consolidation` runs it.
//!
//! The two variants run in alternation, and each figure is the minimum over its rounds.

mod job;
mod table;

use std::{env, fs, path::Path, process::Command, process::Stdio, time::Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use comfy_table::{Table, presets};
use itertools::Itertools;
use job::{BenchmarkJob, JobMeasurement};
use table::{CompactionPattern, IndexedColumn};
use tempfile::{TempDir, tempdir};

/// The environment variable that makes the patched Lance run its original code.
const UNPATCHED_VARIABLE: &str = "LANCE_STOCK_REMAP";
/// The environment variable that marks a child process, whose arguments are a job.
const CHILD_VARIABLE: &str = "CONSOLIDATION_JOB";
const MAX_ROUNDS: usize = 5;
/// No round starts after this many seconds.
const TIME_BUDGET_SECONDS: u64 = 10;

#[derive(Clone, Copy, PartialEq)]
enum LanceVariant {
    Unpatched,
    Patched,
}

struct MeasurementPair {
    unpatched: JobMeasurement,
    patched: JobMeasurement,
}

fn run_job(
    variant: LanceVariant,
    job: &str,
    table: &Path,
    arguments: &[String],
) -> Result<JobMeasurement> {
    let mut command = Command::new(env::current_exe()?);
    command
        .arg(job)
        .arg(table)
        .args(arguments)
        .env(CHILD_VARIABLE, "1")
        .env_remove(UNPATCHED_VARIABLE);
    command.envs((variant == LanceVariant::Unpatched).then_some((UNPATCHED_VARIABLE, "1")));
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{job} ended with {}", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Copies a table with hard links, which is safe because Lance never modifies a file.
fn link_table_copy(table: &Path) -> Result<TempDir> {
    let copy = tempdir()?;
    for entry in walkdir::WalkDir::new(table).min_depth(1) {
        let entry = entry?;
        let path = copy.path().join(entry.path().strip_prefix(table)?);
        if entry.file_type().is_dir() {
            fs::create_dir(path)?;
        } else {
            fs::hard_link(entry.path(), path)?;
        }
    }
    Ok(copy)
}

/// Returns the minimum of each variant. `measure` also gets whether it is the first round, in which
/// the digests must be equal.
fn measure_alternately(
    measure: impl Fn(LanceVariant, bool) -> Result<JobMeasurement>,
) -> Result<MeasurementPair> {
    let start = Instant::now();
    let mut best = MeasurementPair {
        unpatched: measure(LanceVariant::Unpatched, true)?,
        patched: measure(LanceVariant::Patched, true)?,
    };
    ensure!(
        best.unpatched.digest == best.patched.digest,
        "unpatched and patched Lance return different results"
    );
    for _ in (1..MAX_ROUNDS).take_while(|_| start.elapsed().as_secs() < TIME_BUDGET_SECONDS) {
        for (variant, best) in [
            (LanceVariant::Unpatched, &mut best.unpatched),
            (LanceVariant::Patched, &mut best.patched),
        ] {
            let round = measure(variant, false)?;
            best.cpu_seconds = best.cpu_seconds.min(round.cpu_seconds);
            best.peak_kib = best.peak_kib.min(round.peak_kib);
        }
    }
    Ok(best)
}

fn measure_row(
    table: &Path,
    index: IndexedColumn,
    history: CompactionPattern,
) -> Result<Vec<String>> {
    let index_name = [index.to_string()];
    let merge = measure_alternately(|variant, is_first| {
        let copy = link_table_copy(table)?;
        let mut merge = run_job(variant, "merge", copy.path(), &index_name)?;
        if is_first {
            merge.digest = run_job(variant, "query-all", copy.path(), &index_name)?.digest;
        }
        Ok(merge)
    })?;
    let query =
        measure_alternately(|variant, _| run_job(variant, "first-query", table, &index_name))?;
    let MeasurementPair { unpatched, patched } = merge;
    Ok(vec![
        index.to_string(),
        history.to_string(),
        format!("{:.2}", unpatched.cpu_seconds),
        format!("{:.2}", patched.cpu_seconds),
        format!("{:.1}x", unpatched.cpu_seconds / patched.cpu_seconds),
        format!("{} / {}", unpatched.peak_kib >> 10, patched.peak_kib >> 10),
        format!(
            "{:.0} / {:.0}",
            query.unpatched.cpu_seconds * 1e3,
            query.patched.cpu_seconds * 1e3
        ),
    ])
}

fn main() -> Result<()> {
    if env::var_os(CHILD_VARIABLE).is_some() {
        let measured = tokio::runtime::Runtime::new()?.block_on(BenchmarkJob::parse().run())?;
        return Ok(serde_json::to_writer(std::io::stdout(), &measured)?);
    }
    let mut arguments = env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let rows = arguments.next().context("run `scripts/bench-consolidation ROWS`")?;
    let filter = arguments.next().unwrap_or_default();
    let histories = CompactionPattern::value_variants().iter();
    let histories = histories.filter(|history| history.to_string().contains(&filter)).collect_vec();
    ensure!(!histories.is_empty(), "no history has {filter} in its name");
    let mut report = Table::new();
    report.load_style(presets::ASCII_MARKDOWN).set_header([
        "Index",
        "History",
        "Unpatched CPU s",
        "Patched CPU s",
        "Speed-up",
        "Peak MiB, unpatched / patched",
        "First query ms, unpatched / patched",
    ]);
    for &history in histories {
        let table = tempdir()?;
        run_job(
            LanceVariant::Patched,
            "write",
            table.path(),
            &[rows.clone(), history.to_string()],
        )?;
        for &index in IndexedColumn::value_variants() {
            let row = measure_row(table.path(), index, history)?;
            eprintln!("{}", row.join("  "));
            report.add_row(row);
        }
    }
    println!("{report}\nBoth merged indexes return the same address for every row.");
    Ok(())
}
