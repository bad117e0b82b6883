//! Arrow values of any scalar type as bytes ("cells"), for hashing, sorting and SQL literals.

use arrow_array::{Array, ArrayRef, cast::AsArray};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use itertools::Itertools;

/// The widest cell that [`decode_integer`] accepts.
const MAX_INTEGER_BYTES: usize = size_of::<i128>();

#[derive(Debug, thiserror::Error)]
#[error("queries on values of type {0} are not supported")]
pub struct UnsupportedType(pub DataType);

/// Removes dictionary encoding, and the one-field struct in which Lance wraps some nested fields.
pub fn unwrap_array(array: &ArrayRef) -> Result<ArrayRef, UnsupportedType> {
    match array.data_type() {
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            arrow_select::take::take(dictionary.values(), dictionary.keys(), None)
                .map_err(|_: ArrowError| UnsupportedType(array.data_type().clone()))
        }
        DataType::Struct(fields) if fields.len() == 1 => unwrap_array(array.as_struct().column(0)),
        _ => Ok(array.clone()),
    }
}

/// Calls `visit` with the index and the bytes of each non-null value.
pub fn for_each_cell(
    array: &ArrayRef,
    mut visit: impl FnMut(usize, &[u8]),
) -> Result<(), UnsupportedType> {
    let array = unwrap_array(array)?;
    let nulls = array.logical_nulls();
    let rows = (0..array.len()).filter(|&row| nulls.as_ref().is_none_or(|it| it.is_valid(row)));
    macro_rules! visit_bytes {
        ($typed:expr) => {{
            let typed = $typed;
            rows.for_each(|row| visit(row, typed.value(row).as_ref()))
        }};
    }
    match array.data_type() {
        DataType::Utf8 => visit_bytes!(array.as_string::<i32>()),
        DataType::LargeUtf8 => visit_bytes!(array.as_string::<i64>()),
        DataType::Utf8View => visit_bytes!(array.as_string_view()),
        DataType::Binary => visit_bytes!(array.as_binary::<i32>()),
        DataType::LargeBinary => visit_bytes!(array.as_binary::<i64>()),
        DataType::FixedSizeBinary(_) => visit_bytes!(array.as_fixed_size_binary()),
        DataType::Boolean => {
            rows.for_each(|row| visit(row, &[array.as_boolean().value(row).into()]))
        }
        other => {
            let width = other.primitive_width().ok_or_else(|| UnsupportedType(other.clone()))?;
            let (data, is_float) = (array.to_data(), other.is_floating());
            let bytes = &data.buffers()[0][data.offset() * width..];
            for row in rows {
                let cell = &bytes[row * width..][..width];
                // Releases disagree on whether 0.0 equals -0.0, so both map to one cell.
                visit(row, if is_float && is_float_zero(cell) { &[0; 8][..width] } else { cell });
            }
        }
    }
    Ok(())
}

fn is_float_zero(cell: &[u8]) -> bool {
    cell.split_last().is_some_and(|(high, low)| high << 1 == 0 && low.iter().all(|&it| it == 0))
}

/// Decodes a little-endian integer of up to [`MAX_INTEGER_BYTES`].
fn decode_integer(cell: &[u8], is_signed: bool) -> i128 {
    let is_negative = is_signed && cell.last().is_some_and(|&high| high >= 0x80);
    let mut bytes = [if is_negative { 0xff } else { 0 }; MAX_INTEGER_BYTES];
    bytes[..cell.len()].copy_from_slice(cell);
    i128::from_le_bytes(bytes)
}

