//! The ways in which a table violates an invariant.

use std::fmt;

use engine::finding::Property;
use table::multiset::Mismatch;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// In the scan after a step.
    Rows(Mismatch),
    Values,
    /// In a later scan of a version that was correct when it was committed.
    ChangedVersion,
    Index(Mismatch),
    /// In a read that no index serves.
    Read(Mismatch),
    ChangedDistance,
    DuplicateAddress,
    RowIdNotAddress,
    ChangedRowId,
    ReusedRowId,
    WrongCreatedVersion,
    StaleUpdatedVersion,
    ChangedUpdatedVersion,
    LostCoverage,
    IncompleteCoverage,
    MissingRemapEntry,
    WrongRemapEntry,
    ReuseIndexNotDrained,
    ReuseIndexNeedsSecondCleanup,
    RejectionMovesRows,
    RejectionChangesIndex,
    MissingRejection,
    NoEffect,
    UnrequestedMerge,
    WrongCount,
    HandleNotLatest,
    MissingIndex,
    UnexpectedIndex,
    WrongColumns,
    WrongField,
}

impl Symptom {
    /// Returns the id that saved findings and records of known bugs hold. It never changes.
    pub fn get_id(self) -> String {
        let with_mismatch = |source: &str, mismatch| match mismatch {
            Mismatch::Duplicate => format!("{source}_duplicate_rows"),
            Mismatch::Wrong => format!("{source}_wrong_rows"),
            Mismatch::Missing => format!("{source}_missing_rows"),
        };
        let id = match self {
            Self::Rows(mismatch) => return with_mismatch("scan", mismatch),
            Self::Index(mismatch) => return with_mismatch("index", mismatch),
            Self::Read(mismatch) => return with_mismatch("read", mismatch),
            Self::Values => "scan_wrong_values",
            Self::ChangedVersion => "changed_version",
            Self::ChangedDistance => "changed_distance",
            Self::DuplicateAddress => "duplicate_address",
            Self::RowIdNotAddress => "row_id_not_address",
            Self::ChangedRowId => "changed_row_id",
            Self::ReusedRowId => "reused_row_id",
            Self::WrongCreatedVersion => "wrong_created_version",
            Self::StaleUpdatedVersion => "stale_updated_version",
            Self::ChangedUpdatedVersion => "changed_updated_version",
            Self::LostCoverage => "lost_coverage",
            Self::IncompleteCoverage => "incomplete_coverage",
            Self::MissingRemapEntry => "missing_remap_entry",
            Self::WrongRemapEntry => "wrong_remap_entry",
            Self::ReuseIndexNotDrained => "reuse_index_not_drained",
            Self::ReuseIndexNeedsSecondCleanup => "reuse_index_needs_second_cleanup",
            Self::RejectionMovesRows => "rejection_moves_rows",
            Self::RejectionChangesIndex => "rejection_changes_index",
            Self::MissingRejection => "missing_rejection",
            Self::NoEffect => "no_effect",
            Self::UnrequestedMerge => "unrequested_merge",
            Self::WrongCount => "wrong_count",
            Self::HandleNotLatest => "handle_not_latest",
            Self::MissingIndex => "missing_index",
            Self::UnexpectedIndex => "unexpected_index",
            Self::WrongColumns => "wrong_columns",
            Self::WrongField => "wrong_field",
        };
        id.to_owned()
    }

    pub fn get_property(self) -> Property {
        match self {
            Self::Rows(_) | Self::Values => Property::Rows,
            Self::MissingRejection => Property::RefusesInvalid,
            Self::NoEffect | Self::UnrequestedMerge | Self::WrongCount | Self::HandleNotLatest => {
                Property::Postcondition
            }
            Self::MissingIndex | Self::UnexpectedIndex => Property::IndexSet,
            Self::WrongColumns | Self::WrongField => Property::Schema,
            Self::ChangedVersion => Property::OldVersions,
            Self::Index(_) => Property::IndexedQuery,
            Self::Read(_) | Self::DuplicateAddress | Self::RowIdNotAddress => Property::Reads,
            Self::ChangedDistance => Property::Distances,
            Self::ChangedRowId | Self::ReusedRowId => Property::RowIds,
            Self::WrongCreatedVersion | Self::StaleUpdatedVersion | Self::ChangedUpdatedVersion => {
                Property::RowVersions
            }
            Self::LostCoverage | Self::IncompleteCoverage => Property::Coverage,
            Self::MissingRemapEntry | Self::WrongRemapEntry => Property::RecordedHistory,
            Self::ReuseIndexNotDrained | Self::ReuseIndexNeedsSecondCleanup => {
                Property::HistoryDrains
            }
            Self::RejectionMovesRows | Self::RejectionChangesIndex => {
                Property::RefusalChangesNothing
            }
        }
    }
}

impl fmt::Display for Symptom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Rows(mismatch) => return write!(f, "a scan {mismatch}"),
            Self::Index(mismatch) => return write!(f, "an index {mismatch}"),
            Self::Read(mismatch) => return write!(f, "a read {mismatch}"),
            Self::Values => "a scan returns wrong values",
            Self::ChangedVersion => "an old version returns different rows",
            Self::ChangedDistance => "a row's distance changes",
            Self::DuplicateAddress => "two rows have one address",
            Self::RowIdNotAddress => "a row id is not the row's address",
            Self::ChangedRowId => "a row's id changes",
            Self::ReusedRowId => "a row id is assigned twice",
            Self::WrongCreatedVersion => "a row's creation version is wrong",
            Self::StaleUpdatedVersion => "a changed row does not have the new version",
            Self::ChangedUpdatedVersion => "an unchanged row gets another version",
            Self::LostCoverage => "an index loses coverage",
            Self::IncompleteCoverage => "an index does not cover what it was built on",
            Self::MissingRemapEntry => "the fragment reuse index lacks a moved row",
            Self::WrongRemapEntry => "the fragment reuse index has a wrong address",
            Self::ReuseIndexNotDrained => "cleanup leaves versions in the fragment reuse index",
            Self::ReuseIndexNeedsSecondCleanup => "the fragment reuse index needs a second cleanup",
            Self::RejectionMovesRows => "a failed operation moves rows",
            Self::RejectionChangesIndex => "a failed operation changes an index",
            Self::MissingRejection => "an operation succeeds where Lance documents an error",
            Self::NoEffect => "an operation succeeds without its effect",
            Self::UnrequestedMerge => "an optimization without merging replaces a segment",
            Self::WrongCount => "an operation returns a wrong count",
            Self::HandleNotLatest => "a handle is not at the latest version",
            Self::MissingIndex => "an index disappears",
            Self::UnexpectedIndex => "a dropped index is listed",
            Self::WrongColumns => "the table has wrong columns",
            Self::WrongField => "a column has a wrong type or nullability",
        })
    }
}
