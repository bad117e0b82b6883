//! The rows that a result must and may have, and how a wrong result differs from them.

use std::fmt;

use itertools::Itertools;

use super::{Row, format_rows};
use crate::multiset::{Mismatch, list_mismatches};

/// The correct results of a read, in any row order.
#[derive(Clone, Debug, PartialEq)]
pub enum Expected {
    /// The rows of one of these lists, and no other. The most probable comes first.
    OneOf(Vec<Vec<Row>>),
    /// From `min_count` to `max_count` of these rows, each once.
    Among { rows: Vec<Row>, min_count: usize, max_count: usize },
    /// This row, and any others.
    Including(Row),
    /// Any rows but this one.
    Excluding(Row),
}

impl Expected {
    pub fn exactly(rows: Vec<Row>) -> Self {
        Self::OneOf(vec![rows])
    }

    /// Returns how `actual` is wrong, if it is.
    pub fn find_mismatch(&self, actual: &[Row]) -> Option<Mismatch> {
        match self {
            Self::OneOf(lists) => {
                let compare_with =
                    |rows: &Vec<Row>| compare_rows(rows, rows.len(), rows.len(), actual);
                lists.iter().map(compare_with).collect::<Option<Vec<_>>>()?.first().copied()
            }
            Self::Among { rows, min_count, max_count } => {
                compare_rows(rows, *min_count, *max_count, actual)
            }
            Self::Including(row) => (!actual.contains(row)).then_some(Mismatch::Missing),
            Self::Excluding(row) => actual.contains(row).then_some(Mismatch::Wrong),
        }
    }
}

fn compare_rows(
    allowed: &[Row],
    min_count: usize,
    max_count: usize,
    actual: &[Row],
) -> Option<Mismatch> {
    let mismatches = list_mismatches(allowed.iter().collect(), actual.iter().collect());
    let has_mismatch = |kind| mismatches.iter().any(|(mismatch, _)| *mismatch == kind);
    if has_mismatch(Mismatch::Duplicate) {
        Some(Mismatch::Duplicate)
    } else if actual.len() > max_count || has_mismatch(Mismatch::Wrong) {
        Some(Mismatch::Wrong)
    } else {
        (actual.len() < min_count).then_some(Mismatch::Missing)
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let format_row = |row: &Row| format_rows(std::slice::from_ref(row));
        match self {
            Self::OneOf(lists) => lists.iter().map(|rows| format_rows(rows)).join(" or ").fmt(f),
            Self::Among { rows, min_count, max_count } if min_count == max_count => {
                write!(f, "{min_count} of {}", format_rows(rows))
            }
            Self::Among { rows, min_count, max_count } => {
                write!(f, "{min_count} to {max_count} of {}", format_rows(rows))
            }
            Self::Including(row) => write!(f, "at least {}", format_row(row)),
            Self::Excluding(row) => write!(f, "anything but {}", format_row(row)),
        }
    }
}
