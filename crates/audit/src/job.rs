//! Audits a table with its branches, or a directory of tables.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use table::backend::inspect::{Inspector, Revision};

use crate::{
    host::{Reader, ReaderProvider},
    metadata::AuditTarget,
    report::{AuditReport, TableReport, VersionReport},
    version::{AuditConfig, VersionAuditor},
};

/// The default of [`AuditConfig::small_table_rows`].
pub const SMALL_TABLE_ROWS: u64 = 512;
/// How often the audit starts on a version that a concurrent cleanup then removes.
const MAX_ATTEMPTS: usize = 4;
/// A cleanup may remove a version's manifest this long after its other files.
const CLEANUP_DELAY: Duration = Duration::from_secs(1);

pub struct AuditJob<'a> {
    /// The only version to audit. The default is the latest version of every branch.
    pub revision: Option<Revision>,
    pub config: AuditConfig<'a>,
}

impl AuditJob<'_> {
    /// Audits the table, or the directory of tables, that `argument` names.
    pub fn run(&self, argument: &str, readers: &mut dyn ReaderProvider) -> Result<AuditReport> {
        let mut audit_uri = |uri: &str| {
            let reader = readers.find_reader(uri)?;
            self.audit_table(uri, &*reader, &mut *reader.start_inspector()?)
        };
        match AuditTarget::resolve(argument)? {
            AuditTarget::Table(uri) => Ok(AuditReport::Table(Box::new(audit_uri(&uri)?))),
            AuditTarget::Directory(uris) => {
                ensure!(
                    self.revision.is_none(),
                    "--version, --tag and --branch apply to one table, not to a directory of tables"
                );
                let tables = uris.iter().map(|uri| {
                    audit_uri(uri).unwrap_or_else(|error| TableReport::from_error(uri, &error))
                });
                Ok(AuditReport::Directory { path: argument.to_owned(), tables: tables.collect() })
            }
        }
    }

    pub fn audit_table(
        &self,
        uri: &str,
        reader: &dyn Reader,
        inspector: &mut dyn Inspector,
    ) -> Result<TableReport> {
        let auditor = &mut VersionAuditor { config: self.config, uri, reader, inspector };
        let primary = audit_with_retries(auditor, &self.revision.clone().unwrap_or_default())?;
        let mut branches = Vec::new();
        for name in primary.other_branches.iter().filter(|_| self.revision.is_none()) {
            let revision = Revision { branch: Some(name.clone()), ..Revision::default() };
            match audit_with_retries(auditor, &revision) {
                Ok(report) => branches.push(report),
                Err(_) if is_branch_deleted(auditor, name) => {}
                Err(error) => branches.push(VersionReport::from_error(revision.branch, &error)),
            }
        }
        Ok(TableReport { uri: uri.to_owned(), reader: Some(reader.to_string()), primary, branches })
    }
}

fn is_branch_deleted(auditor: &mut VersionAuditor, name: &String) -> bool {
    auditor.open_version(&Revision::default()).is_ok_and(|table| !table.branches.contains(name))
}

/// A version is immutable, but a cleanup can remove its files. The latest one is then audited.
fn audit_with_retries(auditor: &mut VersionAuditor, revision: &Revision) -> Result<VersionReport> {
    for _ in 1..MAX_ATTEMPTS {
        // An error is retried too: opening fails on a manifest that has just been removed.
        if let Ok(report) = auditor.audit_version(revision)
            && !is_version_removed(auditor, revision, &report)
        {
            return Ok(report);
        }
    }
    let report = auditor.audit_version(revision)?;
    if !is_version_removed(auditor, revision, &report) {
        return Ok(report);
    }
    let VersionReport { branch, version, other_branches, .. } = report;
    let unchecked = Some("the version, which a cleanup removed during the audit".to_owned());
    Ok(VersionReport { branch, version, other_branches, unchecked, ..Default::default() })
}

/// Returns whether reads of the version in `report` have failed, and it no longer exists.
fn is_version_removed(
    auditor: &mut VersionAuditor,
    requested: &Revision,
    report: &VersionReport,
) -> bool {
    if !report.has_failed_reads() {
        return false;
    }
    if auditor.open_version(requested).is_ok_and(|table| Some(table.version) != report.version) {
        thread::sleep(CLEANUP_DELAY);
    }
    let audited = Revision { branch: report.branch.clone(), version: report.version, tag: None };
    auditor.open_version(&audited).is_err()
}
