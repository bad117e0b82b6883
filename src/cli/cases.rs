//! The commands that run cases: `run`, `replay` and `shrink`.

use std::{
    hash::{BuildHasher, RandomState},
    sync::atomic::Ordering::Relaxed,
};

use anyhow::{Context, Result, bail, ensure};
use api_fuzz::coverage::SURVEYED_RELEASE;
use engine::{
    campaign::{self, RunLength, RunPlan},
    case::Target,
    exit::Exit,
    finding::Finding,
    guided, log_status,
    report::{IncompleteReason, Report},
    triage::{FailingCase, SavedCase},
    worker::{CaseResult, Worker, WorkerConfig},
};
use itertools::Itertools;
use remap_targets::subject::Subjects;
use strum::VariantArray;
use table::backend::Capability;

use super::{
    Harness, args, print,
    session::{INTERRUPTED, OutputLocations, Session, install_signal_handler},
};
use crate::{
    environment::configure_backend,
    lance::LanceBuild,
    targets::{REGISTRY, TARGETS},
};

const NO_BACKEND_NOTE: &str =
    "Real tables were not tested. `run --lance latest` tests them, on a pylance wheel.";

const LOCK_FILE: &[u8] = include_bytes!("../../Cargo.lock");

pub fn run_targets(args: &args::RunArgs, harness: &Harness) -> Result<Exit> {
    let guided = args.engine.to_guided();
    let names = |subjects: &Subjects| subjects.iter().map(|(name, _)| name).collect_vec();
    ensure!(
        guided.is_none() || names(&harness.subjects) == names(&Subjects::default()),
        "only the built-in engine runs subjects of your own"
    );
    let locations = OutputLocations::open(&args.out)?;
    let mut session = Session::start(&args.common, harness)?;
    let targets = select_targets(args, &session.config)?;
    let uses_backend = targets.iter().any(|target| target.needs_backend);
    if !uses_backend {
        session.report.lance.clone_from(&session.report.in_process_lance);
    } else if let Some(lance) = &session.lance
        && targets.iter().all(|target| target.needs_backend)
    {
        session.report.lance = lance.to_string();
    }
    if let Some(baseline) = &args.baseline {
        ensure!(
            uses_backend,
            "--baseline compares findings on real tables, so it needs the target `dataset` and --lance"
        );
        let backend = configure_backend(
            &LanceBuild::find(baseline)?,
            session.config.limits,
            &mut session.scratch,
        )?;
        session.baseline = Some(session.config.for_comparison_on(backend));
    }
    match session.lance.as_ref().filter(|_| uses_backend) {
        Some(lance) => report_omitted_capabilities(lance, &mut session.report),
        None if args.targets.is_empty() => session.report.untested.push(NO_BACKEND_NOTE.to_owned()),
        None => {}
    }
    if uses_backend {
        let names = targets.iter().map(|target| target.name).collect_vec();
        session.config.detect_known_bugs(&REGISTRY, &names)?;
    }
    if let Some(lance) = session.lance.as_ref().filter(|_| targets.iter().any(|it| it.needs_wheel))
    {
        let names = lance.list_new_api()?;
        if !names.is_empty() {
            let note = format!(
                "New since Lance {SURVEYED_RELEASE}, and not generated: {}.",
                names.iter().join(", ")
            );
            session.report.untested.push(note);
        }
    }
    session.jobs = args.jobs.map_or(session.jobs, usize::from);
    let plan = RunPlan {
        registry: &REGISTRY,
        targets,
        length: args
            .cases
            .map_or(RunLength::Time(args.time), |cases| RunLength::Cases(cases.get())),
        seed: args.seed.unwrap_or_else(|| RandomState::new().hash_one(()) >> 32),
        jobs: session.jobs,
        config: session.config.clone(),
        output_directory: locations.output_directory.clone(),
    };
    install_signal_handler()?;
    let report = &mut session.report;
    let names = plan.targets.iter().map(|target| target.name).join(", ");
    log_status!("Fuzzing {names} on Lance {}, seed {}.", report.lance, plan.seed);
    report.seed = Some(plan.seed);
    report.engine = guided.map(|engine| engine.to_string());
    let failing_cases = match guided {
        None => campaign::random::run(&plan, &INTERRUPTED, report),
        Some(engine) => guided::run(engine, LOCK_FILE, &plan, &INTERRUPTED, report)?,
    };
    // The first Ctrl-C ends fuzzing, and a second one ends shrinking.
    report.interrupted = INTERRUPTED.swap(false, Relaxed);
    report.incomplete.extend(report.interrupted.then_some(IncompleteReason::Interrupted));
    session.process_failing_cases(failing_cases, &locations);
    session.finish(Some(&locations))
}

