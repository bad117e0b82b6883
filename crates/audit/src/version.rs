//! Audits one version of a table: its rows, its fragment reuse index and each of its indexes.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use anyhow::{Result, anyhow, ensure};
use engine::{known_bug::KnownBug, panics};
use itertools::Itertools;
use table::backend::{
    Failure,
    inspect::{Inspector, Overview, Revision},
};

use crate::{
    advice::Advisor,
    checks::{self, IndexCheck},
    compare::{
        AddressTranslator, AuditProgress, ReadSession, ScanError, describe_resource_failure,
    },
    host::{HistoryProvider, OpenHistory, Reader, parse_release},
    metadata::{
        describe_open_failure,
        index::{AuditedIndex, find_reuse_index, format_column_path, is_system_index},
        shorten_message,
    },
    reads::{self, ReadShapeCheck},
    report::{IndexReport, VersionReport},
    verdict::{self, CheckExtent, CheckStatus, CheckVerdict},
};

/// The limit on concurrent index checks with the linked reader. Each holds the buffers of a scan.
const MAX_CONCURRENT_CHECKS: usize = 3;
/// The first major release whose zone maps and Bloom filters work with stable row ids.
const STABLE_ROW_ID_ZONES_RELEASE: u64 = 11;

/// The settings of an audit that apply to every table.
#[derive(Clone, Copy)]
pub struct AuditConfig<'a> {
    /// Without one, a fragment reuse index is checked only through query results.
    pub history_provider: Option<&'a dyn HistoryProvider>,
    /// The known bugs of every release.
    pub known_bugs: &'a [KnownBug],
    /// Up to this many rows, each value of an index gets its own query.
    pub small_table_rows: u64,
    pub progress: &'a AuditProgress,
}

pub struct VersionAuditor<'a> {
    pub config: AuditConfig<'a>,
    pub uri: &'a str,
    pub reader: &'a dyn Reader,
    pub inspector: &'a mut dyn Inspector,
}

/// What the checks of one version share, across threads.
struct VersionContext<'a> {
    config: AuditConfig<'a>,
    uri: &'a str,
    reader: &'a dyn Reader,
    revision: &'a Revision,
    table: &'a Overview,
    indexes: &'a [AuditedIndex],
    translator: Option<&'a dyn AddressTranslator>,
    /// The position in `indexes` of the next index to check.
    next_position: AtomicUsize,
}

impl<'a> VersionAuditor<'a> {
    pub fn open_version(&mut self, revision: &Revision) -> Result<Overview> {
        let result = self.inspector.open(self.uri, revision, ReadSession::CACHE_BYTES);
        result.map_err(|failure| describe_open_failure(&failure, revision))?;
        let table = self.inspector.get_overview().map_err(|failure| {
            let cause = shorten_message(&failure.message);
            anyhow!("Lance cannot list its fragments and indexes: {cause}")
        })?;
        // Some releases read a manifest of zeros as an empty table. Versions start at 1.
        ensure!(table.version > 0, "its manifest is empty");
        Ok(table)
    }

    pub fn audit_version(&mut self, revision: &Revision) -> Result<VersionReport> {
        let table = match self.open_version(revision) {
            Ok(table) => table,
            Err(error) => return self.report_corrupt_history(revision, &error).ok_or(error),
        };
        let (branch, version) = (table.manifest.branch.clone(), Some(table.version));
        let pinned = Revision { branch: branch.clone(), version, tag: None };
        let other_branches = table.branches.iter().cloned().sorted().collect();
        let has_history = find_reuse_index(&table).is_some();
        let mut report =
            VersionReport { branch, version, other_branches, has_history, ..Default::default() };
        if let Err(error) = self.run_checks(&table, &pinned, &mut report) {
            match find_resource_failure(&error) {
                Some(reason) => report.unchecked = Some(format!("the version, because {reason}")),
                None => report.error = Some(format!("{error:#}")),
            }
        }
        Ok(report)
    }

    /// Lance lists no index if it cannot load the fragment reuse index, which `error` may stem from.
    fn report_corrupt_history(
        &self,
        revision: &Revision,
        error: &anyhow::Error,
    ) -> Option<VersionReport> {
        let history = self.open_history(revision).ok()??.check();
        history.is_corrupt().then(|| VersionReport {
            branch: revision.branch.clone(),
            history: Some(history),
            unchecked: Some(format!("the indexes, because {error:#}")),
            ..Default::default()
        })
    }

