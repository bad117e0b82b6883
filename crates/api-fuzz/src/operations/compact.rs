//! Rewrites data files. A table that Lance has accepted must be compactable.

use crate::model::prelude::*;

const COMPACTION_OPTIONS: OptionTable = &[
    ("target_rows_per_fragment", "[2, 5, 16]"),
    ("max_rows_per_group", "[1, 3]"),
    ("max_bytes_per_file", "[4096, 1000000]"),
    ("min_bytes_per_file", "[1, 4096]"),
    ("materialize_deletions", "[true, false]"),
    ("materialize_deletions_threshold", "[0.0, 0.5]"),
    ("defer_index_remap", "[true]"),
    ("num_threads", "[1, 3]"),
    ("batch_size", "[1, 3]"),
    (
        "compaction_mode",
        r#"["reencode", "try_binary_copy", "try_binary_copy", "force_binary_copy"]"#,
    ),
    ("binary_copy_read_batch_bytes", "[1, 128]"),
    ("max_source_fragments", "[2, 3]"),
    ("max_source_rows", "[4, 12]"),
    ("max_source_bytes", "[3000]"),
    ("source_budget_mode", r#"["hard", "soft"]"#),
    ("excluded_fragment_ids", "[[0], [1, 1, 99]]"),
    ("data_storage_version", r#"["2.0", "2.1", "2.2"]"#),
    ("max_data_files_per_fragment", "[1, 2]"),
    ("scope", r#"["rewrite_fragments", "repack_columns", "all"]"#),
    ("data_cache_bytes", "[0, 64]"),
];
const ALLOWED_ERRORS: &[&str] = &[
    // A deferred remap needs row ids that are addresses.
    "Cannot compact with defer_index_remap",
    // From 15.0.0, it excludes an eager one until every index has caught up.
    "Cannot eagerly compact while",
    // `force_binary_copy` is documented to fail on fragments that cannot be copied.
    "binary copy is not supported",
    "binary copy target is",
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CompactCall {
    pub method: CompactMethod,
}

choice_enum! {
    pub enum CompactMethod {
        CompactFiles,
        /// Plans, executes and commits in three calls.
        Distributed,
    }
}

impl CallDefinition for CompactCall {
    const WEIGHT: u32 = 10;
    const OPTIONS: &'static [OptionTable] = &[COMPACTION_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let is_distributed = generator.draw_percent(15);
        Some(Self {
            method: if is_distributed {
                CompactMethod::Distributed
            } else {
                CompactMethod::CompactFiles
            },
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, options) = (context.handle, context.options);
        let source = match self.method {
            CompactMethod::CompactFiles => {
                format!("{ds}.optimize.compact_files({})", options.render_alone(COMPACTION_OPTIONS))
            }
            CompactMethod::Distributed => format!(
                "tasks = Compaction.plan({ds}, {}).tasks\nCompaction.commit({ds}, [task.execute({ds}) for task in tasks])",
                options.render_dictionary(COMPACTION_OPTIONS)
            ),
        };
        let plan = WritePlan::new(source, WriteEffect::Unchanged).allow_errors(ALLOWED_ERRORS);
        // The caller may have chosen a file version that cannot store the table's values.
        let is_downgrade = options
            .get("data_storage_version")
            .and_then(|it| it.as_str())
            .is_some_and(|version| *version < *context.state.file_version);
        if is_downgrade { plan.allow_any_rejection() } else { plan }.into_step()
    }
}
