//! What the calling program supplies: readers and, optionally, the check of a fragment reuse index.

use std::sync::Arc;

use anyhow::Result;
use semver::Version;
use table::{
    Scan,
    backend::inspect::{Inspector, Revision},
};

pub use crate::compare::AddressTranslator;
use crate::report::HistoryReport;

/// A Lance that reads tables. `Display` names it in reports.
pub trait Reader: std::fmt::Display + Sync {
    /// Returns the version string that this Lance reports.
    fn get_version(&self) -> &str;

    /// Returns whether it runs in this process, where another inspector is cheap to start.
    fn is_linked(&self) -> bool;

    fn start_inspector(&self) -> Result<Box<dyn Inspector>>;

    /// Renders `scan` as the arguments of pylance's `scanner`, for a handle named `dataset`.
    fn render_scanner_arguments(&self, scan: &Scan) -> String;
}

/// Chooses the reader of each table.
pub trait ReaderProvider {
    fn find_reader(&mut self, uri: &str) -> Result<Arc<dyn Reader>>;
}

/// Opens fragment reuse indexes.
pub trait HistoryProvider: Sync {
    /// Returns whether [`OpenHistory::save_cases`] writes files.
    fn saves_cases(&self) -> bool;

    /// Returns `None` if the table has recorded no rewrite.
    fn open(&self, uri: &str, revision: &Revision) -> Result<Option<Box<dyn OpenHistory + '_>>>;
}

/// The fragment reuse index of one table version.
pub trait OpenHistory: Sync {
    fn check(&self) -> HistoryReport;

    /// Returns `None` if the history is inconsistent.
    fn create_translator(&self) -> Option<Box<dyn AddressTranslator>>;

    /// Saves the compactions as cases, and returns the path of each file.
    fn save_cases(&self) -> Vec<Result<String>>;
}

/// Parses a reader's version without its prerelease and build suffixes.
pub(crate) fn parse_release(version: &str) -> Option<Version> {
    version.split(['-', '+']).next()?.parse().ok()
}
