//! The text form of an audit report.

use std::fmt;

use engine::{
    exit::Exit,
    finding::{Finding, format_count},
};
use indicatif::HumanCount;
use itertools::Itertools;
use table::python::render_string;

use super::*;

const MAX_LISTED_FRAGMENTS: usize = 12;
/// A longer query is printed only by `--json`.
const MAX_QUERY_BYTES: usize = 1 << 12;

impl fmt::Display for AuditReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.get_tables().iter().format("\n"))?;
        if let Self::Directory { tables, .. } = self {
            let get_label = |table: &TableReport| match table.get_exit_status() {
                Exit::NothingNew => "healthy",
                Exit::Finding => "corrupt",
                Exit::Failed => "unreadable",
                Exit::Incomplete => "incomplete",
            };
            let counts = tables.iter().map(get_label).sorted().dedup_with_count();
            let counts = counts.map(|(count, label)| format!("{count} {label}")).join(", ");
            writeln!(f, "\n{}: {counts}.", format_count(tables.len() as u64, "table"))?;
        }
        Ok(())
    }
}

impl fmt::Display for TableReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let uri = self.uri.replace(char::is_control, "\u{fffd}");
        let reader = self.reader.iter().map(|it| format!(", read with Lance {it}")).join("");
        for report in self.iter_versions() {
            match report.version {
                Some(number) => write!(f, "Version {number}")?,
                None => write!(f, "The latest version")?,
            }
            let branch = report.branch.iter().map(|name| format!("branch {name:?} of ")).join("");
            writeln!(f, " of {branch}{uri}{reader}.\n\n{report}")?;
            if report.has_corrupt_reads() || report.indexes.iter().any(|it| it.repair.is_some()) {
                let checkout = report
                    .branch
                    .iter()
                    .map(|name| format!(".checkout_version(({}, None))", render_string(name)));
                let dataset =
                    format!("lance.dataset({}){}", render_string(&self.uri), checkout.format(""));
                writeln!(f, "Run the pylance calls above after:")?;
                writeln!(f, "    import lance, pyarrow as pa; dataset = {dataset}\n")?;
            }
        }
        writeln!(f, "{}", self.format_summary())
    }
}

impl TableReport {
    fn format_summary(&self) -> String {
        let (mut corrupt, mut unchecked) = (Vec::new(), Vec::new());
        for report in self.iter_versions() {
            let suffix = report.branch.iter().map(|name| format!(" on branch {name:?}")).join("");
            let index_count = report.iter_corrupt_indexes().count() as u64;
            corrupt.extend(report.has_corrupt_history().then(|| format!("the history{suffix}")));
            corrupt.extend(report.has_corrupt_reads().then(|| format!("unindexed reads{suffix}")));
            corrupt.extend((index_count > 0).then(|| format_count(index_count, "index") + &suffix));
            unchecked.extend(report.list_unchecked().into_iter().map(|part| part + &suffix));
        }
        let summary = match self.get_exit_status() {
            _ if !corrupt.is_empty() => format!("Corrupt: {}.", corrupt.join(" and ")),
            Exit::Failed => "The audit failed.".to_owned(),
            Exit::Incomplete => "No corruption found, but the audit is incomplete.".to_owned(),
            Exit::NothingNew | Exit::Finding => "Healthy.".to_owned(),
        };
        match unchecked.is_empty() {
            true => summary,
            false => format!("{summary} Not checked: {}.", unchecked.join(", ")),
        }
    }
}

impl fmt::Display for VersionReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(error) = &self.error {
            return writeln!(f, "UNREADABLE: {error}");
        }
        match &self.history {
            Some(history) => history.fmt(f)?,
            None if self.has_history => writeln!(f, "History: checked through query results.")?,
            None => writeln!(f, "History: none, so nothing to check.")?,
        }
        self.saved_files.iter().try_for_each(|file| writeln!(f, "  saved in {file}"))?;
        if let Some(reads) = &self.reads {
            write!(f, "Unindexed reads: {reads}")?;
        }
        if self.has_corrupt_reads() {
            writeln!(f, "  repair: write an unfiltered scan to a new table, or use a later Lance")?;
        }
        if self.indexes.is_empty() && self.unchecked.is_none() {
            writeln!(f, "Indexes: none, so nothing to check.")?;
        }
        self.indexes.iter().try_for_each(|index| index.fmt(f))?;
        self.warnings.iter().try_for_each(|warning| warning.fmt(f))
    }
}

impl fmt::Display for BugWarning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Warning: {} can trigger a known bug", self.operation)?;
        if !self.indexes.is_empty() {
            write!(f, " in {:?}", self.indexes.iter().format(", "))?;
        }
        writeln!(f, "\n  {}", self.bug)
    }
}

