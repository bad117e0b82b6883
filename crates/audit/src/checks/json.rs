//! Finds the SQL function through which queries use a JSON index.

use anyhow::Result;
use arrow_schema::DataType;
use table::cells::quote_string;

use super::{IndexCheck, entries::read_key_type};
use crate::metadata::index::{BITMAP_FILE, BTREE_PAGES_FILE};

/// Returns the indexed value in SQL, or marks the check as incomplete and returns `None`.
pub fn find_operand(check: &mut IndexCheck) -> Result<Option<String>> {
    let index = check.index;
    let has_keys = index.has_file(BTREE_PAGES_FILE) || index.has_file(BITMAP_FILE);
    let Some(path) = index.details["path"].as_str().filter(|_| has_keys) else {
        check.result.mark_incomplete("only a BTree or bitmap on a JSON path can be checked");
        return Ok(None);
    };
    let functions: &[&str] = match read_key_type(check)? {
        _ if path.starts_with('$') => &["json_extract"],
        Some(DataType::Int64) => &["json_get_int"],
        Some(DataType::Float64) => &["json_get_float"],
        Some(DataType::Boolean) => &["json_get_bool"],
        Some(_) => &["json_get_string"],
        // The index has only nulls, so the first function that accepts the rows is used.
        None => &["json_get_int", "json_get_float", "json_get_string"],
    };
    // Distinguishes an unreadable column from a function that rejects its values.
    check.scan(&index.get_operand(), |_| Ok(()))?;
    for function in functions {
        let operand = format!("{function}({}, {})", index.get_operand(), quote_string(path));
        if check.scan(&operand, |_| Ok(())).is_ok() {
            return Ok(Some(operand));
        }
    }
    check.result.mark_incomplete("its JSON path has values of several types");
    Ok(None)
}
