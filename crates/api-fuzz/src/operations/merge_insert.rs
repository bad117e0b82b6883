//! Merges a source into the table, on keys of any type.

use itertools::Itertools;
use table::index::Value;

use super::{
    append::{BASE_OPTIONS, VERSION_OPTION, render_base_options},
    delete::RETRY_OPTIONS,
};
use crate::{
    data::{NullPolicy, RowSet, list_primary_key, python::render_schema},
    model::prelude::*,
};

const BUILDER_OPTIONS: OptionTable =
    &[("use_index", "[false]"), ("write_mode", r#"["auto", "rewrite_rows", "rewrite_columns"]"#)];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MergeInsertCall {
    pub method: MergeMethod,
    /// The join keys. Without any, Lance uses the declared primary key.
    pub columns: Vec<FieldPath>,
    pub rows: SourceRows,
    /// Makes the source's values differ from those of the target rows with the same seeds.
    pub revision: u16,
    pub matched: MatchedClause,
    pub condition: Option<SqlFilter>,
    pub inserts: bool,
    pub deletes_by_source: bool,
    pub filter: Option<SqlFilter>,
}

choice_enum! {
    pub enum MergeMethod {
        Execute,
        ExecuteUncommitted,
        ExecuteBatches,
        ExecuteUncommittedBatches,
        ExecuteReplayable,
        DatasetSource,
        /// Runs the plan without committing it.
        Analyze,
    }
}

choice_enum! {
    pub enum MatchedClause {
        Update,
        Keep,
        Delete,
        Fail,
    }
}

impl CallDefinition for MergeInsertCall {
    const WEIGHT: u32 = 12;
    const OPTIONS: &'static [OptionTable] =
        &[BUILDER_OPTIONS, RETRY_OPTIONS, VERSION_OPTION, BASE_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[BUILDER_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        use MatchedClause::*;
        let key = generator.choose_column(|column| column.path == ["id"]).map(|column| column.path);
        let mut columns = match key {
            Some(key) if generator.draw_percent(55) => vec![key],
            _ if generator.draw_percent(70) => vec![generator.choose_sql_column()?.path],
            _ => generator.draw_list(2..=2, |it| Some(it.choose_sql_column()?.path)),
        };
        columns.dedup();
        if generator.draw_percent(8) {
            columns.clear();
        }
        let mut rows = SourceRows::generate(generator, 60);
        rows.omitted.retain(|path| !columns.iter().any(|key| key.starts_with(path)));
        let matched =
            generator.choose(&[Update, Update, Update, Update, Update, Update, Keep, Delete, Fail]);
        let deletes_by_source = generator.draw_percent(15);
        Some(Self {
            method: if generator.draw_percent(50) {
                MergeMethod::Execute
            } else {
                generator.choose_variant()
            },
            columns,
            rows,
            revision: generator.draw_in(0..=3) as u16,
            matched,
            condition: generator.draw_optional(
                if matched == Update { 35 } else { 0 },
                SqlFilter::generate_merge_condition,
            ),
            inserts: matched == Keep || generator.draw_percent(50),
            deletes_by_source,
            filter: generator
                .draw_optional(if deletes_by_source { 80 } else { 0 }, SqlFilter::generate),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, state) = (context.handle, context.state);
        let mut keys = self.columns.clone();
        keys.push(vec!["id".to_owned()]);
        let rows = self.rows.create_rows(
            &state.contents.schema,
            state.get_null_policy(),
            self.revision,
            &keys,
        );
        let (builder, data) = (self.render_builder(context)?, self.rows.render(&rows));
        let render_uncommitted = |call: String| {
            format!(
                "transaction, result = {builder}.{call}\n{ds} = LanceDataset.commit({ds}, transaction)"
            )
        };
        // The Rust methods do not move the Python handle.
        let render_direct =
            |call: String| format!("result = {builder}.{call}\n{ds}.checkout_latest()");
        let source = match self.method {
            MergeMethod::Execute if self.rows.streamed => {
                format!(
                    "result = {builder}.execute({data}, schema={})",
                    render_schema(&rows.schema)
                )
            }
            MergeMethod::Execute => format!("result = {builder}.execute({data})"),
            MergeMethod::DatasetSource => {
                format!("result = {builder}.execute(lance.write_dataset({data}, \"memory://\"))")
            }
            MergeMethod::ExecuteUncommitted => {
                render_uncommitted(format!("execute_uncommitted({data}, schema=None)"))
            }
            MergeMethod::ExecuteUncommittedBatches => render_uncommitted(format!(
                "execute_uncommitted_batches(pa.table({data}).to_reader())"
            )),
            MergeMethod::ExecuteBatches => {
                render_direct(format!("execute_batches(pa.table({data}).to_reader())"))
            }
            MergeMethod::ExecuteReplayable => {
                format!("source = pa.table({data})\n")
                    + &render_direct(
                        "execute_replayable(source.schema, source.to_reader)".to_owned(),
                    )
            }
            MergeMethod::Analyze => {
                let source = format!(
                    "builder, source = {builder}, pa.table({data})\n\
                     builder.explain_plan(source.schema, verbose=True)\n\
                     builder.analyze_plan(source, schema=source.schema)\n\
                     builder.analyze_plan_report(source, schema=source.schema)\n\
                     builder.analyze_plan_batches(source.to_reader())\n\
                     builder.analyze_plan_replayable(source.schema, source.to_reader)"
                );
                return WritePlan::new(source, WriteEffect::Unchanged)
                    .allow_any_rejection()
                    .into_step();
            }
        };
        let deletes = self.deletes_by_source || self.matched == MatchedClause::Delete;
        let columns = rows.schema.fields().iter().map(|field| vec![field.name().clone()]);
        let frame = WriteFrame {
            rows: match (self.inserts, deletes) {
                (false, false) => RowChange::None,
                (true, false) => RowChange::Insertion,
                (false, true) => RowChange::Deletion,
                (true, true) => RowChange::Any,
            },
            columns: columns.filter(|_| self.matched == MatchedClause::Update).collect(),
            joins_on_primary_key: self.columns.is_empty()
                || self.columns == list_primary_key(state.get_fields()),
            ..WriteFrame::default()
        };
        let plan = WritePlan::new(source, WriteEffect::Changed(frame));
        match self.count_new_keys(context, &rows).filter(|_| self.inserts && !deletes) {
            Some(count) => plan.with_postcondition(
                format!("{ds}.count_rows()"),
                (context.get_row_count() + count).to_string(),
            ),
            None => plan,
        }
        .into_step()
    }
}

impl MergeInsertCall {
    /// Counts the source rows whose key the table lacks, if equal keys are simply identical values.
    /// The reference table would share a join that never matches.
    fn count_new_keys(&self, context: &PlanContext, source: &RowSet) -> Option<usize> {
        let [key] = &self.columns[..] else { return None };
        let field = find_field(source.schema.fields(), key).filter(|_| key.len() == 1)?;
        let family = Family::of(&field);
        let is_exact = family == Family::Json || family.is_ordered() && family != Family::Float;
        if !is_exact || context.is_stale() || context.state.get_null_policy() == NullPolicy::None {
            return None;
        }
        let fields = [field].into();
        let (keys, old_keys) =
            (source.project(&fields).rows, context.state.contents.project(&fields).rows);
        let is_plain = keys.iter().all_unique() && keys.iter().all(|key| key[0] != Value::Null);
        is_plain.then(|| keys.iter().filter(|key| !old_keys.contains(key)).count())
    }

    fn render_builder(&self, context: &PlanContext) -> Option<String> {
        let fields = context.get_fields();
        let mut builder = format!(
            "{}.merge_insert({})",
            context.handle,
            context.render_projection(&self.columns)?
        );
        builder += &match (self.matched, &self.condition) {
            (MatchedClause::Update, Some(condition)) => {
                format!(".when_matched_update_all({})", condition.render_merge_condition(fields)?)
            }
            (MatchedClause::Update, None) => ".when_matched_update_all()".to_owned(),
            (MatchedClause::Keep, _) => String::new(),
            (MatchedClause::Delete, _) => ".when_matched_delete()".to_owned(),
            (MatchedClause::Fail, _) => ".when_matched_fail()".to_owned(),
        };
        if self.inserts {
            builder += ".when_not_matched_insert_all()";
        }
        if self.deletes_by_source {
            let filter =
                self.filter.as_ref().map_or(Some(String::new()), |it| it.render(fields))?;
            builder += &format!(".when_not_matched_by_source_delete({filter})");
        }
        for table in [BUILDER_OPTIONS, RETRY_OPTIONS, VERSION_OPTION] {
            builder += &context.options.render_builder_calls(table);
        }
        Some(builder + &render_base_options(context, KeywordOptions::render_builder_calls))
    }
}
