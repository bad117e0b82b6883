//! The context that a report prints with a finding.

use serde::Serialize;

use crate::finding::FragmentRewrite;

/// The steps and fragment rewrites that led to a finding.
#[derive(Debug, Default, Serialize)]
pub struct Explanation {
    /// The expected result of each remap, or the operation sequence.
    #[serde(rename = "way")]
    pub trace: Vec<String>,
    /// The part of the input that Lance's default writer never produces, if any.
    #[serde(rename = "beyond_stock_writer")]
    pub non_default_writer_input: Option<String>,
    /// Which fragments are rewritten into which.
    pub lineage: Vec<FragmentRewrite>,
}
