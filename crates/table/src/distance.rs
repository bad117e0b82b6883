//! Exact vector distances, computed independently of Lance.

use arrow_array::{
    Array, ArrayRef, FixedSizeListArray,
    cast::AsArray,
    types::{Float16Type, Float32Type, Float64Type, Int8Type, UInt8Type},
};
use arrow_schema::DataType;

use crate::cells::UnsupportedType;

/// Computes the distance that Lance reports for `metric`. The default is squared L2.
pub fn compute_distance(vector: &[f32], query: &[f32], metric: &str) -> f32 {
    let sum = |term: fn(f64, f64) -> f64| -> f64 {
        vector.iter().zip(query).map(|(&left, &right)| term(left.into(), right.into())).sum()
    };
    let distance = match metric {
        "dot" => 1.0 - sum(|a, b| a * b),
        "cosine" => 1.0 - sum(|a, b| a * b) / (sum(|a, _| a * a) * sum(|_, b| b * b)).sqrt(),
        "hamming" => sum(|a, b| (a as u8 ^ b as u8).count_ones().into()),
        _ => sum(|a, b| (a - b) * (a - b)),
    };
    distance as f32
}

/// Calls `visit` with the index of each non-null vector and its distance from `query`.
pub fn for_each_distance(
    vectors: &ArrayRef,
    query: &[f32],
    metric: &str,
    mut visit: impl FnMut(usize, f32),
) -> Result<(), UnsupportedType> {
    let vectors = as_vectors(vectors)?;
    let elements = convert_to_f32(vectors.values())?;
    for (row, vector) in elements.chunks(query.len()).enumerate() {
        if vectors.is_valid(row) {
            visit(row, compute_distance(vector, query, metric));
        }
    }
    Ok(())
}

pub fn get_vector(vectors: &ArrayRef, row: usize) -> Result<Vec<f32>, UnsupportedType> {
    convert_to_f32(&as_vectors(vectors)?.value(row))
}

fn as_vectors(array: &ArrayRef) -> Result<&FixedSizeListArray, UnsupportedType> {
    array.as_fixed_size_list_opt().ok_or_else(|| UnsupportedType(array.data_type().clone()))
}

/// A null element becomes NaN, so that its vector has no finite distance.
fn convert_to_f32(elements: &ArrayRef) -> Result<Vec<f32>, UnsupportedType> {
    macro_rules! convert {
        ($type:ty, $convert:expr) => {
            elements
                .as_primitive::<$type>()
                .iter()
                .map(|element| element.map_or(f32::NAN, $convert))
                .collect()
        };
    }
    Ok(match elements.data_type() {
        DataType::Float16 => convert!(Float16Type, |element| element.to_f32()),
        DataType::Float32 => convert!(Float32Type, |element| element),
        DataType::Float64 => convert!(Float64Type, |element| element as f32),
        DataType::UInt8 => convert!(UInt8Type, f32::from),
        DataType::Int8 => convert!(Int8Type, f32::from),
        other => return Err(UnsupportedType(other.clone())),
    })
}

#[cfg(test)]
mod tests {
    use super::compute_distance;

    #[test]
    fn computes_each_metric() {
        for (metric, expected) in [("l2", 20.0), ("dot", -2.0), ("cosine", 0.4), ("hamming", 2.0)] {
            assert_eq!(compute_distance(&[3.0, 4.0], &[1.0, 0.0], metric), expected, "{metric}");
        }
    }
}
