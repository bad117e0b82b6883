//! The counts that an operation returns are true.

use table::index::{Expected, Row, Value};

use super::{OracleResult, Symptom, Violation};

/// An entry of the statistics that an operation returns.
pub struct Count {
    pub key: &'static str,
    pub value: usize,
}

/// `reply` has a row `(key, count)` for each count that the operation returned.
pub fn check_counts(expected: &[Count], reply: &[Row]) -> OracleResult {
    for count in expected {
        let row = vec![Value::from(count.key), Value::Int(count.value as i64)];
        if !reply.contains(&row) {
            return Err(Violation::from_reply(
                Symptom::WrongCount,
                Expected::Including(row),
                reply,
            ));
        }
    }
    Ok(())
}
