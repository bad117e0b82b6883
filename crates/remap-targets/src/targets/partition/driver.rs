//! Every call that the target makes into Lance. Reproducers copy these items, so this file must not
//! import from this crate.

use std::ops::Range;

use arrow_array::{Array, UInt16Array};
use lance_core::{Result, utils::stable_partition::*};

/// Expands runs of equal labels into the destination of each source row. `None` is a deleted row.
pub fn expand_labels(runs: &[(Option<u16>, u32)]) -> Vec<Option<u16>> {
    runs.iter().flat_map(|&(label, rows)| std::iter::repeat_n(label, rows as usize)).collect()
}

/// Builds the counts, and returns them after a round trip through their encoding.
pub fn build_counts(
    destination_count: u32,
    block_rows: u32,
    labels: &[Option<u16>],
) -> Result<CountsMatrix> {
    let mut builder = CountsMatrixBuilder::try_new(destination_count, block_rows)?;
    labels.iter().try_for_each(|&label| builder.push(label))?;
    let built = builder.finish();
    let decoded = CountsMatrix::decode(&built.encode())?;
    decoded.validate()?;
    assert_eq!(decoded, built);
    Ok(decoded)
}

/// A query on the counts. Each variant describes its result.
#[derive(Clone, Copy, Debug)]
pub enum PartitionQuery {
    /// The numbers of destinations, rows per block, rows, blocks and live rows.
    Shape,
    /// The block's start and end row, and the number of deleted rows before its end.
    Block(usize),
    /// The label's row count before the block, from two methods, and its total row count.
    Count { block: usize, label: u16 },
    /// The row's block, label and offset. The slot of each deleted row holds `null_slot_value`.
    Lookup { row: usize, null_slot_value: u16 },
    /// The label and offset of up to `row_count` rows from the start of the block.
    Sweep { block: usize, row_count: usize },
    /// The indices of those out-of-range calls that are wrongly accepted.
    InvalidCalls,
}

fn get_block_rows(counts: &CountsMatrix, block: usize) -> Range<usize> {
    let rows = counts.block_range(block);
    rows.start as usize..rows.end as usize
}

pub fn run_query(
    counts: &CountsMatrix,
    labels: &[Option<u16>],
    query: PartitionQuery,
) -> Result<Vec<Option<u64>>> {
    let to_result = |numbers: &[u64]| numbers.iter().copied().map(Some).collect();
    let flatten_destination = |destination: Option<(u16, u32)>| match destination {
        Some((label, offset)) => [Some(label.into()), Some(offset.into())],
        None => [None, None],
    };
    Ok(match query {
        PartitionQuery::Shape => to_result(&[
            counts.num_destinations().into(),
            counts.block_rows().into(),
            counts.total_rows(),
            counts.num_blocks() as u64,
            counts.total_live_rows(),
        ]),
        PartitionQuery::Block(block) => {
            let rows = counts.block_range(block);
            to_result(&[rows.start, rows.end, counts.deleted_through(block)])
        }
        PartitionQuery::Count { block, label } => {
            let counter = counts.counters_at_block(block)[label as usize];
            to_result(
                &[counts.count_before(block, label), counter, counts.total(label)].map(u64::from),
            )
        }
        PartitionQuery::Lookup { row, null_slot_value } => {
            let block = counts.block_of(row as u64);
            let rows = get_block_rows(counts, block);
            let labels = &labels[rows.clone()];
            let values: Vec<_> =
                labels.iter().map(|label| label.unwrap_or(null_slot_value)).collect();
            let array = UInt16Array::from_iter(labels);
            let destination =
                translate_in_block(counts, block, &values, array.nulls(), row - rows.start)?;
            let [label, offset] = flatten_destination(destination);
            vec![Some(block as u64), label, offset]
        }
        PartitionQuery::Sweep { block, row_count } => {
            let mut translator = SweepTranslator::new(counts, block)?;
            let mut result = Vec::new();
            for &label in labels[get_block_rows(counts, block).start..].iter().take(row_count) {
                result.extend(flatten_destination(translator.advance(label)?));
            }
            result
        }
        PartitionQuery::InvalidCalls => {
            let accepted =
                (0..).zip(make_invalid_calls(counts)?).filter(|&(_, is_accepted)| is_accepted);
            accepted.map(|(index, _)| Some(index)).collect()
        }
    })
}

/// Makes calls with an argument just out of range, and returns whether each is accepted.
fn make_invalid_calls(counts: &CountsMatrix) -> Result<Vec<bool>> {
    let (destination_count, row_count) =
        (counts.num_destinations(), get_block_rows(counts, 0).len());
    let mut accepted = vec![
        CountsMatrixBuilder::try_new(0, 1).is_ok(),
        CountsMatrixBuilder::try_new(MAX_DESTINATIONS + 1, 1).is_ok(),
        CountsMatrixBuilder::try_new(destination_count, 0).is_ok(),
        SweepTranslator::new(counts, counts.num_blocks().max(1)).is_ok(),
        translate_in_block(counts, 0, &vec![0; row_count], None, row_count).is_ok(),
        translate_in_block(counts, 0, &vec![0; row_count + 1], None, 0).is_ok(),
    ];
    if let Ok(unknown_label) = u16::try_from(destination_count) {
        accepted.extend([
            CountsMatrixBuilder::try_new(destination_count, 1)?.push(Some(unknown_label)).is_ok(),
            SweepTranslator::new(counts, 0)?.advance(Some(unknown_label)).is_ok(),
            translate_in_block(counts, 0, &vec![unknown_label; row_count], None, 0).is_ok(),
        ]);
    }
    Ok(accepted)
}

#[derive(Clone, Copy, Debug)]
pub enum TranslationMethod {
    Lookup,
    Sweep,
}

/// Returns the label and offset of `row`, computed from the labels of its block.
pub fn translate_row(
    counts: &CountsMatrix,
    labels: &[Option<u16>],
    row: usize,
    method: TranslationMethod,
) -> Result<Option<(u16, u32)>> {
    let block = counts.block_of(row as u64);
    let Range { start, end } = get_block_rows(counts, block);
    match method {
        TranslationMethod::Lookup => {
            let array = UInt16Array::from_iter(&labels[start..end]);
            translate_in_block(counts, block, array.values(), array.nulls(), row - start)
        }
        TranslationMethod::Sweep => {
            let mut translator = SweepTranslator::new(counts, block)?;
            labels[start..=row].iter().try_fold(None, |_, &label| translator.advance(label))
        }
    }
}
