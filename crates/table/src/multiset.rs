//! Compares two query results as multisets of rows.

use itertools::{EitherOrBoth, Itertools};

/// How a result differs from the expected one, most severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Mismatch {
    #[strum(to_string = "returns duplicate rows")]
    Duplicate,
    #[strum(to_string = "returns wrong rows")]
    Wrong,
    #[strum(to_string = "misses rows")]
    Missing,
}

/// Lists, in ascending order, each row that `actual` has a different number of times than `expected`.
pub fn list_mismatches<T: Ord>(mut expected: Vec<T>, mut actual: Vec<T>) -> Vec<(Mismatch, T)> {
    expected.sort_unstable();
    actual.sort_unstable();
    let [expected, actual] = [expected, actual].map(|rows| rows.into_iter().dedup_with_count());
    let mut mismatches = Vec::new();
    for pair in expected.merge_join_by(actual, |(_, left), (_, right)| left.cmp(right)) {
        match pair {
            EitherOrBoth::Left((_, row)) => mismatches.push((Mismatch::Missing, row)),
            EitherOrBoth::Right((_, row)) => mismatches.push((Mismatch::Wrong, row)),
            EitherOrBoth::Both((expected_count, row), (actual_count, _)) => {
                if actual_count > expected_count {
                    mismatches.push((Mismatch::Duplicate, row));
                } else if actual_count < expected_count {
                    mismatches.push((Mismatch::Missing, row));
                }
            }
        }
    }
    mismatches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn classifies_each_differing_row_regardless_of_order() {
        assert_eq!(list_mismatches(vec![2, 1, 1], vec![1, 2, 1]), []);
        let expected = [
            (Mismatch::Missing, 1),
            (Mismatch::Duplicate, 2),
            (Mismatch::Missing, 3),
            (Mismatch::Wrong, 4),
        ];
        assert_eq!(list_mismatches(vec![3, 1, 2, 3], vec![4, 2, 3, 2]), expected);
    }
}
