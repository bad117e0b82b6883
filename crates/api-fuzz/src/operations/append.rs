//! Appends rows, which may lack columns.

use crate::{data::python::render_schema, model::prelude::*};

pub const FILE_OPTIONS: OptionTable = &[
    ("max_rows_per_file", "[1, 2, 3, 7]"),
    ("max_rows_per_group", "[1, 2, 5]"),
    ("max_bytes_per_file", "[1, 4096]"),
];
pub const WRITE_OPTIONS: OptionTable = &[
    ("data_cache_bytes", "[0, 64]"),
    ("max_page_bytes", "[64, 4096]"),
    ("commit_message", r#"["message"]"#),
    ("transaction_properties", r#"[{"key0": "a"}]"#),
    ("commit_lock", r#"["$lock"]"#),
    ("progress", r#"["$progress"]"#),
    ("storage_options", "[{}]"),
    ("base_store_params", "[{}]"),
    ("external_blob_mode", r#"["ingest"]"#),
    ("allow_external_blob_outside_bases", "[true]"),
    ("blob_pack_file_size_threshold", "[4]"),
];
/// Writes files of another version than the table's default.
pub const VERSION_OPTION: OptionTable = &[("data_storage_version", r#"["2.0", "2.1", "2.2"]"#)];
/// Applies only to a table that has the extra base.
pub const BASE_OPTIONS: OptionTable =
    &[("target_bases", r#"[["base"]]"#), ("target_all_bases", "[true]")];
const FRAGMENT_OPTIONS: OptionTable = &[
    ("max_rows_per_group", "[2]"),
    ("progress", r#"["$progress"]"#),
    ("storage_options", "[{}]"),
    ("session", r#"["$session"]"#),
    ("fragment_id", "[0]"),
    ("use_legacy_format", "[null]"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AppendCall {
    pub method: AppendMethod,
    pub rows: SourceRows,
}

choice_enum! {
    pub enum AppendMethod {
        Insert,
        WriteDataset,
        WriteFragments,
        CreateFragment,
        CommitBatch,
        /// Commits a version outside the table's history.
        Detached,
    }
}

/// Renders [`BASE_OPTIONS`] with `render`, if the table has the base.
pub fn render_base_options(
    context: &PlanContext,
    render: impl Fn(&KeywordOptions, OptionTable) -> String,
) -> String {
    let table =
        if context.options.contains("target_bases") { &BASE_OPTIONS[..1] } else { BASE_OPTIONS };
    let has_base = context.state.has_bases && !context.is_reference;
    if has_base { render(context.options, table) } else { String::new() }
}

impl CallDefinition for AppendCall {
    const WEIGHT: u32 = 12;
    const OPTIONS: &'static [OptionTable] = &[
        FILE_OPTIONS,
        WRITE_OPTIONS,
        VERSION_OPTION,
        BASE_OPTIONS,
        FRAGMENT_OPTIONS,
        PlanContext::COMMIT_OPTIONS,
    ];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[FILE_OPTIONS, WRITE_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self { method: generator.choose_variant(), rows: SourceRows::generate(generator, 5) })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, options, rows) =
            (context.handle, context.options, context.create_rows(&self.rows));
        let (data, version) = (self.rows.render(&rows), options.render(VERSION_OPTION));
        let schema =
            if self.rows.streamed { render_schema(&rows.schema) } else { "None".to_owned() };
        let file_options = options.render(FILE_OPTIONS) + &version;
        let write_options =
            options.render(WRITE_OPTIONS) + &render_base_options(context, KeywordOptions::render);
        let fragments = format!("fragments = write_fragments({data}, {ds}{file_options})\n");
        let source = match self.method {
            AppendMethod::Insert => format!("{ds}.insert({data}{file_options}{write_options})"),
            AppendMethod::WriteDataset => format!(
                "{ds} = lance.write_dataset({data}, {ds}, schema={schema}, mode=\"append\"{file_options}{write_options})"
            ),
            AppendMethod::WriteFragments => fragments + &context.render_commit("Append(fragments)"),
            // A branch has no URI of its own to pass.
            AppendMethod::CreateFragment if context.get_table().branch.is_some() => return None,
            AppendMethod::CreateFragment => format!(
                "fragment = LanceFragment.create({ds}.uri, {data}, schema={schema}, mode=\"append\"{version}{})\n{}",
                options.render(FRAGMENT_OPTIONS),
                context.render_commit("Append([fragment])"),
            ),
            AppendMethod::CommitBatch => format!(
                "{fragments}transactions = [lance.Transaction({ds}.version, LanceOperation.Append([it])) for it in fragments]\n\
                 {ds} = LanceDataset.commit_batch({ds}, transactions, detached=False{})[\"dataset\"]",
                options.render(PlanContext::COMMIT_OPTIONS),
            ),
            AppendMethod::Detached => {
                let source = format!(
                    "{fragments}detached = LanceDataset.commit({ds}, LanceOperation.Append(fragments), {ds}.version, \
                     detached=True, commit_message=\"message\", enable_stable_row_ids={ds}.has_stable_row_ids)"
                );
                let row_count = context.get_row_count() + rows.rows.len();
                return WritePlan::new(source, WriteEffect::Unchanged)
                    .allow_any_rejection()
                    .with_postcondition("detached.count_rows()".to_owned(), row_count.to_string())
                    .into_step();
            }
        };
        let frame = WriteFrame {
            rows: RowChange::Insertion,
            written_rows: Some(rows),
            ..WriteFrame::default()
        };
        WritePlan::new(source, WriteEffect::Changed(frame)).into_step()
    }
}
