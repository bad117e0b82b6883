//! Overwrites one column in place, through the fragments' own methods.

use std::sync::Arc;

use arrow_schema::Schema;

use crate::{
    data::{RowSet, create_cell, python::render_table},
    model::prelude::*,
};

const JOIN_OPTIONS: OptionTable = &[
    ("strategy", r#"["hash", "sort_merge"]"#),
    ("right_on", r#"["_rowaddr"]"#),
    ("schema", "[null]"),
    ("max_hash_rows", "[1]"),
    ("max_hash_bytes", "[1000000]"),
    ("external_memory_pool_bytes", "[100000000]"),
    ("max_temp_directory_bytes", "[100000000]"),
];
const STREAM_OPTIONS: OptionTable = &[("batch_size", "[1, 3]"), ("schema", "[null]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PatchCall {
    pub method: PatchMethod,
    pub column: FieldPath,
    /// The row seed of the new value.
    pub class: u16,
    pub filter: Option<SqlFilter>,
}

choice_enum! {
    pub enum PatchMethod {
        UpdateColumns,
        UpdateColumnsFromStream,
        Overlay,
    }
}

impl CallDefinition for PatchCall {
    const WEIGHT: u32 = 5;
    const OPTIONS: &'static [OptionTable] =
        &[JOIN_OPTIONS, STREAM_OPTIONS, PlanContext::COMMIT_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[JOIN_OPTIONS, STREAM_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, options: &mut KeywordOptions) -> Option<Self> {
        // Lance takes these two only together.
        if options.contains("max_hash_rows") || options.contains("max_hash_bytes") {
            options.insert("max_hash_rows", 1);
            options.insert("max_hash_bytes", 1_000_000);
        }
        let method = generator.choose_variant();
        let filter_percent = if method == PatchMethod::UpdateColumnsFromStream { 0 } else { 90 };
        Some(Self {
            method,
            column: generator.choose_column(|column| column.is_top_level())?.path,
            class: generator.draw_class(),
            filter: generator.draw_optional(filter_percent, SqlFilter::generate),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, fields, options) = (context.handle, context.get_fields(), context.options);
        let field = find_field(fields, &self.column).filter(|_| context.get_row_count() > 0)?;
        let value = create_cell(&field, self.class, context.state.get_null_policy());
        let row = render_table(&RowSet {
            schema: Arc::new(Schema::new([field])),
            rows: vec![vec![value]],
        });
        let filter = match &self.filter {
            Some(_) if self.method == PatchMethod::UpdateColumnsFromStream => return None,
            Some(filter) => filter.render(fields)?,
            None => "None".to_owned(),
        };
        let patch = format!("create_patch(it, {filter}, {row})");
        let call = match self.method {
            PatchMethod::UpdateColumns => {
                format!(
                    "it.update_columns({patch}, \"_rowaddr\", with_offsets=True{})",
                    options.render(JOIN_OPTIONS)
                )
            }
            PatchMethod::UpdateColumnsFromStream => {
                format!(
                    "it.update_columns_from_stream({patch}, with_offsets=True{})",
                    options.render(STREAM_OPTIONS)
                )
            }
            PatchMethod::Overlay => format!("write_overlay(it, {patch})"),
        };
        let operation = match self.method {
            PatchMethod::Overlay => "DataOverlay([it for it in patches if it])",
            // A fragment without a matching row is not rewritten, and lists no field.
            _ => {
                "Update(updated_fragments=[it[0] for it in patches if it[1]], fields_modified=max(it[1] for it in patches), \
                  update_mode=\"rewrite_columns\", updated_fragment_offsets={it[0].id: it[2] for it in patches if it[1]})"
            }
        };
        let source = format!(
            "patches = [{call} for it in {ds}.get_fragments()]\n{}",
            context.render_commit(operation)
        );
        let frame = WriteFrame {
            columns: vec![self.column.clone()],
            is_blind: true,
            ..WriteFrame::default()
        };
        WritePlan::new(source, WriteEffect::Changed(frame)).into_step()
    }
}
