//! Creates the table. A later step of this kind drops it first, and leaves other handles open.

use arrow_schema::Schema;

use super::append::{FILE_OPTIONS, WRITE_OPTIONS};
use crate::{
    data::{FieldSpec, NullPolicy, to_arrow_fields},
    model::prelude::*,
};

const FILE_VERSION: &str = "data_storage_version";
/// Each file version with its weight.
const FILE_VERSIONS: &[(&str, u32)] =
    &[("2.2", 9), ("2.1", 4), ("2.0", 4), ("next", 2), ("legacy", 1)];
/// The cases with an extra base are among those that enable the option that writes to it.
const BASE_PERCENT: u64 = 8;
const TABLE_OPTIONS: OptionTable = &[
    (FILE_VERSION, r#"["2.2"]"#),
    ("enable_stable_row_ids", "[true]"),
    ("enable_v2_manifest_paths", "[false]"),
    ("initial_bases", "[null]"),
    ("use_legacy_format", "[null]"),
    ("auto_cleanup_options", r#"[{"interval": 3, "older_than_seconds": 3600}]"#),
    ("session", r#"["$session"]"#),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CreateCall {
    pub fields: Vec<FieldSpec>,
    pub rows: SourceRows,
}

impl CallDefinition for CreateCall {
    const WEIGHT: u32 = 1;
    const OPTIONS: &'static [OptionTable] = &[TABLE_OPTIONS, FILE_OPTIONS, WRITE_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, options: &mut KeywordOptions) -> Option<Self> {
        generator.file_version =
            generator.choose_weighted(FILE_VERSIONS, |_, (_, weight)| *weight)?.0;
        options.insert(FILE_VERSION, generator.file_version);
        if generator.draw_percent(35) {
            options.insert("enable_stable_row_ids", true);
        }
        if generator.is_enabled("target_bases", BASE_PERCENT) {
            options.insert("initial_bases", "$bases");
        }
        if generator.draw_percent(40) {
            options.insert("max_rows_per_file", generator.draw_in(1..=8));
        }
        if generator.fields.is_empty() || generator.draw_percent(50) {
            generator.fields = generator.generate_schema();
        }
        let rows = SourceRows::generate(generator, 0);
        if rows.seeds.len() > SourceRows::LARGE_ROW_COUNT / 2
            && options.contains("max_rows_per_file")
        {
            options.insert("max_rows_per_file", SourceRows::LARGE_ROW_COUNT / 3);
        }
        Some(Self { fields: generator.fields.clone(), rows })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let mut plan = self.create_first_plan(context.handle, context.options);
        plan.source
            .insert_str(0, "LanceDataset.drop(uri, storage_options={}, ignore_not_found=True)\n");
        plan.into_step()
    }
}

impl CreateCall {
    pub fn create_first_plan(&self, handle: &str, options: &KeywordOptions) -> WritePlan {
        let file_version = options.get(FILE_VERSION).and_then(|it| it.as_str());
        let nulls = NullPolicy::of_file_version(file_version.unwrap_or_default());
        let rows =
            self.rows.create_rows(&Schema::new(to_arrow_fields(&self.fields)), nulls, 0, &[]);
        let options: String = Self::OPTIONS.iter().map(|table| options.render(table)).collect();
        let source =
            format!("{handle} = lance.write_dataset({}, uri{options})", self.rows.render(&rows));
        WritePlan::new(source, WriteEffect::Created(rows)).allow_any_rejection()
    }
}