impl fmt::Display for BugReference {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.fixed_in {
            Some(release) => write!(f, "{}, fixed in {release}: {}", self.id, self.title),
            None => write!(f, "{}, with no known fix: {}", self.id, self.title),
        }
    }
}

impl fmt::Display for IndexReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Index {:?}", self.name)?;
        if !self.column.is_empty() {
            write!(f, " ({} on {:?})", self.type_name.escape_debug(), self.column)?;
        }
        write!(f, ": {}", self.check)?;
        if let Some(call) = &self.repair {
            writeln!(f, "  repair:\n    {call}")?;
        }
        if let Some(call) = &self.fallback_repair {
            writeln!(
                f,
                "  if results stay wrong, use a later Lance or drop the index:\n    {call}"
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.status {
            CheckStatus::Healthy { extent, rows_compared } => {
                writeln!(f, "healthy; {extent}, {}", format_count(*rows_compared, "row"))?
            }
            CheckStatus::Unused => writeln!(f, "unused; Lance runs its queries without it")?,
            CheckStatus::NotChecked { reason } => writeln!(f, "not checked in full: {reason}")?,
            CheckStatus::Unreadable { reason } => writeln!(f, "UNREADABLE: {reason}")?,
            CheckStatus::Corrupt { extent, rows_compared, affected_rows: rows } => {
                writeln!(f, "CORRUPT; {extent}, {}", format_count(*rows_compared, "row"))?;
                if rows.missing_count + rows.wrong_count + rows.duplicate_count > 0 {
                    let prefix = if *extent == CheckExtent::Sampled { "at least " } else { "" };
                    writeln!(f, "  {prefix}{rows}")?;
                }
            }
        }
        self.failing_query.iter().try_for_each(|query| query.fmt(f))?;
        self.likely_bug.iter().try_for_each(|bug| writeln!(f, "  looks like {bug}"))
    }
}

impl fmt::Display for CheckExtent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::InFull => "compared in full",
            Self::Sampled => "compared by sample queries",
        })
    }
}

impl fmt::Display for AffectedRows {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let missing = format_count(self.missing_count, "row");
        let (wrong, duplicate) = (HumanCount(self.wrong_count), HumanCount(self.duplicate_count));
        write!(f, "{missing} missing, {wrong} wrong, {duplicate} duplicated")?;
        if !self.fragment_ids.is_empty() {
            let count = format_count(self.fragment_ids.len() as u64, "fragment");
            let ids = self.fragment_ids.iter().take(MAX_LISTED_FRAGMENTS).join(", ");
            let ellipsis =
                if self.fragment_ids.len() > MAX_LISTED_FRAGMENTS { ", …" } else { "" };
            write!(f, ", in {count}: {ids}{ellipsis}")?;
        }
        Ok(())
    }
}

impl fmt::Display for FailingQuery {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let outcome = match &self.outcome {
            QueryOutcome::MissingRow(id) => format!("misses the row with id {id}"),
            QueryOutcome::WrongRow(id) => format!("is wrong about the row with id {id}"),
            QueryOutcome::DuplicateRow(id) => format!("duplicates the row with id {id}"),
            QueryOutcome::WrongCount { expected, actual } => {
                format!("gives {} instead of {expected}", format_count(*actual, "row"))
            }
            QueryOutcome::Failure(message) => format!("fails with {message:?}"),
        };
        let condition = if self.is_race { " in some runs on a new handle" } else { "" };
        let is_short = self.source.len() <= MAX_QUERY_BYTES;
        let source = if is_short { &self.source } else { "(too long to print; see --json)" };
        writeln!(f, "  this query {outcome}{condition}:\n    {source}")
    }
}

impl fmt::Display for HistoryReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let steps = format_count(self.step_count as u64, "rewrite");
        let groups = format_count(self.group_count as u64, "group");
        write!(f, "History ({}{steps}, {groups}): ", if self.is_tagged { "tagged, " } else { "" })?;
        if let Some(inconsistency) = &self.inconsistency {
            writeln!(f, "INCONSISTENT\n  {inconsistency}")?;
            let repair = "restore an earlier version, or write the rows to a new table";
            return writeln!(f, "  repair: {repair}");
        } else if self.findings.is_empty() {
            let count = HumanCount(self.address_count);
            writeln!(f, "consistent; every subject agrees on {count} addresses")?;
        } else {
            writeln!(f, "MISTRANSLATED; save it with --out, then shrink it for a bug report")?;
        }
        for Finding { cause, address, expected, got, .. } in &self.findings {
            let location = address.map_or(String::new(), |address| format!(" at {address}"));
            writeln!(f, "  {cause}{location}: expected {expected}, got {got}")?;
        }
        if self.stable_partition_count > 0 {
            let partitions = format_count(self.stable_partition_count as u64, "stable partition");
            writeln!(f, "  for {partitions}, only the fragment lists are checked")?;
        }
        Ok(())
    }
}
