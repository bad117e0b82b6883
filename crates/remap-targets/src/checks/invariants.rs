//! Invariants that need no model, and so also hold for corrupt input. Rejecting it is always allowed.

use std::{fmt::Display, hash::Hash};

use engine::{
    check::CheckResult,
    finding::{Finding, FindingValue, Property},
};
use rustc_hash::FxHashMap;

use crate::history::Address;

/// Checks that no two live rows have the same destination.
pub fn check_distinct_addresses<Row: Display, Destination: Display + Eq + Hash>(
    moves: impl IntoIterator<Item = (Row, Destination)>,
) -> CheckResult {
    let mut rows_by_destination = FxHashMap::default();
    for (row, destination) in moves {
        if let Some(other) = rows_by_destination.get(&destination) {
            let got = format!("{destination} for both {other} and {row}");
            return Err(Finding::new(Property::DistinctAddresses, "an address for each row", got));
        }
        rows_by_destination.insert(destination, row);
    }
    Ok(())
}

/// Checks that two decoders of the same bytes translate `queried` to the same address.
pub fn check_decoders_agree(
    queried: Address,
    first: Option<Address>,
    second: Option<Address>,
) -> CheckResult {
    if first == second {
        return Ok(());
    }
    Err(Finding::new(
        Property::DecodersAgree,
        FindingValue::Entry(first),
        FindingValue::Entry(second),
    )
    .at(queried))
}

/// Checks the result of remapping row ids that were all null. Dropping a null is also allowed.
pub fn check_nulls_preserved(remapped: &[Option<u64>]) -> CheckResult {
    match remapped.iter().flatten().next() {
        None => Ok(()),
        Some(&id) => Err(Finding::new(
            Property::NullStaysNull,
            "null",
            FindingValue::Entry(Some(Address(id))),
        )),
    }
}

/// Checks an allocation against `limit`, which the caller derives from the actual size of the input
/// and not from a count in it.
pub fn check_allocation_limit(allocated: usize, limit: usize, unit: &str) -> CheckResult {
    if allocated <= limit {
        return Ok(());
    }
    let (expected, got) = (format!("at most {limit} {unit}"), format!("{allocated} {unit}"));
    Err(Finding::new(Property::InProportion, expected, got))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_violation(result: CheckResult) -> Option<(Property, String)> {
        result.err().map(|finding| (finding.cause.property, finding.got.to_string()))
    }

    #[test]
    fn duplicate_destination_is_reported() {
        assert_eq!(describe_violation(check_distinct_addresses([("a", 1), ("b", 2)])), None);
        let result = check_distinct_addresses([("a", 1), ("b", 2), ("c", 1)]);
        assert_eq!(
            describe_violation(result),
            Some((Property::DistinctAddresses, "1 for both a and c".into()))
        );
    }

    #[test]
    fn decoder_mismatch_is_reported() {
        let (queried, moved) = (Address(0), Some(Address(1)));
        assert_eq!(describe_violation(check_decoders_agree(queried, moved, moved)), None);
        let result = check_decoders_agree(queried, moved, None);
        assert_eq!(describe_violation(result), Some((Property::DecodersAgree, "deleted".into())));
    }

    #[test]
    fn null_id_that_becomes_an_address_is_reported() {
        assert_eq!(describe_violation(check_nulls_preserved(&[None])), None);
        let result = check_nulls_preserved(&[None, Some(0)]);
        assert_eq!(describe_violation(result), Some((Property::NullStaysNull, "(0, 0)".into())));
    }

    #[test]
    fn oversized_allocation_is_reported() {
        assert_eq!(describe_violation(check_allocation_limit(8, 8, "bytes")), None);
        let result = check_allocation_limit(9, 8, "bytes");
        assert_eq!(describe_violation(result), Some((Property::InProportion, "9 bytes".into())));
    }
}
