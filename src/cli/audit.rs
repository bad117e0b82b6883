//! The `audit` command.

use std::{sync::mpsc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use audit::{AuditConfig, AuditJob, AuditProgress, SMALL_TABLE_ROWS, report::AuditReport};
use engine::{
    campaign::{OutputDirectory, Progress},
    exit::Exit,
    log_status,
};
use indicatif::HumanCount;
use table::backend::inspect::Revision;

use super::{Harness, args, print};
use crate::{known_bugs::get_known_bugs, readers::ReaderCache};

const MAIN_BRANCH: &str = "main";
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[cfg_attr(
    not(feature = "dataset"),
    expect(unused_variables, reason = "only the history check has subjects")
)]
pub fn run_audit(args: &args::AuditArgs, harness: &Harness) -> Result<Exit> {
    ensure!(
        args.out.is_none() || cfg!(feature = "dataset"),
        "this build cannot save a history: install `protoc` and build with `--features dataset`"
    );
    let output_directory = args.out.clone().map(OutputDirectory);
    output_directory.iter().try_for_each(OutputDirectory::check)?;
    let is_one_version = args.version.is_some() || args.tag.is_some() || args.branch.is_some();
    let branch = args.branch.clone().filter(|name| name != MAIN_BRANCH);
    let revision = Revision { branch, version: args.version, tag: args.tag.clone() };
    let job = AuditJob {
        revision: is_one_version.then_some(revision),
        config: AuditConfig {
            #[cfg(feature = "dataset")]
            history_provider: Some(&audit::history::HistoryChecker {
                subjects: &harness.subjects,
                known_bugs: &harness.known,
                output_directory: output_directory.as_ref(),
            }),
            #[cfg(not(feature = "dataset"))]
            history_provider: None,
            known_bugs: get_known_bugs(),
            small_table_rows: SMALL_TABLE_ROWS,
            progress: &AuditProgress::default(),
        },
    };
    let report = run_with_progress(&job, args).with_context(|| args.table.clone())?;
    print(&report, args.json)?;
    for table in report.get_tables() {
        for error in table.iter_versions().flat_map(|version| version.list_errors()) {
            log_status!("error: {}: {error}", table.uri);
        }
    }
    Ok(report.get_exit_status())
}

fn run_with_progress(job: &AuditJob, args: &args::AuditArgs) -> Result<AuditReport> {
    let run_job = || job.run(&args.table, &mut ReaderCache::new(args.lance.as_deref())?);
    thread::scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        scope.spawn(move || _ = sender.send(run_job()));
        let mut display = Progress::start();
        loop {
            match receiver.recv_timeout(PROGRESS_INTERVAL) {
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                result => return result?,
            }
            let progress = job.config.progress;
            let (stage, fraction_done) =
                progress.get_stage().unwrap_or(("starting Lance".into(), 0.0));
            let row_count = HumanCount(progress.get_row_count());
            display
                .show(fraction_done, format!("{stage}; {row_count} rows and index entries read"));
        }
    })
}
