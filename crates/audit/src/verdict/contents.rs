//! The verdict on the contents of an index.

use std::mem;

use anyhow::{Result, bail};
use itertools::Itertools;
use table::{
    Scan,
    index::{IndexFamily, IndexKind, TextQuery},
    scan::ScanSearch,
};

use super::{CheckExtent, CheckStatus, CheckVerdict};
use crate::{
    checks::{self, IndexCheck},
    metadata::{index::AuditedIndex, shorten_message},
    reads::ReadShapeCheck,
};

/// Parts of Lance's messages for a missing file, and for a file in the legacy format.
const NOT_FOUND_MESSAGES: [&str; 2] = ["Not found", "not found"];
const LEGACY_FILE_MESSAGE: &str = "Version conflict";

/// `indexes` are all indexes of the table. An error means that a file cannot be read.
pub fn check_index_contents(
    mut check: IndexCheck,
    indexes: &[AuditedIndex],
) -> Result<CheckVerdict> {
    let index = check.index;
    if let Some(description) = index.find_missing_file() {
        bail!(description);
    }
    if index.field_path.is_empty() {
        return Ok(CheckVerdict::from_status(CheckStatus::Unused));
    }
    let Some(family) = index.get_family() else {
        let reason = "the audit does not support this index type".to_owned();
        return Ok(CheckVerdict::from_status(CheckStatus::NotChecked { reason }));
    };
    checks::check_contents(&mut check, family)?;
    check_file_errors(&mut check)?;
    check.profile.has_lost_coverage = check.detect_lost_coverage()?;

    let persists_after_rebuild = check.persists_after_rebuild
        || check.result.get_failure().is_some_and(ReadShapeCheck::is_legacy_limitation);
    let query = check.result.evidence.as_ref().and_then(|it| it.call.get_scan()).cloned();
    // A large table gets only a few phrase queries.
    let is_sampled = !check.session.is_small && query.as_ref().is_some_and(is_phrase_search);
    let extent = if is_sampled { CheckExtent::Sampled } else { CheckExtent::InFull };
    let result = mem::take(&mut check.result);
    let mut verdict = CheckVerdict::from_result(&mut check.session, result, extent)?;
    if let Some(query) = query {
        let plan = check.session.explain(&query);
        if !index.is_in_plan(&plan) {
            verdict.serving_index = indexes.iter().position(|other| other.is_in_plan(&plan));
        }
    } else if matches!(verdict.status, CheckStatus::Healthy { .. })
        // Lance runs no full-text search without an index.
        && family != IndexFamily::FullText
        && let Some(status) = find_unused_status(&mut check, indexes)
    {
        verdict.status = status;
    }
    Ok(CheckVerdict { persists_after_rebuild, profile: check.profile, ..verdict })
}

fn is_phrase_search(query: &Scan) -> bool {
    matches!(query.search, Some(ScanSearch::Text { query: TextQuery::Phrase(_), .. }))
}

/// Fails if an index file is missing or truncated.
fn check_file_errors(check: &mut IndexCheck) -> Result<()> {
    let message = check.result.get_failure().map(|failure| &failure.message);
    if let Some(message) = message
        && NOT_FOUND_MESSAGES.iter().any(|pattern| message.contains(pattern))
        && message.contains("_indices")
    {
        bail!("a file is missing ({})", shorten_message(message));
    }
    if let Some((file, failure)) = check.index.find_unreadable_file() {
        let cause = shorten_message(&failure.message);
        let reason = format!("{file} is truncated or in the legacy format ({cause})");
        if message.is_some() || !failure.message.contains(LEGACY_FILE_MESSAGE) {
            bail!(reason);
        }
        check.result.incomplete_reason = Some(reason);
    }
    Ok(())
}

/// Returns the status of an index that serves none of the check's queries.
fn find_unused_status(check: &mut IndexCheck, indexes: &[AuditedIndex]) -> Option<CheckStatus> {
    let index = check.index;
    let mut is_shadowed = false;
    for query in &check.query_shapes {
        let plan = check.session.explain(query);
        if index.is_in_plan(&plan) {
            return None;
        }
        is_shadowed |= indexes.iter().any(|other| other.is_in_plan(&plan));
    }
    // These kinds serve only certain SQL functions, and the audit may have chosen another one.
    let may_serve_others = matches!(index.kind, Some(IndexKind::Json | IndexKind::Rtree));
    Some(if may_serve_others && !is_shadowed && !index.covered_fragments.is_empty() {
        CheckStatus::NotChecked { reason: "none of the audit's queries uses it".to_owned() }
    } else {
        CheckStatus::Unused
    })
}

/// Lance uses one of a column's indexes for a query. This moves each wrong result to that index.
pub fn attribute_to_serving_indexes(indexes: &[AuditedIndex], verdicts: &mut [CheckVerdict]) {
    for (position, index) in indexes.iter().enumerate() {
        if let Some(serving) = verdicts[position].serving_index.take() {
            let unused = CheckVerdict::from_status(CheckStatus::Unused);
            let verdict = mem::replace(&mut verdicts[position], unused);
            if !verdicts[serving].status.needs_repair() {
                verdicts[serving] = verdict;
            }
        }
        // A plan does not name its full-text index. It is the one whose options explain the results.
        let is_alternative = |other: &AuditedIndex| {
            other.get_family() == Some(IndexFamily::FullText)
                && other.get_field_names() == index.get_field_names()
                && other.is_per_element() == index.is_per_element()
        };
        let mut alternatives = indexes.iter().positions(is_alternative);
        if verdicts[position].status.is_corrupt()
            && is_alternative(index)
            && alternatives.any(|it| matches!(verdicts[it].status, CheckStatus::Healthy { .. }))
        {
            verdicts[position] = CheckVerdict::from_status(CheckStatus::Unused);
        }
    }
}
