//! Removes old versions. The executor then reads every version that is left.

use crate::model::prelude::*;

const CLEANUP_OPTIONS: OptionTable = &[
    ("retain_versions", "[1, 2, 3]"),
    ("versions", "[[1], [2, 3], [1, 3, 99]]"),
    ("delete_unverified", "[true]"),
    ("keep_one", r#"["$keep_one"]"#),
    ("policy", "[null]"),
];
const EXPIRY_OPTIONS: OptionTable =
    &[("before_version", "[2, 4]"), ("keep_one_per", r#"[{"$seconds": 3600}]"#)];
const SHARED_OPTIONS: OptionTable =
    &[("error_if_tagged_old_versions", "[false]"), ("delete_rate_limit", "[100000]")];
const CONCURRENCY_OPTION: OptionTable = &[("delete_concurrency", "[1]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CleanupCall {
    pub method: CleanupMethod,
}

choice_enum! {
    pub enum CleanupMethod {
        CleanupOldVersions,
        ExpireVersions,
        /// Asks what a cleanup and an expiry would remove.
        Explain,
    }
}

impl CallDefinition for CleanupCall {
    const WEIGHT: u32 = 4;
    const OPTIONS: &'static [OptionTable] =
        &[CLEANUP_OPTIONS, EXPIRY_OPTIONS, SHARED_OPTIONS, CONCURRENCY_OPTION];

    fn generate(generator: &mut SwarmGenerator, options: &mut KeywordOptions) -> Option<Self> {
        if generator.draw_percent(60) {
            options.insert("error_if_tagged_old_versions", false);
        }
        let method = if generator.draw_percent(50) {
            CleanupMethod::CleanupOldVersions
        } else {
            generator.choose_variant()
        };
        Some(Self { method })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, options, table) = (context.handle, context.options, context.get_table());
        let render_arguments = |table| {
            format!("timedelta(0){}{}", options.render(table), options.render(SHARED_OPTIONS))
        };
        let (cleanup, expiry) =
            (render_arguments(CLEANUP_OPTIONS), render_arguments(EXPIRY_OPTIONS));
        let create_plan =
            |source| WritePlan::new(source, WriteEffect::Unchanged).allow_any_rejection();
        match self.method {
            CleanupMethod::CleanupOldVersions => {
                let source = format!(
                    "{ds}.cleanup_old_versions({cleanup}{})",
                    options.render(CONCURRENCY_OPTION)
                );
                // A branch keeps files of its parent alive, and a stale handle may not know them.
                if context.tables.len() > 1 || context.is_stale() {
                    return create_plan(source).into_step();
                }
                let referenced = format!("list_referenced_files({})", table.render_open(None));
                create_plan(format!("files = {referenced}\n{source}")).with_postcondition(
                    "[path for path in files if os.path.exists(path)]".to_owned(),
                    referenced,
                )
            }
            CleanupMethod::ExpireVersions => create_plan(format!("{ds}.expire_versions({expiry})")),
            CleanupMethod::Explain => create_plan(format!(
                "version_count = len({ds}.versions())\n\
                 {ds}.explain_cleanup_old_versions({cleanup}, include_files=True, max_files=2)\n\
                 {ds}.explain_expire_versions({expiry})"
            ))
            .with_postcondition(format!("len({ds}.versions())"), "version_count"),
        }
        .into_step()
    }
}
