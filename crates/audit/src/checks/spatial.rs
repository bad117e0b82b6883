//! RTree indexes: a box around each point must return it. Lance rechecks the rows that it returns.

use std::collections::BTreeSet;

use anyhow::Result;
use arrow_array::{Array, ArrayRef, Float64Array, cast::AsArray};
use itertools::Itertools;
use table::Scan;

use super::IndexCheck;

/// Each point costs one unindexed scan.
const MAX_POINTS: usize = 1 << 10;
/// Half the side of a point's box, relative to its coordinates.
const RELATIVE_MARGIN: f64 = 1e-9;
/// Larger than any real coordinate, and small enough to square.
const MAX_COORDINATE: f64 = 1e100;

/// Returns the `x` and `y` fields of a point column.
fn get_coordinates(values: &ArrayRef) -> Option<[&Float64Array; 2]> {
    let get_axis = |name| values.as_struct_opt()?.column_by_name(name)?.as_primitive_opt();
    Some([get_axis("x")?, get_axis("y")?])
}

fn build_box_filter(operand: &str, [left, right]: [f64; 2], [bottom, top]: [f64; 2]) -> String {
    let corners = [(left, bottom), (right, bottom), (right, top), (left, top), (left, bottom)];
    let ring = corners.iter().map(|(x, y)| format!("{x} {y}")).join(", ");
    format!("st_intersects({operand}, st_geomfromtext('POLYGON(({ring}))'))")
}

fn add_margin(coordinate: f64) -> [f64; 2] {
    let margin = coordinate.abs().max(1.0) * RELATIVE_MARGIN;
    [coordinate - margin, coordinate + margin]
}

pub fn check_index(check: &mut IndexCheck) -> Result<()> {
    let operand = check.index.get_operand();
    let (mut point_filters, mut are_points) = (BTreeSet::new(), true);
    check.scan(&operand, |rows| {
        let Some([xs, ys]) = get_coordinates(rows.values) else {
            are_points = false;
            return Ok(());
        };
        for row in (0..xs.len()).filter(|&row| rows.values.is_valid(row)) {
            let (x, y) = (xs.value(row), ys.value(row));
            if point_filters.len() <= MAX_POINTS && x.is_finite() && y.is_finite() {
                point_filters.insert(build_box_filter(&operand, add_margin(x), add_margin(y)));
            }
        }
        Ok(())
    })?;
    if !are_points || point_filters.len() > MAX_POINTS {
        let reason = format!("only points are queried individually, and at most {MAX_POINTS}");
        check.result.mark_incomplete(reason);
    }
    let axis = [-MAX_COORDINATE, MAX_COORDINATE];
    let all_points = build_box_filter(&operand, axis, axis);
    let broad_filters = [all_points.clone(), format!("{operand} IS NULL")];
    check.query_shapes.push(Scan::from_filter(all_points.clone()));
    check.profile.sample_filters.extend(broad_filters.clone());
    check.check_filters(point_filters.into_iter().chain(broad_filters))?;
    check.check_negation(&all_points)
}
