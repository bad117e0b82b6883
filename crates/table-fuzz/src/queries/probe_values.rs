//! The values that probe queries look up in an index.

use itertools::Itertools;
use table::index::Value;

use crate::model::{IndexState, Snapshot};

/// The distinct values that the indexed column has had since the index was built, null included.
///
/// Changed and removed values come first, newest first, since an index is most often wrong there.
#[derive(Default)]
pub struct ProbeValues(Vec<(Value, ValueHalf)>);

/// The old and new value of a row go to different halves where possible. One query per half then
/// detects a stale entry, as one query per value would.
#[derive(Clone, Copy, PartialEq)]
enum ValueHalf {
    First,
    Second,
}

impl ValueHalf {
    fn get_opposite(self) -> Self {
        if self == Self::First { Self::Second } else { Self::First }
    }
}

impl ProbeValues {
    pub fn collect(snapshot: &Snapshot, state: &IndexState) -> Self {
        let mut values = Self::default();
        let Ok(column) = snapshot.get_column(&state.index.column) else { return values };
        let path = column.field.data_type.get_column_path();
        let get_value =
            |snapshot: &Snapshot, key| {
                Some(path.extract(
                    snapshot.rows.get(key)?.cells[snapshot.find_position(column)?].clone(),
                ))
            };
        let steps = snapshot.list_ancestors().tuple_windows();
        for (newer, older) in steps.take_while(|(newer, _)| newer.time > state.built_at) {
            for key in older.rows.keys() {
                match (get_value(newer, key), get_value(older, key)) {
                    (Some(new), Some(old)) if new != old => {
                        values.insert_opposite(new.clone(), values.find_half(&old));
                        values.insert_opposite(old, values.find_half(&new));
                    }
                    (None, Some(old)) => values.insert(old),
                    _ => {}
                }
            }
        }
        for value in snapshot.rows.keys().filter_map(|key| get_value(snapshot, key)) {
            values.insert(value);
        }
        values
    }

    pub fn list_non_null(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().map(|(value, _)| value).filter(|value| **value != Value::Null)
    }

    pub fn has_null(&self) -> bool {
        self.find_half(&Value::Null).is_some()
    }

    pub fn split_in_halves(&self) -> [Vec<&Value>; 2] {
        [ValueHalf::First, ValueHalf::Second].map(|selected| {
            self.0.iter().filter(|(_, half)| *half == selected).map(|(value, _)| value).collect()
        })
    }

    fn find_half(&self, value: &Value) -> Option<ValueHalf> {
        self.0.iter().find(|(existing, _)| existing == value).map(|(_, half)| *half)
    }

    /// Adjacent values go to different halves, so that an address that is off by one is detected.
    fn insert(&mut self, value: Value) {
        self.insert_opposite(value, self.0.last().map(|(_, half)| *half));
    }

    fn insert_opposite(&mut self, value: Value, avoided: Option<ValueHalf>) {
        if self.find_half(&value).is_none() {
            self.0.push((value, avoided.map_or(ValueHalf::First, ValueHalf::get_opposite)));
        }
    }
}