/// Renders the SQL literals that equal `cell`: two for a float zero, none for NaN, otherwise one.
pub fn render_literals(cell: &[u8], data_type: &DataType) -> Result<Vec<String>, UnsupportedType> {
    use DataType::*;
    let cast = |value: String, to: &str| format!("arrow_cast({value}, {})", quote_string(to));
    let signed = || decode_integer(cell, true).to_string();
    let with_unit = |name: &str, unit: &TimeUnit| format!("{name}({unit:?})");
    Ok(vec![match data_type {
        Utf8 | LargeUtf8 | Utf8View => quote_string(&String::from_utf8_lossy(cell)),
        Binary | LargeBinary | FixedSizeBinary(_) => format!("X'{:02x}'", cell.iter().format("")),
        Boolean => (cell != [0]).to_string(),
        Int8 | Int16 | Int32 | Int64 | UInt8 | UInt16 | UInt32 | UInt64 => {
            let integer = decode_integer(cell, data_type.is_signed_integer());
            // Lance parses a larger literal as a float.
            if integer.abs() <= i128::from(i64::MAX) {
                integer.to_string()
            } else {
                cast(format!("'{integer}'"), &data_type.to_string())
            }
        }
        Float32 | Float64 => {
            let bits = decode_integer(cell, false);
            let float = match data_type {
                Float32 => f32::from_bits(bits as u32).into(),
                _ => f64::from_bits(bits as u64),
            };
            match float {
                _ if float.is_nan() => return Ok(Vec::new()),
                0.0 => return Ok(vec!["0.0".to_owned(), "-0.0".to_owned()]),
                _ if float.is_infinite() => cast(format!("'{float}'"), &data_type.to_string()),
                _ => format!("{float:?}"),
            }
        }
        Date32 | Date64 => cast(signed(), &data_type.to_string()),
        Time32(unit) => cast(cast(signed(), "Int32"), &with_unit("Time32", unit)),
        Time64(unit) => cast(signed(), &with_unit("Time64", unit)),
        Duration(unit) => cast(signed(), &with_unit("Duration", unit)),
        Timestamp(unit, zone) => cast(signed(), &format!("Timestamp({unit:?}, {zone:?})")),
        &Decimal128(_, scale @ 0..) => {
            let (integer, scale) = (decode_integer(cell, true), scale as usize);
            let mut digits = format!("{:0width$}", integer.unsigned_abs(), width = scale + 1);
            digits.insert(digits.len() - scale, '.');
            let sign = if integer < 0 { "-" } else { "" };
            cast(format!("'{sign}{}'", digits.trim_end_matches('.')), &data_type.to_string())
        }
        _ => return Err(UnsupportedType(data_type.clone())),
    }])
}

/// Sorts cells approximately in index order, so that adjacent cells share index pages.
pub fn sort_cells(cells: &mut [&[u8]], data_type: &DataType) {
    match data_type.primitive_width() {
        Some(..=MAX_INTEGER_BYTES) => cells.sort_by_key(|cell| decode_integer(cell, true)),
        _ => cells.sort(),
    }
}

/// Renders a SQL string literal.
pub fn quote_string(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Renders a SQL identifier. It is always quoted, because `name` may be a keyword.
pub fn quote_identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Calls `visit` with each string in `row`, descending through lists and the struct fields in `path`.
pub fn for_each_string(array: &dyn Array, row: usize, path: &[&str], visit: &mut dyn FnMut(&str)) {
    let mut visit_items = |items: ArrayRef| {
        (0..items.len()).for_each(|item| for_each_string(&items, item, path, visit))
    };
    match array.data_type() {
        _ if array.is_null(row) => {}
        DataType::List(_) => visit_items(array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => visit_items(array.as_list::<i64>().value(row)),
        DataType::FixedSizeList(..) => visit_items(array.as_fixed_size_list().value(row)),
        DataType::Struct(_) => {
            if let Some((name, rest)) = path.split_first()
                && let Some(field) = array.as_struct().column_by_name(name)
            {
                for_each_string(field, row, rest, visit);
            }
        }
        DataType::Utf8 => visit(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => visit(array.as_string::<i64>().value(row)),
        DataType::Utf8View => visit(array.as_string_view().value(row)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow_array::{Decimal128Array, Float32Array, StringArray, UInt64Array};

    use super::*;

    fn render_array(array: impl Array + 'static) -> Vec<String> {
        let (array, mut literals): (ArrayRef, _) = (Arc::new(array), Vec::new());
        let render = |_, cell: &[u8]| literals.extend(render_literals(cell, array.data_type()));
        for_each_cell(&array, render).unwrap();
        literals.concat()
    }

    #[test]
    fn renders_edge_values_as_sql_literals() {
        assert_eq!(render_array(StringArray::from(vec![Some("it's"), None])), ["'it''s'"]);
        let floats = Float32Array::from(vec![f32::NAN, -0.0, 0.5]);
        assert_eq!(render_array(floats), ["0.0", "-0.0", "0.5"]);
        let maximum = render_array(UInt64Array::from(vec![u64::MAX]));
        assert_eq!(maximum, ["arrow_cast('18446744073709551615', 'UInt64')"]);
        let decimal = Decimal128Array::from(vec![-5]).with_precision_and_scale(4, 2).unwrap();
        assert_eq!(render_array(decimal), ["arrow_cast('-0.05', 'Decimal128(4, 2)')"]);
    }
}
