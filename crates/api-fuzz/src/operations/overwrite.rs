//! Replaces all rows, and possibly the schema.

use arrow_schema::Schema;

use super::append::{FILE_OPTIONS, VERSION_OPTION};
use crate::{
    data::{FieldSpec, NullPolicy, python::render_schema, to_arrow_fields},
    model::prelude::*,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OverwriteCall {
    pub method: OverwriteMethod,
    /// The new schema. Without fields, the table keeps its own.
    pub fields: Vec<FieldSpec>,
    pub rows: SourceRows,
}

choice_enum! {
    pub enum OverwriteMethod {
        Insert,
        CommitOverwrite,
        Truncate,
    }
}

impl CallDefinition for OverwriteCall {
    const WEIGHT: u32 = 2;
    const OPTIONS: &'static [OptionTable] =
        &[FILE_OPTIONS, VERSION_OPTION, PlanContext::COMMIT_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[FILE_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let mut call = Self { method: generator.choose_variant(), ..Self::default() };
        if call.method != OverwriteMethod::Truncate && generator.draw_percent(30) {
            generator.fields = generator.generate_schema();
            call.fields = generator.fields.clone();
        }
        call.rows = SourceRows { omitted: Vec::new(), ..SourceRows::generate(generator, 30) };
        call.rows.reversed = generator.draw_percent(40);
        Some(call)
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, options) = (context.handle, context.options);
        let new_schema = Schema::new(to_arrow_fields(&self.fields));
        let schema =
            if self.fields.is_empty() { &context.state.contents.schema } else { &new_schema };
        let nulls = match options.get(VERSION_OPTION[0].0).and_then(|it| it.as_str()) {
            Some(version) => NullPolicy::of_file_version(version),
            None => context.state.get_null_policy(),
        };
        let rows = self.rows.create_rows(schema, nulls, 0, &[]);
        let (data, file_options) = (self.rows.render(&rows), options.render(FILE_OPTIONS));
        let source = match self.method {
            OverwriteMethod::Insert => {
                format!(
                    "{ds}.insert({data}, mode=\"overwrite\"{file_options}{})",
                    options.render(VERSION_OPTION)
                )
            }
            OverwriteMethod::CommitOverwrite => format!(
                "fragments = write_fragments({data}, {ds}, mode=\"overwrite\"{file_options})\n{}",
                context.render_commit(&format!(
                    "Overwrite({}, fragments)",
                    render_schema(&rows.schema)
                ))
            ),
            OverwriteMethod::Truncate => {
                let plan =
                    WritePlan::change_rows(format!("{ds}.truncate_table()"), RowChange::Deletion);
                // Through a stale handle, it may come before a concurrent append.
                let row_count = format!("{ds}.count_rows()");
                return if context.is_stale() {
                    plan
                } else {
                    plan.with_postcondition(row_count, "0")
                }
                .into_step();
            }
        };
        let frame =
            WriteFrame { rows: RowChange::Any, written_rows: Some(rows), ..WriteFrame::default() };
        WritePlan::new(source, WriteEffect::Changed(frame)).into_step()
    }
}
