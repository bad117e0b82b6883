//! The request loop of a worker process.

use std::{
    any::Any,
    io::{self, Write},
    path::Path,
};

use anyhow::Result;

use super::{
    Statistics, StatisticsCollector,
    protocol::{
        CASE_MARKER, CORE_VARIABLE, REPLY_MARKER, SUBJECT_MARKER, WORKER_VARIABLE, WorkerJob,
        WorkerReply, WorkerRequest,
    },
    watchdog::{
        get_process_cpu_seconds, lock_active_case, run_under_watchdog, start_watchdog, write_marker,
    },
};
use crate::{
    check::{CheckContext, Verdict},
    environment::Environment,
    known_bug::KnownBug,
    registry::Registry,
    scratch::{MIN_FREE_MIB_AFTER_CASE, check_free_space},
    triage::Deduplicator,
};

/// Whether this process was started as a worker.
pub fn is_worker() -> bool {
    std::env::var_os(WORKER_VARIABLE).is_some()
}

/// Handles requests until standard input ends. `linked_bugs` are the known bugs of the linked code.
pub fn serve(
    registry: &Registry,
    environment: &mut dyn Environment,
    linked_bugs: &[KnownBug],
) -> Result<()> {
    // The id is passed in, because the parent may exit before this process starts.
    start_watchdog(std::env::var(WORKER_VARIABLE)?.parse()?);
    let core_index = std::env::var(CORE_VARIABLE)?.parse()?;
    let mut deduplicator = Deduplicator::default();
    let mut reported_cpu_seconds = 0.0;
    for line in io::stdin().lines() {
        let WorkerRequest { config, target, job } = serde_json::from_str(&line?)?;
        let target = registry.find_target(&target)?;
        if config.has_child_backend() && !target.needs_backend {
            let reason = "its target calls Lance's crates, which `--lance` does not replace";
            send_reply(&WorkerReply::Done(Statistics::for_case_not_run(reason)))?;
            continue;
        }
        let is_single_case = matches!(job, WorkerJob::Case(_));
        let enter_subject = |subject: &'static str| {
            let previous =
                lock_active_case().as_mut().and_then(|case| case.subject.replace(subject));
            // A marker costs a system call, so a batch omits it and reruns the case after a crash.
            if is_single_case && previous != Some(subject) {
                write_marker(SUBJECT_MARKER, subject);
            }
            config.is_subject_enabled(subject)
        };
        let backend = config.backend.as_ref().filter(|_| target.needs_backend);
        let resources = environment.open_resources(backend, config.limits, core_index)?;
        let resources: Vec<&dyn Any> = resources.iter().map(|resource| &**resource).collect();
        let known = &config.list_suppressed_bugs(registry, linked_bugs);
        let context = CheckContext { resources: &resources, known, enter_subject: &enter_subject };

        let mut collector = StatisticsCollector::default();
        let indexes = match &job {
            WorkerJob::Case(_) => 0..1,
            WorkerJob::Random { cases, .. } => cases.clone(),
        };
        for index in indexes {
            write_marker(CASE_MARKER, index);
            let case = match &job {
                WorkerJob::Case(json) => (target.parse)(json)?,
                WorkerJob::Random { seed, .. } => {
                    let input = registry.schedule_input(*seed, target.name, index);
                    config.generate_case(registry, target, &input)
                }
            };
            let mut verdict = run_under_watchdog(&*case, context, &config);
            if let Some(directory) = backend.and_then(|backend| backend.scratch_directory.as_ref())
            {
                discard_findings_if_full(&mut verdict, directory, MIN_FREE_MIB_AFTER_CASE);
            }
            collector.add_verdict(&verdict);
            for finding in verdict.findings {
                if is_single_case || deduplicator.insert_if_new(&finding).is_some() {
                    send_reply(&WorkerReply::Found { index, finding: Box::new(finding) })?;
                }
            }
        }
        let total_cpu_seconds = get_process_cpu_seconds() + environment.get_child_cpu_seconds();
        // The CPU time of the children restarts from zero with each new backend.
        let cpu_seconds = (total_cpu_seconds - reported_cpu_seconds).max(0.0);
        reported_cpu_seconds = total_cpu_seconds;
        send_reply(&WorkerReply::Done(Statistics { cpu_seconds, ..collector.into_statistics() }))?;
    }
    Ok(())
}

/// Marks a failing case as not run if `directory` has less than `min_free_mib`. A failed write
/// can surface as any error, panic or signal, so its findings say nothing about the backend.
fn discard_findings_if_full(verdict: &mut Verdict, directory: &Path, min_free_mib: u64) {
    if !verdict.findings.is_empty()
        && let Err(error) = check_free_space(directory, min_free_mib)
    {
        verdict.findings.clear();
        verdict.partial = true;
        verdict.not_run = Some(format!("scratch directory {}: {error}", directory.display()));
    }
}

fn send_reply(reply: &WorkerReply) -> Result<()> {
    Ok(writeln!(io::stdout(), "{REPLY_MARKER}{}", serde_json::to_string(reply)?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::finding::{Finding, Property};

    #[test]
    fn finding_on_a_full_file_system_becomes_a_case_not_run() {
        let directory = tempfile::tempdir().unwrap();
        let finding = Finding::from_message(Property::AcceptsValid, "no error", "short write");
        let mut verdict = Verdict { findings: vec![*finding], ..Verdict::default() };
        discard_findings_if_full(&mut verdict, directory.path(), 0);
        assert_eq!((verdict.findings.len(), &verdict.not_run), (1, &None));
        discard_findings_if_full(&mut verdict, directory.path(), u64::MAX);
        assert!(verdict.findings.is_empty() && verdict.not_run.unwrap().contains("MiB free"));
    }
}
