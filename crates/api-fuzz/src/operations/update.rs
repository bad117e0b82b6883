//! Assigns SQL expressions to columns.

use super::{append::VERSION_OPTION, delete::RETRY_OPTIONS};
use crate::{arguments::SqlExpression, model::prelude::*};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UpdateCall {
    /// Each expression is assigned to its own operand.
    pub assignments: Vec<SqlExpression>,
    pub filter: Option<SqlFilter>,
}

impl CallDefinition for UpdateCall {
    const WEIGHT: u32 = 8;
    const OPTIONS: &'static [OptionTable] = &[RETRY_OPTIONS, VERSION_OPTION];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let assignments = generator.draw_list(1..=2, |generator| {
            let is_nested_allowed = generator.draw_percent(10);
            let column = generator
                .choose_column(|it| it.is_top_level() || is_nested_allowed && !it.is_repeated)?;
            Some(SqlExpression::generate(generator, &column))
        });
        Some(Self { assignments, filter: generator.draw_optional(85, SqlFilter::generate) })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (fields, options) = (context.get_fields(), context.options);
        let mut entries = Vec::new();
        for assignment in &self.assignments {
            let value = assignment.render_sql(fields, context.state.get_null_policy())?;
            entries.push(format!(
                "{}: {}",
                context.render_column(&assignment.column)?,
                render_string(&value)
            ));
        }
        let source = format!(
            "result = {}.update({{{}}}{}{}{})",
            context.handle,
            entries.join(", "),
            render_optional_filter("where", self.filter.as_ref(), fields)?,
            options.render(RETRY_OPTIONS),
            options.render(VERSION_OPTION),
        );
        let columns = self.assignments.iter().map(|assignment| assignment.column.clone()).collect();
        WritePlan::change_columns(source, columns).into_step()
    }
}