/// Returns the targets on the command line, or else all that this engine can run on this Lance.
fn select_targets(args: &args::RunArgs, config: &WorkerConfig) -> Result<Vec<&'static Target>> {
    let is_guided = args.engine.to_guided().is_some();
    ensure!(
        !(is_guided && config.has_child_backend()),
        "a wheel gives no coverage, so only the built-in engine runs on one"
    );
    let find_restriction = |target: &Target| match () {
        () if is_guided && target.timed => {
            Some("measures time, so only the built-in engine runs it")
        }
        () if target.needs_wheel && !config.has_child_backend() => {
            Some("needs a wheel: add `--lance latest`")
        }
        () if target.needs_backend && config.backend.is_none() => Some(
            "needs a Lance: add `--lance latest`, or install `protoc` and build with `--features dataset`",
        ),
        () if !target.needs_backend && config.has_child_backend() => {
            Some("calls Lance's crates, which `--lance` does not replace")
        }
        () => None,
    };
    if let Some((target, restriction)) =
        args.targets.iter().find_map(|target| Some((target.name, find_restriction(target)?)))
    {
        bail!("`{target}` {restriction}");
    }
    if args.targets.is_empty() {
        let is_selected = |target: &Target| target.needs_backend || args.common.lance.is_none();
        return Ok(TARGETS
            .iter()
            .filter(|target| find_restriction(target).is_none() && is_selected(target))
            .collect());
    }
    Ok(args.targets.iter().copied().unique_by(|target| target.name).collect())
}

/// Records the capabilities that `lance` lacks. Those that its release has make the run incomplete.
fn report_omitted_capabilities(lance: &LanceBuild, report: &mut Report) {
    let omitted = Capability::VARIANTS
        .iter()
        .filter(|capability| capability.is_call() && !lance.capabilities.contains(capability))
        .join(", ");
    if !omitted.is_empty() {
        report
            .untested
            .push(format!("Not generated, because Lance {lance} has no call for it: {omitted}."));
    }
    if !lance.missing_capabilities.is_empty() {
        report.incomplete.push(IncompleteReason::MissingCapabilities {
            lance: lance.to_string(),
            capabilities: lance.missing_capabilities.iter().map(ToString::to_string).collect(),
        });
    }
}

pub fn replay_cases(args: &args::ReplayArgs, harness: &Harness) -> Result<Exit> {
    let list = args.common.lance.as_deref().unwrap_or_default();
    let releases = LanceBuild::expand_arguments(list)?;
    if releases != [list] {
        return replay_on_releases(args, &releases);
    }
    let mut session = Session::start(&args.common, harness)?;
    // The replay loads the files again, and reports their errors.
    let mut targets = Vec::new();
    campaign::load_cases(
        &REGISTRY,
        &args.paths,
        args.raw.target,
        &mut Report::default(),
        |loaded, _| {
            targets.push(loaded.saved.case.target());
        },
    );
    session.config.detect_known_bugs(&REGISTRY, &targets)?;
    let Session { config, accepted, report, .. } = &mut session;
    let command = args.common.build_replay_command(args.raw.target, config);
    campaign::replay_cases(
        &REGISTRY,
        &args.paths,
        args.raw.target,
        config,
        accepted,
        &command,
        report,
    )?;
    session.finish(None)
}

fn replay_on_releases(args: &args::ReplayArgs, releases: &[String]) -> Result<Exit> {
    let (mut cases, mut report) = (Vec::new(), Report::default());
    campaign::load_cases(&REGISTRY, &args.paths, args.raw.target, &mut report, |loaded, _| {
        cases.push(loaded)
    });
    let releases = if cases.is_empty() { &[] } else { releases };
    let (config, mut scratch) = (args.common.build_worker_config(&[]), None);
    let find_backend = |argument: &str| {
        configure_backend(&LanceBuild::find(argument)?, config.limits, &mut scratch)
    };
    let mut comparison =
        campaign::compare_releases(&REGISTRY, &cases, releases, &config, find_backend)?;
    comparison.errors = report.errors;
    comparison.incomplete = report.incomplete;
    print(&comparison, args.common.json)?;
    comparison.errors.iter().for_each(|error| log_status!("error: {error}"));
    Ok(comparison.get_exit_status())
}

pub fn shrink_case(args: &args::ShrinkArgs, harness: &Harness) -> Result<Exit> {
    let file = args.file.display().to_string();
    let saved = SavedCase::load(&REGISTRY, &args.file, args.raw.target).context(file.clone())?;
    let mut session = Session::start(&args.common, harness)?;
    session.config.detect_known_bugs(&REGISTRY, &[saved.case.target()])?;
    let case =
        if saved.is_raw { session.config.adapt_case(&REGISTRY, saved.case) } else { saved.case };
    let locations = OutputLocations::open(&args.out)?;
    install_signal_handler()?;
    let CaseResult { statistics, findings } = Worker::default().check(&*case, &session.config)?;
    // The title has Lance's message, and the cause has its normalized form, which is the same in every run.
    let is_selected = |finding: &Finding| {
        let descriptions = [finding.format_title(), finding.cause.to_string()];
        args.only.iter().all(|text| descriptions.iter().any(|it| it.contains(text)))
    };
    let (findings, others): (Vec<_>, Vec<_>) = findings.into_iter().partition(is_selected);
    if !others.is_empty() {
        session
            .report
            .incomplete
            .push(IncompleteReason::FindingsExcluded { findings: others.len() });
    } else if findings.is_empty()
        && statistics.unchecked_cases == 0
        && statistics.not_run.is_empty()
    {
        log_status!("{file} has no new finding, so there is nothing to shrink.");
    }
    session.report.add_target(case.get_target(), statistics, Vec::new());
    let failing_cases =
        findings.into_iter().map(|finding| FailingCase { case: case.clone_boxed(), finding });
    session.process_failing_cases(failing_cases.collect(), &locations);
    session.finish(Some(&locations))
}
