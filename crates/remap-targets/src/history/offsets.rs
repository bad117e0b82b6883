//! Sets of row offsets, stored as runs so that a fragment of 2^32 rows is cheap.

use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

/// Rows in one container of a Roaring bitmap.
pub const CONTAINER_ROWS: u32 = 1 << 16;

/// Ascending offsets. Serialized as text such as `"0..5, 7, 9..12"`, with exclusive ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Offsets(Vec<Range<u32>>);

impl Offsets {
    /// The runs in ascending order. They are neither empty nor adjacent.
    pub fn runs(&self) -> &[Range<u32>] {
        &self.0
    }

    /// The number of offsets.
    pub fn len(&self) -> u32 {
        self.0.iter().map(|run| run.end - run.start).sum()
    }

    /// Whether there is no offset.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One past the highest offset.
    pub fn end(&self) -> u32 {
        self.0.last().map_or(0, |run| run.end)
    }

    /// The number of Roaring containers that these offsets occupy.
    pub fn containers(&self) -> u32 {
        let mut first_uncounted = 0;
        let mut count = 0;
        for run in &self.0 {
            let end = run.end.div_ceil(CONTAINER_ROWS);
            count += end - first_uncounted.max(run.start / CONTAINER_ROWS);
            first_uncounted = end;
        }
        count
    }

    /// Removes the rows in `removed`, and shifts later offsets down by their number.
    pub fn without_rows(&self, removed: Range<u32>) -> Self {
        let shift =
            |offset: u32| offset - (offset.clamp(removed.start, removed.end) - removed.start);
        let shifted = |run: &Range<u32>| shift(run.start)..shift(run.end);
        self.0.iter().map(shifted).collect()
    }
}

/// Collects runs with ascending starts. They may be empty, adjacent or overlapping.
impl FromIterator<Range<u32>> for Offsets {
    fn from_iter<I: IntoIterator<Item = Range<u32>>>(runs: I) -> Self {
        let mut merged: Vec<Range<u32>> = Vec::new();
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            match merged.last_mut() {
                Some(last) if run.start <= last.end => last.end = last.end.max(run.end),
                _ => merged.push(run),
            }
        }
        Self(merged)
    }
}

impl From<Range<u32>> for Offsets {
    fn from(run: Range<u32>) -> Self {
        std::iter::once(run).collect()
    }
}

impl From<Offsets> for String {
    fn from(offsets: Offsets) -> Self {
        let text = |run: &Range<u32>| match run.end - run.start {
            1 => run.start.to_string(),
            _ => format!("{run:?}"),
        };
        offsets.0.iter().map(text).join(", ")
    }
}

impl TryFrom<String> for Offsets {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let parse_number = |part: &str| part.trim().parse::<u32>().ok();
        let run = |part: &str| match part.split_once("..") {
            Some((start, end)) => {
                Some(parse_number(start)?..parse_number(end)?).filter(|run| !run.is_empty())
            }
            None => Some(parse_number(part)?..parse_number(part)?.checked_add(1)?),
        };
        let mut runs: Vec<_> = (text.split(',').map(str::trim))
            .filter(|part| !part.is_empty())
            .map(|part| {
                run(part).ok_or_else(|| {
                    format!("{part:?} is neither an offset such as 7 nor a run such as 0..5")
                })
            })
            .try_collect()?;
        runs.sort_by_key(|run| run.start);
        Ok(runs.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_offsets(text: &str) -> Offsets {
        text.to_owned().try_into().unwrap()
    }

    #[test]
    fn parsing_sorts_and_merges_runs() {
        assert_eq!(String::from(parse_offsets("9 .. 12,7, 0..3, 2..5,")), "0..5, 7, 9..12");
        for invalid in ["5..5", "3..1", "x", "4294967295", "1..=3"] {
            assert!(Offsets::try_from(invalid.to_owned()).is_err(), "{invalid}");
        }
    }

    #[test]
    fn shared_container_is_counted_once() {
        assert_eq!(parse_offsets("0, 2, 65535..65537, 65540, 200000").containers(), 3);
        assert_eq!(parse_offsets("0..4294967295").containers(), 65536);
    }

    #[test]
    fn removing_rows_shifts_later_offsets() {
        assert_eq!(parse_offsets("0..3, 5, 7..10").without_rows(2..8), parse_offsets("0..4"));
    }
}
