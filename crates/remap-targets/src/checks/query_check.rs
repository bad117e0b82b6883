//! A query that a driver runs on Lance, with the result that a model expects.

use std::fmt::{Debug, Display};

use engine::{
    check::{CheckResult, CheckRun, expect_ok},
    finding::{Finding, Property},
};
use itertools::Itertools;

/// A driver flattens every result to a list of numbers, in which `None` is an absent value.
pub type QueryValues = Vec<Option<u64>>;

pub struct QueryCheck<Query> {
    /// The symptom of a wrong result. It is also a tag of every finding of this query.
    pub name: &'static str,
    pub query: Query,
    /// `None` if the query must be rejected with an error.
    pub expected: Option<QueryValues>,
    /// The properties of the arguments that known bugs depend on.
    pub tags: Vec<&'static str>,
}

impl<Query: Debug> QueryCheck<Query> {
    pub fn expect_values(
        name: &'static str,
        query: Query,
        values: impl IntoIterator<Item = impl Into<Option<u64>>>,
    ) -> Self {
        let expected = Some(values.into_iter().map_into().collect());
        Self { name, query, expected, tags: Vec::new() }
    }

    pub fn expect_rejection(name: &'static str, query: Query) -> Self {
        Self { name, query, expected: None, tags: Vec::new() }
    }

    pub fn with_tag_if(mut self, condition: bool, tag: &'static str) -> Self {
        self.tags.extend(condition.then_some(tag));
        self
    }

    /// Runs the query with `run_query`. A wrong result violates `property`.
    pub fn run<Error: Display>(
        &self,
        check_run: &mut CheckRun,
        property: Property,
        run_query: impl FnOnce(&Query) -> Result<QueryValues, Error>,
    ) {
        check_run.call_subject("lance", &self.tags, |context| {
            context.tags.push(self.name);
            self.compare_result(property, run_query(&self.query))
        });
    }

    fn compare_result(
        &self,
        property: Property,
        result: Result<QueryValues, impl Display>,
    ) -> CheckResult {
        let Some(expected) = &self.expected else {
            return match result {
                Ok(_) => Err(Finding::new(Property::RefusesInvalid, "an error", "no error")
                    .with_symptom(self.name)),
                Err(_) => Ok(()),
            };
        };
        let got = expect_ok(result)?;
        if got == *expected {
            return Ok(());
        }
        let index = expected.iter().zip(&got).take_while(|(left, right)| left == right).count();
        let describe = |values: &QueryValues| match values.get(index) {
            Some(value) => format!("{value:?} at index {index} of {} values", values.len()),
            None => format!("{} values", values.len()),
        };
        Err(Finding::new(property, describe(expected), describe(&got)).with_symptom(self.name))
    }

    /// Whether `finding` may come from this query. A crash has no tag of the query that caused it.
    pub fn may_cause(&self, finding: &Finding) -> bool {
        finding.tags.contains(self.name) || finding.cause.property.is_fatal()
    }

    /// Renders an assertion on `run_query(&subject, &query)`.
    pub fn render_assertion(&self, subject: &str) -> String {
        let call = format!("run_query(&{subject}, &Query::{})", render_value(&self.query));
        match &self.expected {
            Some(values) => format!("assert_eq!({call}.unwrap(), {values:?});\n"),
            None => format!("assert!({call}.is_err());\n"),
        }
    }
}

/// Renders a value of a driver's type, which has no array and no string. The variants of nested enums
/// must be in scope.
pub fn render_value(value: &impl Debug) -> String {
    format!("{value:?}").replace('[', "vec![")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_violation(
        check: &QueryCheck<()>,
        result: Result<QueryValues, &str>,
    ) -> Option<Property> {
        check.compare_result(Property::Get, result).err().map(|finding| finding.cause.property)
    }

    #[test]
    fn wrong_values_and_wrong_rejections_are_reported() {
        let valid = QueryCheck::expect_values("query", (), [1, 2]);
        assert_eq!(get_violation(&valid, Ok(vec![Some(1), Some(2)])), None);
        assert_eq!(get_violation(&valid, Ok(vec![Some(1), None])), Some(Property::Get));
        assert_eq!(get_violation(&valid, Ok(vec![Some(1)])), Some(Property::Get));
        assert_eq!(get_violation(&valid, Err("error")), Some(Property::AcceptsValid));
        let invalid = QueryCheck::expect_rejection("query", ());
        assert_eq!(get_violation(&invalid, Err("error")), None);
        assert_eq!(get_violation(&invalid, Ok(Vec::new())), Some(Property::RefusesInvalid));
    }
}
