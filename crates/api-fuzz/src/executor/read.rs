//! Compares a query's result with the reference table's.

use table::{
    backend::{Assertion, DISTANCE, FailureKind},
    index::Value,
};

use super::{
    compare::{compare_rows, strip_metadata},
    reference::ReferenceKind,
    run::{BoundStep, CaseExecutor},
    session::is_too_new,
    symptom::{ApiSymptom, FailedCheck, TranscriptLine},
};
use crate::{
    data::{RowSet, python::render_schema},
    model::{PageBounds, ReadComparison, ReadPlan, RowRelation, StepPlan},
};

/// The result columns that depend on the layout or on the segments of an index.
const LAYOUT_COLUMNS: &[&str] = &["_rowid", "_rowaddr", "_score", DISTANCE];

impl CaseExecutor<'_> {
    pub fn execute_read(&mut self, bound: &BoundStep, plan: &ReadPlan) {
        let actual = self.session.read_table(&plan.expression);
        let has_failed = actual.is_err();
        let kind = if has_failed { ReferenceKind::Faithful } else { ReferenceKind::Plain };
        match (actual, self.read_reference(bound, plan, kind)) {
            (Err(failure), expected) if ApiSymptom::of_failure(&failure).is_some() => {
                self.report_error(&plan.expression, failure, !matches!(expected, Some(Ok(_))));
            }
            (Err(failure), Some(Ok(_))) => {
                let is_allowed =
                    plan.allowed_errors.iter().any(|text| failure.message.contains(text));
                if bound.is_orphaned || is_allowed || is_too_new(&failure) {
                    self.skip("Lance rejects the call");
                } else {
                    self.report_error(&plan.expression, failure, false);
                }
            }
            (Err(_), _) => self.skip("Lance rejects the call"),
            (Ok(actual), Some(Ok(expected))) => {
                self.execution.features.push(bound.step.call.get_name());
                self.execution.compared_row_count += actual.rows.len() as u64;
                self.compare_results(&plan.expression, &plan.comparison, actual, expected);
            }
            // An error that a row causes may not occur where an index or a limit skips that row.
            (Ok(_), _) => self.skip("the reference table rejects the query"),
        }
        self.transcript.push(TranscriptLine {
            step_index: self.step_index,
            source: plan.expression.clone(),
            has_failed,
        });
    }

    fn read_reference(
        &mut self,
        bound: &BoundStep,
        plan: &ReadPlan,
        kind: ReferenceKind,
    ) -> Option<Result<RowSet, table::backend::Failure>> {
        let StepPlan::Read(reference_plan) = self.create_plan(bound, Some(kind))? else {
            return None;
        };
        // No encoding is a reason to reject a read, so the table is always a plain one.
        self.reference
            .prepare_read(&mut self.session, &bound.state, plan.needs_text_indexes)
            .then(|| self.session.read_table(&reference_plan.expression))
    }

    fn compare_results(
        &mut self,
        expression: &str,
        comparison: &ReadComparison,
        mut actual: RowSet,
        mut expected: RowSet,
    ) {
        let [actual_distances, expected_distances] = [&mut actual, &mut expected].map(|result| {
            let distances = result.remove_column(DISTANCE).unwrap_or_default();
            LAYOUT_COLUMNS.iter().for_each(|name| drop(result.remove_column(name)));
            distances
        });
        let list_types = |result: &RowSet| {
            let fields = strip_metadata(result.schema.fields());
            fields
                .iter()
                .map(|field| (field.name().clone(), field.data_type().clone()))
                .collect::<Vec<_>>()
        };
        if list_types(&actual) != list_types(&expected) {
            let render_types =
                "[(it.name, it.type) for it in SCHEMA if not it.name.startswith(\"_\")]";
            let check = FailedCheck::Equal {
                expression: render_types.replace("SCHEMA", &format!("{expression}.schema")),
                expected: render_types.replace(
                    "SCHEMA",
                    &format!("pa.ipc.read_schema({}.serialize())", render_schema(&expected.schema)),
                ),
                actual: render_schema(&actual.schema),
            };
            self.report(ApiSymptom::QuerySchema, Some(check));
            return;
        }
        let (row_count, candidate_count) = (actual.rows.len(), expected.rows.len());
        if self.report(
            ApiSymptom::QueryRows,
            compare_rows(expression, actual, comparison.relation, expected),
        ) {
            return;
        }
        let is_finite = |distance: &Value| distance.as_float().is_some_and(f64::is_finite);
        if expected_distances.iter().all(is_finite) && !actual_distances.iter().all(is_finite) {
            let check = FailedCheck::Equal {
                expression: format!(
                    "all(map(math.isfinite, {expression}[\"{DISTANCE}\"].to_pylist()))"
                ),
                expected: "True".to_owned(),
                actual: Value::List(actual_distances).to_string(),
            };
            self.report(ApiSymptom::QueryDistances, Some(check));
            return;
        }
        let Some(PageBounds { offset, limit }) = comparison.page else { return };
        let expected_count = candidate_count.saturating_sub(offset).min(limit);
        if row_count != expected_count {
            let (expected, actual) = (expected_count.to_string(), row_count.to_string());
            let check = FailedCheck::Equal {
                expression: format!("{expression}.num_rows"),
                expected,
                actual,
            };
            self.report(ApiSymptom::QueryRowCount, Some(check));
        } else if comparison.has_exact_distances
            && !actual_distances.iter().zip(&expected_distances).all(is_close)
        {
            let expected = expected_distances.into_iter().take(expected_count).collect();
            let check = FailedCheck::Distances {
                expression: expression.to_owned(),
                expected,
                actual: actual_distances,
            };
            self.report(ApiSymptom::QueryDistances, Some(check));
        }
    }

    pub fn execute_derived_read(
        &mut self,
        bound: &BoundStep,
        expression: &str,
        expected: RowSet,
        relation: RowRelation,
    ) {
        match self.session.read_table(expression) {
            Ok(actual) => {
                self.execution.features.push(bound.step.call.get_name());
                self.report(
                    ApiSymptom::QueryRows,
                    compare_rows(expression, actual, relation, expected),
                );
            }
            Err(failure) if failure.kind == FailureKind::Unsupported => {
                self.skip("this Lance does not support the call")
            }
            Err(failure) => self.report_error(expression, failure, false),
        }
    }
}

fn is_close((actual, expected): (&Value, &Value)) -> bool {
    let distances = actual.as_float().zip(expected.as_float());
    actual == expected
        || distances.is_some_and(|(actual, expected)| {
            (actual - expected).abs() <= Assertion::TOLERANCE * (expected.abs() + 1.0)
        })
}
