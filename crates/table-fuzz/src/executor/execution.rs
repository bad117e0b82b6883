//! The result of running a case.

use std::{collections::BTreeSet, sync::LazyLock};

use engine::finding::FragmentRewrite;
use strum::VariantArray;
use table::index::IndexKind;

use crate::{diagnose::symptoms::PendingFinding, model::SkipReason};

#[derive(Default)]
pub struct Execution {
    pub findings: Vec<PendingFinding>,
    /// The features that the case reached, once for each occurrence.
    pub features: Vec<&'static str>,
    pub compared_row_count: u64,
    /// Whether a finding ended the case before its last step.
    pub is_aborted: bool,
    /// The fragments that each step removed and added.
    pub rewrites: Vec<FragmentRewrite>,
    /// The indexes of the steps that applied and did not fail.
    pub executed_steps: BTreeSet<usize>,
    /// The indexes of the steps that failed with an allowed error.
    pub rejected_steps: BTreeSet<usize>,
    pub skipped_steps: Vec<SkipReason>,
    /// A failure of the host, such as a full disk. The findings are then meaningless.
    pub environment_error: Option<String>,
}

/// Returns the feature of a case in which a query plan used an index of this `kind`.
pub fn get_index_feature(kind: IndexKind) -> &'static str {
    static NAMES: LazyLock<Vec<String>> = LazyLock::new(|| {
        IndexKind::VARIANTS.iter().map(|kind| format!("{kind} index used")).collect()
    });
    &NAMES[kind as usize]
}
