//! Adds a column, or a child of an existing struct.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema};
use itertools::Itertools;

use crate::{
    arguments::{ExpressionForm, SqlExpression},
    data::{
        CLASS_COUNT, FieldSpec, RowSet, create_cell,
        python::{render_schema, render_table},
        retain_fields,
        sql::render_path,
    },
    model::prelude::*,
};

const BATCH_OPTIONS: OptionTable = &[("batch_size", "[1, 3]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AddColumnsCall {
    pub method: AddMethod,
    /// The struct that gets the field. If it is empty, the field is a top-level column.
    pub parent: FieldPath,
    /// The methods that compute the values use only its name.
    pub field: FieldSpec,
    /// The value, or in its `column` the copied column or the join key.
    pub expression: SqlExpression,
}

choice_enum! {
    pub enum AddMethod {
        AllNull,
        Reader,
        Sql,
        Udf,
        Join,
        FragmentSql,
        FragmentJoin,
    }
}

impl CallDefinition for AddColumnsCall {
    const WEIGHT: u32 = 8;
    const OPTIONS: &'static [OptionTable] = &[BATCH_OPTIONS, PlanContext::COMMIT_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[BATCH_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        use AddMethod::*;
        let method = generator.choose_variant();
        let parent = generator.draw_optional(
            if matches!(method, AllNull | Reader) { 70 } else { 0 },
            |generator| {
                Some(
                    generator
                        .choose_column(|it| {
                            it.family == Family::Struct && it.field.name() != "entries"
                        })?
                        .path,
                )
            },
        );
        let parent = parent.unwrap_or_default();
        let operand = match method {
            Sql | FragmentSql => generator.choose_sql_column()?,
            Join | FragmentJoin => {
                generator.choose_column(|it| it.is_top_level() && it.family.is_ordered())?
            }
            _ => generator.choose_column(|column| column.is_top_level())?,
        };
        let field = generator.generate_field(parent.len() + 1);
        let mut result = field.clone();
        if matches!(method, Sql | FragmentSql | Udf) {
            let (name, operand_parent) = operand.path.split_last()?;
            let siblings = generator.find_children(operand_parent)?;
            result = FieldSpec {
                name: result.name,
                ..siblings.iter().find(|it| it.name == *name)?.clone()
            };
        }
        generator.focus.push([&parent[..], std::slice::from_ref(&field.name)].concat());
        generator.find_children(&parent)?.push(result);
        Some(Self {
            method,
            parent,
            field,
            expression: SqlExpression::generate(generator, &operand),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, name) = (context.handle, render_string(&self.field.name));
        let (nulls, batch_size) =
            (context.state.get_null_policy(), context.options.render(BATCH_OPTIONS));
        let render_sql =
            || self.expression.render_sql(context.get_fields(), nulls).map(|it| render_string(&it));
        let render_merge = |call: String| {
            let commit = context.render_commit("Merge([it[0] for it in merged], merged[0][1])");
            let source = format!("merged = [it.{call} for it in {ds}.get_fragments()]\n{commit}");
            (context.get_row_count() > 0).then_some(source)
        };
        let source = match self.method {
            AddMethod::AllNull => {
                format!("{ds}.add_columns({})", render_schema(&self.create_schema(context)?))
            }
            AddMethod::Reader => {
                let schema = self.create_schema(context)?;
                let rows = vec![vec![create_cell(schema.field(0), self.expression.class, nulls)]];
                let row = render_table(&RowSet { schema: schema.into(), rows });
                format!(
                    "row = {row}\n{ds}.add_columns(repeat_row(row, {ds}.count_rows()), reader_schema=row.schema{batch_size})"
                )
            }
            AddMethod::Sql => {
                format!("{ds}.add_columns({{{name}: {}}}{batch_size})", render_sql()?)
            }
            AddMethod::Udf => format!(
                "{ds}.add_columns(lambda batch: pa.record_batch(batch.columns, [{name}]), read_columns={}{batch_size})",
                context.render_projection_without_blobs(std::slice::from_ref(
                    &self.expression.column
                ))?
            ),
            AddMethod::Join => format!("{ds}.merge({})", self.render_join_arguments(context)?),
            AddMethod::FragmentSql => render_merge(format!(
                "merge_columns({{{name}: {}}}, columns=None, reader_schema=None, return_cleanup=True{batch_size})",
                render_sql()?
            ))?,
            AddMethod::FragmentJoin => {
                render_merge(format!("merge({})", self.render_join_arguments(context)?))?
            }
        };
        // The reader's values make a null parent valid.
        let changed = self.parent.first().filter(|_| self.method == AddMethod::Reader);
        let plan = WritePlan::change_columns(
            source,
            changed.map(|name| vec![name.clone()]).into_iter().collect(),
        );
        let is_copy = self.method == AddMethod::Udf
            || matches!(self.method, AddMethod::Sql | AddMethod::FragmentSql)
                && self.expression.form == ExpressionForm::Copy;
        match context.render_projection_without_blobs(std::slice::from_ref(&self.expression.column))
        {
            Some(operand)
                if is_copy && self.expression.column.len() == 1 && !context.is_stale() =>
            {
                let render_values =
                    |columns: &str| format!("repr({ds}.to_table({columns})[0].to_pylist())");
                let copy = format!(
                    "[{}]",
                    render_string(&render_path(std::slice::from_ref(&self.field.name)))
                );
                plan.with_postcondition(render_values(&copy), render_values(&operand))
            }
            _ => plan,
        }
        .into_step()
    }
}

impl AddColumnsCall {
    /// Returns a schema that has only the new field and its ancestors.
    fn create_schema(&self, context: &PlanContext) -> Option<Schema> {
        let new_field = self.field.to_arrow();
        if self.parent.is_empty() {
            return Some(Schema::new(vec![new_field]));
        }
        find_field(context.get_fields(), &self.parent)
            .filter(|it| Family::of(it) == Family::Struct)?;
        let replace_children = |path: &[String], field: Field| match () {
            () if path == self.parent => {
                Some(field.with_data_type(DataType::Struct(vec![new_field.clone()].into())))
            }
            () => {
                (self.parent.starts_with(path) || path.starts_with(&self.parent)).then_some(field)
            }
        };
        let fields = retain_fields(context.get_fields(), &replace_children);
        (!fields.is_empty()).then(|| Schema::new(fields))
    }

    fn render_join_arguments(&self, context: &PlanContext) -> Option<String> {
        let (key, field) =
            (find_field(context.get_fields(), &self.expression.column)?, self.field.to_arrow());
        let nulls = context.state.get_null_policy();
        let create_row =
            |seed| vec![create_cell(&key, seed, nulls), create_cell(&field, seed, nulls)];
        let rows = (self.expression.class / 2..CLASS_COUNT).map(create_row);
        let rows = rows.unique_by(|row| row[0].clone()).collect();
        let name = render_string(key.name());
        let table =
            render_table(&RowSet { schema: Schema::new([key, Arc::new(field)]).into(), rows });
        Some(format!("{table}, {name}, right_on={name}, schema=None"))
    }
}
