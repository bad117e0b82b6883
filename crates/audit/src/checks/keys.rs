//! The keys under which an index stores a row, and the filters that select them.

use anyhow::Result;
use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_schema::DataType;
use itertools::Itertools;
use table::cells::{self, UnsupportedType};

use crate::compare::checksum;

#[derive(Clone, Copy, PartialEq)]
pub enum KeyKind {
    /// The row's value is its only key.
    Value,
    /// Each item of the row's list is a key.
    Labels,
    /// Each run of three letters or digits in the row's text is a key.
    Trigrams,
}

/// Derives an index's keys from column values.
pub struct KeyExtractor {
    pub kind: KeyKind,
    /// The indexed value in SQL.
    pub operand: String,
}

impl KeyExtractor {
    /// Calls `visit` with each row index and each of its keys, in row order. Keys may repeat.
    pub fn for_each_key(
        &self,
        values: &ArrayRef,
        mut visit: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        match self.kind {
            KeyKind::Value => cells::for_each_cell(values, visit),
            KeyKind::Labels => {
                (0..values.len()).filter(|&row| values.is_valid(row)).try_for_each(|row| {
                    let labels = match values.data_type() {
                        DataType::List(_) => values.as_list::<i32>().value(row),
                        DataType::LargeList(_) => values.as_list::<i64>().value(row),
                        other => return Err(UnsupportedType(other.clone())),
                    };
                    cells::for_each_cell(&labels, |_, label| visit(row, label))
                })
            }
            KeyKind::Trigrams => cells::for_each_cell(values, |row, bytes| {
                let text = String::from_utf8_lossy(bytes);
                for (first, second, third) in text.char_indices().tuple_windows() {
                    if [first, second, third].iter().all(|&(_, c)| is_trigram_character(c)) {
                        visit(row, text[first.0..third.0 + third.1.len_utf8()].as_bytes());
                    }
                }
            }),
        }?;
        Ok(())
    }

    /// Calls `visit` with each row index and each distinct number that `map_key` gives for its keys.
    pub fn for_each_mapped_key<Numbers: IntoIterator<Item = u64>>(
        &self,
        values: &ArrayRef,
        mut map_key: impl FnMut(&[u8]) -> Numbers,
        mut visit: impl FnMut(usize, u64),
    ) -> Result<()> {
        if self.kind == KeyKind::Value {
            cells::for_each_cell(values, |row, key| {
                map_key(key).into_iter().for_each(|it| visit(row, it))
            })?;
            return Ok(());
        }
        let mut pairs = Vec::new();
        self.for_each_key(values, |row, key| {
            pairs.extend(map_key(key).into_iter().map(|it| (row, it)))
        })?;
        for row_pairs in pairs.chunk_by_mut(|left, right| left.0 == right.0) {
            row_pairs.sort_unstable();
            row_pairs.iter().dedup().for_each(|&(row, it)| visit(row, it));
        }
        Ok(())
    }

    pub fn get_key_type(&self, values: &ArrayRef) -> Result<DataType> {
        Ok(match cells::unwrap_array(values)?.data_type() {
            DataType::List(item) | DataType::LargeList(item) if self.kind == KeyKind::Labels => {
                item.data_type().clone()
            }
            other => other.clone(),
        })
    }

    /// Returns the same hash for a key from the table and its stored form in the index files.
    pub fn hash_key(&self, key: &[u8]) -> u64 {
        // An n-gram index stores a trigram as a number in base 37, case-folded.
        let digit = |&byte: &u8| char::from(byte).to_digit(36).map(|digit| digit + 1);
        let token = || key.iter().map(digit).fold_options(0, |token, digit| token * 37 + digit);
        match (self.kind == KeyKind::Trigrams).then(token).flatten() {
            Some(token) => checksum::hash_cell(&token.to_le_bytes()),
            None => checksum::hash_cell(key),
        }
    }

    /// Builds a filter for the rows that have any of the keys in `literals`.
    pub fn build_filter(&self, literals: &[String]) -> String {
        let operand = &self.operand;
        match (self.kind, literals) {
            (KeyKind::Value, [only]) => format!("{operand} = {only}"),
            (KeyKind::Value, _) => format!("{operand} IN ({})", literals.join(", ")),
            (KeyKind::Labels, _) => format!("array_has_any({operand}, [{}])", literals.join(", ")),
            (KeyKind::Trigrams, _) => {
                literals.iter().map(|text| format!("contains({operand}, {text})")).join(" OR ")
            }
        }
    }
}

/// An n-gram index stores ASCII letters and digits, and the Latin letters that fold to them.
fn is_trigram_character(c: char) -> bool {
    let is_latin =
        matches!(c, '\0'..='\u{2af}' | '\u{1d00}'..='\u{1eff}' | '\u{ff10}'..='\u{ff5a}');
    is_latin && c.is_alphanumeric()
}