    /// The linked crates decode a history, so one that a wheel reads may be too new for them.
    fn open_history(&self, revision: &Revision) -> Result<Option<Box<dyn OpenHistory + 'a>>> {
        match self.config.history_provider {
            Some(provider) if self.reader.is_linked() || provider.saves_cases() => {
                provider.open(self.uri, revision)
            }
            _ => Ok(None),
        }
    }

    /// Scans the columns that no index check scans.
    fn scan_other_columns(&mut self, table: &Overview, indexes: &[AuditedIndex]) -> Result<()> {
        let is_indexed = |id| {
            let mut supported = indexes.iter().filter(|index| index.kind.is_some());
            supported.any(|index| matches!(&index.field_path[..], [field] if field.id == id))
        };
        let fields =
            table.manifest.fields.iter().filter(|it| it.parent_id < 0 && !is_indexed(it.id));
        let columns = fields.map(|field| format_column_path(&[&field.name])).collect_vec();
        Ok(self.inspector.scan_columns(&columns).map_err(ScanError)?)
    }

    /// Reports the indexes in the manifest that the reader does not list, and so never uses.
    fn report_unlisted_indexes(&mut self, table: &Overview, report: &mut VersionReport) {
        match self.inspector.read_index_names() {
            Ok(mut names) => {
                names.retain(|name| !is_system_index(name));
                names.retain(|name| table.indexes.iter().all(|index| index.name != *name));
                report.indexes.extend(names.into_iter().map(IndexReport::from_unlisted));
            }
            Err(failure) => {
                let cause = shorten_message(&failure.message);
                report.unchecked = Some(format!("the manifest's list of indexes ({cause})"));
            }
        }
    }

    fn run_checks(
        &mut self,
        table: &Overview,
        revision: &Revision,
        report: &mut VersionReport,
    ) -> Result<()> {
        let mut indexes = AuditedIndex::list_all(table);
        self.config.progress.enter_stage("the rows".to_owned(), 0.0);
        self.scan_other_columns(table, &indexes)?;
        let load_results = indexes.iter_mut().map(|it| it.load_files(self.inspector)).collect_vec();

        let history = if report.has_history { self.open_history(revision)? } else { None };
        report.has_history &= history.is_some() || !self.reader.is_linked();
        let translator = history.as_ref().and_then(|history| history.create_translator());
        let context = VersionContext {
            config: self.config,
            uri: self.uri,
            reader: self.reader,
            revision,
            table,
            indexes: &indexes,
            translator: translator.as_deref(),
            next_position: AtomicUsize::new(0),
        };
        let mut verdicts = thread::scope(|scope| {
            let history_check = scope.spawn(|| history.as_ref().map(|history| history.check()));
            let verdicts = context.check_all_indexes(self.inspector);
            report.history = history_check.join().expect("a subject's panic is caught");
            verdicts
        })?;
        for (verdict, result) in verdicts.iter_mut().zip(load_results) {
            if let Err(failure) = result {
                verdict.status =
                    CheckStatus::Unreadable { reason: shorten_message(&failure.message) };
            }
        }
        verdict::attribute_to_serving_indexes(&indexes, &mut verdicts);
        let reads = context.check_reads(self.inspector, &mut verdicts)?;

        let advisor = Advisor::new(table, &indexes, self.reader, self.config.known_bugs);
        advisor.fill_report(reads, verdicts, report);
        self.report_unlisted_indexes(table, report);
        for result in history.iter().flat_map(|history| history.save_cases()) {
            match result {
                Ok(path) => report.saved_files.push(path),
                Err(error) => report.save_errors.push(format!("{error:#}")),
            }
        }
        Ok(())
    }
}

/// Describes `error` if a resource limit or the host caused it.
fn find_resource_failure(error: &anyhow::Error) -> Option<String> {
    let scan_failure = error.downcast_ref().map(|ScanError(failure)| failure);
    describe_resource_failure(scan_failure.or(error.downcast_ref::<Failure>())?)
}

