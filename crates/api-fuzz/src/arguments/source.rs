//! The rows that a write takes as input.

use std::sync::Arc;

use arrow_schema::Schema;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    data::{FieldPath, NullPolicy, RowSet, create_cell, python::render_table, retain_fields},
    generate::SwarmGenerator,
};

const RECENT_ROW_COUNT: u16 = 3;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceRows {
    /// Each row's seed, which determines all its values.
    pub seeds: Vec<u16>,
    /// The fields of the table that the rows lack.
    pub omitted: Vec<FieldPath>,
    /// Whether the columns are in the reverse of the table's order.
    pub reversed: bool,
    /// Whether the arrays start at a nonzero offset.
    pub sliced: bool,
    /// Whether the rows are a stream of small batches instead of a table.
    pub streamed: bool,
}

impl SourceRows {
    /// Enough rows to train a product quantizer with 8 bits.
    pub const LARGE_ROW_COUNT: usize = 300;

    /// Generates new rows, of which `old_percent` repeat an earlier seed.
    pub fn generate(generator: &mut SwarmGenerator, old_percent: u32) -> Self {
        let is_first = generator.next_row_seed == 0;
        let row_count = match () {
            () if is_first && generator.is_enabled("large_table", 4) => {
                Self::LARGE_ROW_COUNT..=Self::LARGE_ROW_COUNT
            }
            () if generator.draw_percent(3) => 0..=0,
            () if is_first => 2..=20,
            () => 1..=5,
        };
        let mut seeds = generator.draw_list(row_count, |generator| {
            let end = generator.next_row_seed;
            if end > 0 && generator.draw_percent(old_percent) {
                // The latest rows are those that a concurrent write may not have seen.
                let window =
                    if generator.draw_percent(35) { end.min(RECENT_ROW_COUNT) } else { end };
                return Some(end - generator.draw_in(1..=window.into()) as u16);
            }
            generator.next_row_seed += 1;
            Some(end)
        });
        if !generator.is_enabled("repeated_keys", 20) {
            seeds = seeds.into_iter().unique().collect();
        }
        let is_partial = !is_first && generator.is_enabled("partial_sources", 50);
        let omitted_count = if is_partial { 0..=2 } else { 0..=0 };
        Self {
            seeds,
            omitted: generator.draw_list(omitted_count, |generator| {
                Some(generator.choose_column(|column| column.path != ["id"])?.path)
            }),
            reversed: !is_first && generator.draw_percent(10),
            sliced: generator.is_enabled("sliced", 12) && generator.draw_percent(50),
            streamed: generator.is_enabled("streamed", 15) && generator.draw_percent(50),
        }
    }

    /// Creates the rows for a table with `schema`. A nonzero `revision` changes every value outside
    /// the columns `keys`.
    pub fn create_rows(
        &self,
        schema: &Schema,
        nulls: NullPolicy,
        revision: u16,
        keys: &[FieldPath],
    ) -> RowSet {
        let is_omitted = |path: &[String]| self.omitted.iter().any(|omitted| omitted == path);
        let keep = |path: &[String], field| (!is_omitted(path)).then_some(field);
        let mut fields = retain_fields(schema.fields(), &keep).to_vec();
        if self.reversed {
            fields.reverse();
        }
        let mut rows = Vec::new();
        // PyArrow gives a table without columns no rows.
        for &seed in self.seeds.iter().filter(|_| !fields.is_empty()) {
            let get_seed = |name: &String| {
                let is_key = keys.iter().any(|key| key.first() == Some(name));
                if is_key { seed } else { seed.wrapping_add(revision) }
            };
            rows.push(
                fields.iter().map(|it| create_cell(it, get_seed(it.name()), nulls)).collect(),
            );
        }
        RowSet { schema: Arc::new(Schema::new(fields)), rows }
    }

    /// Renders `rows`, which [`Self::create_rows`] has returned.
    pub fn render(&self, rows: &RowSet) -> String {
        let mut source = match rows.rows.last() {
            Some(padding) if self.sliced => {
                let mut padded = rows.clone();
                padded.rows.insert(0, padding.clone());
                render_table(&padded) + ".slice(1)"
            }
            _ => render_table(rows),
        };
        if self.streamed {
            source += ".to_reader(2)";
        }
        source
    }
}
