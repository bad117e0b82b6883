//! Deletes the rows that a filter selects.

use crate::model::prelude::*;

pub const RETRY_OPTIONS: OptionTable =
    &[("conflict_retries", "[0, 2]"), ("retry_timeout", r#"[{"$seconds": 600}]"#)];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeleteCall {
    pub method: DeleteMethod,
    pub filter: SqlFilter,
    /// The rows that [`DeleteMethod::ReplaceRows`] inserts.
    pub rows: SourceRows,
}

choice_enum! {
    pub enum DeleteMethod {
        Delete,
        FragmentDelete,
        DeleteRows,
        /// Commits the deletion and new fragments as one `Update`.
        ReplaceRows,
    }
}

impl CallDefinition for DeleteCall {
    const WEIGHT: u32 = 8;
    const OPTIONS: &'static [OptionTable] = &[RETRY_OPTIONS, PlanContext::COMMIT_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let (method, filter) = (generator.choose_variant(), SqlFilter::generate(generator)?);
        let rows =
            (method == DeleteMethod::ReplaceRows).then(|| SourceRows::generate(generator, 0));
        Some(Self { method, filter, rows: rows.unwrap_or_default() })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, filter) = (context.handle, self.filter.render(context.get_fields())?);
        let deletion = match self.method {
            DeleteMethod::Delete => {
                let source = format!(
                    "result = {ds}.delete({filter}{})",
                    context.options.render(RETRY_OPTIONS)
                );
                return WritePlan::change_rows(source, RowChange::Deletion).into_step();
            }
            // Without a fragment nothing evaluates the filter.
            _ if context.get_row_count() == 0 => return None,
            DeleteMethod::DeleteRows => {
                format!(
                    "it.delete_rows([address % 2**32 for address in list_addresses(it, {filter}).to_pylist()])"
                )
            }
            _ => format!("it.delete({filter})"),
        };
        let (operation, rows) = if self.method == DeleteMethod::ReplaceRows {
            let data = self.rows.render(&context.create_rows(&self.rows));
            let fragments = format!("write_fragments({data}, {ds})");
            (
                format!("Update(removed, updated, {fragments}, update_mode=\"rewrite_rows\")"),
                RowChange::Any,
            )
        } else {
            (format!("Delete(updated, removed, {filter})"), RowChange::Deletion)
        };
        let source = format!(
            "fragments = {{it.fragment_id: {deletion} for it in {ds}.get_fragments()}}\n\
             updated, removed = [it for it in fragments.values() if it], [key for key in fragments if not fragments[key]]\n{}",
            context.render_commit(&operation)
        );
        let frame = WriteFrame { rows, is_blind: true, ..WriteFrame::default() };
        WritePlan::new(source, WriteEffect::Changed(frame)).into_step()
    }
}
