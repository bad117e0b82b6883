//! Keys, value classes and batches of new rows.

use std::ops::Range;

use engine::input::digest;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// A row's value in the key column.
pub type Key = i64;
/// A number that each column type maps to a value. `None` is null.
pub type Class = Option<u16>;

/// Keys and classes stay below this limit, so that a squared distance is exact in an `f32`.
pub const KEY_LIMIT: Key = 2800;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewRows {
    pub ids: Range<Key>,
    pub rows_per_fragment: usize,
    pub fill: FillPattern,
}

/// Assigns a class to each new cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FillPattern {
    Constant(Class),
    /// The row's key.
    Unique,
    /// The row's key modulo this number. The last class is null.
    Cycle(u16),
    /// The classes of `Cycle`, chosen by a hash of the column name and the key.
    Hashed(u16),
}

impl FillPattern {
    pub fn get_class(self, key: Key, column: &str) -> Class {
        let reduce = |number: u64, class_count: u16| {
            Some((number % u64::from(class_count)) as u16).filter(|class| class + 1 < class_count)
        };
        match self {
            Self::Constant(class) => class,
            Self::Unique => Some(key as u16),
            Self::Cycle(class_count) => reduce(key as u64, class_count),
            Self::Hashed(class_count) => {
                reduce(digest(format!("{column}{key}").as_bytes()), class_count)
            }
        }
    }
}

impl NewRows {
    pub fn count_rows(&self) -> usize {
        self.ids.clone().count()
    }

    pub fn shrink(&self) -> Vec<Self> {
        /// Pairs of a row count and the rows per fragment.
        const SMALL_LAYOUTS: [(usize, usize); 6] = [(1, 1), (2, 2), (2, 1), (3, 3), (3, 2), (4, 2)];
        let row_count = self.count_rows();
        let resize = |row_count: usize, rows_per_fragment| Self {
            ids: self.ids.start..self.ids.start + row_count as Key,
            rows_per_fragment,
            fill: self.fill,
        };
        let mut candidates = Vec::new();
        for (small_count, rows_per_fragment) in SMALL_LAYOUTS {
            if small_count < row_count {
                candidates.push(resize(small_count, rows_per_fragment));
            }
        }
        for smaller_count in [row_count / 2, row_count - 1] {
            candidates.push(resize(smaller_count, self.rows_per_fragment));
        }
        if self.rows_per_fragment < row_count {
            candidates.push(resize(row_count, row_count));
        }
        if matches!(self.fill, FillPattern::Cycle(_) | FillPattern::Hashed(_)) {
            candidates.push(Self { fill: FillPattern::Unique, ..self.clone() });
        }
        candidates
    }
}

/// Lists the non-empty subranges that shrinking tries in place of `keys`.
pub fn shrink_range(keys: &Range<Key>) -> Vec<Range<Key>> {
    let Range { start, end } = *keys;
    let middle = start + (end - start) / 2;
    let candidates = [start..start + 1, start..middle, middle..end, start..end - 1, start + 1..end];
    candidates.into_iter().filter(|range| !range.is_empty() && range != keys).unique().collect()
}