impl VersionContext<'_> {
    fn open_session<'a>(
        &'a self,
        inspector: &'a mut dyn Inspector,
        cache_bytes: usize,
    ) -> Result<ReadSession<'a>> {
        let Self { uri, revision, table, config, .. } = self;
        let progress = config.progress;
        let major_version = parse_release(self.reader.get_version()).map(|release| release.major);
        let mut session = ReadSession {
            inspector,
            uri,
            revision,
            table,
            is_small: false,
            major_version,
            progress,
        };
        session.is_small = session.get_row_count() <= config.small_table_rows;
        session.reopen(cache_bytes)?;
        Ok(session)
    }

    /// Checks the unindexed reads, whose verdict it returns, and then the indexed query shapes.
    fn check_reads(
        &self,
        inspector: &mut dyn Inspector,
        verdicts: &mut [CheckVerdict],
    ) -> Result<CheckVerdict> {
        let stage_count = self.indexes.len() + 1;
        let fraction_done = self.indexes.len() as f64 / stage_count as f64;
        self.config.progress.enter_stage("query shapes".to_owned(), fraction_done);
        let mut session = self.open_session(inspector, ReadSession::CACHE_BYTES)?;
        let mut check = ReadShapeCheck::new(&mut session);
        let column_filters = reads::check_unindexed_reads(&mut check)?;
        let result = check.result;
        let verdict = CheckVerdict::from_result(&mut session, result, CheckExtent::Sampled)?;
        // Unindexed reads provide the expected rows of the remaining checks.
        if !verdict.status.is_corrupt() {
            verdict::check_query_shapes(&mut session, self.indexes, verdicts, column_filters)?;
        }
        Ok(verdict)
    }

    /// Returns the verdict on the contents of each index. An error is a [`ScanError`].
    fn check_all_indexes(&self, inspector: &mut dyn Inspector) -> Result<Vec<CheckVerdict>> {
        // Another wheel would take a second to start, and 250 MB.
        let thread_count = if self.reader.is_linked() { MAX_CONCURRENT_CHECKS } else { 1 };
        let mut results = thread::scope(|scope| {
            let run_worker = || match self.reader.start_inspector() {
                Ok(mut inspector) => self.check_pending_indexes(&mut *inspector),
                Err(_) => Vec::new(),
            };
            let workers = (1..thread_count).map(|_| scope.spawn(run_worker)).collect_vec();
            let mut results = self.check_pending_indexes(inspector);
            for worker in workers {
                results.extend(worker.join().expect("a check's panic is caught"));
            }
            results
        });
        results.sort_by_key(|(position, _)| *position);
        results.into_iter().map(|(_, result)| result).collect()
    }

    /// Checks indexes until none is left, and returns each one's position with its result.
    fn check_pending_indexes(
        &self,
        inspector: &mut dyn Inspector,
    ) -> Vec<(usize, Result<CheckVerdict>)> {
        let (mut results, index_count) = (Vec::new(), self.indexes.len());
        while let position = self.next_position.fetch_add(1, Relaxed)
            && let Some(index) = self.indexes.get(position)
        {
            let stage = format!("index {:?} ({} of {index_count})", index.name, position + 1);
            self.config.progress.enter_stage(stage, position as f64 / (index_count + 1) as f64);
            // A corrupt file may have columns of any type, on which Arrow's casts panic.
            let result = panics::catch(|| self.check_index(inspector, index))
                .unwrap_or_else(|panic| Err(anyhow!("reading it caused a panic: {panic}")));
            results.push((position, result.or_else(convert_index_error)));
        }
        results
    }

    fn check_index(
        &self,
        inspector: &mut dyn Inspector,
        index: &AuditedIndex,
    ) -> Result<CheckVerdict> {
        let session = self.open_session(inspector, checks::get_cache_bytes(index.get_family()))?;
        let confuses_row_ids = self.table.manifest.has_stable_row_ids()
            && session.is_reader_older_than(STABLE_ROW_ID_ZONES_RELEASE);
        let check = IndexCheck {
            session,
            index,
            confuses_row_ids,
            translator: self.translator,
            result: Default::default(),
            persists_after_rebuild: false,
            query_shapes: Vec::new(),
            profile: Default::default(),
        };
        verdict::check_index_contents(check, self.indexes)
    }
}

/// Turns the `error` of an index check into a verdict, unless the table's rows are unreadable.
fn convert_index_error(error: anyhow::Error) -> Result<CheckVerdict> {
    Ok(CheckVerdict::from_status(match find_resource_failure(&error) {
        Some(reason) => CheckStatus::NotChecked { reason },
        None if error.is::<ScanError>() => return Err(error),
        None => CheckStatus::Unreadable { reason: shorten_message(&format!("{error:#}")) },
    }))
}
