//! Changes how the table is stored or maintained from now on.

use crate::model::prelude::*;

const CONFIG_KEYS: OptionTable = &[
    ("lance.deletions.inline_max_bytes", r#"["0", "1024"]"#),
    ("lance.compaction.defer_index_remap", r#"["true"]"#),
    ("lance.compaction.index_remap_mode", r#"["compact", "direct"]"#),
    ("lance.compaction.max_data_files_per_fragment", r#"["1"]"#),
];
/// The limits of the values' range are as valid as ordinary ones.
const AUTO_CLEANUP_KEYS: OptionTable =
    &[("interval", "[1, 2]"), ("older_than_seconds", "[0, 3600, 9223372036854775807]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigureCall {
    pub method: ConfigureMethod,
}

choice_enum! {
    pub enum ConfigureMethod {
        SetConfigKeys,
        InlineDeletions,
        AddBases,
        MigrateManifestPaths,
        EnableAutoCleanup,
        DisableAutoCleanup,
    }
}

impl CallDefinition for ConfigureCall {
    const WEIGHT: u32 = 3;
    const OPTIONS: &'static [OptionTable] = &[CONFIG_KEYS, AUTO_CLEANUP_KEYS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self { method: generator.choose_variant() })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, options) = (context.handle, context.options);
        let source = match self.method {
            ConfigureMethod::SetConfigKeys => {
                format!("{ds}.update_config({})", options.render_dictionary(CONFIG_KEYS))
            }
            ConfigureMethod::InlineDeletions => {
                format!(
                    "{ds}.update_config({{\"{}\": \"1024\"}})\n{ds}.optimize.inline_deletions()",
                    CONFIG_KEYS[0].0
                )
            }
            ConfigureMethod::AddBases => format!(
                "{ds}.add_bases([lance.DatasetBasePath(uri + \"-base{}\", \"base\")], transaction_properties={{}})",
                context.table_index
            ),
            ConfigureMethod::MigrateManifestPaths => format!("{ds}.migrate_manifest_paths_v2()"),
            ConfigureMethod::EnableAutoCleanup => format!(
                "{ds}.optimize.enable_auto_cleanup({{\"interval\": 1, \"older_than_seconds\": 0}} | {})",
                options.render_dictionary(AUTO_CLEANUP_KEYS)
            ),
            ConfigureMethod::DisableAutoCleanup => format!("{ds}.optimize.disable_auto_cleanup()"),
        };
        WritePlan::new(source, WriteEffect::Unchanged).allow_any_rejection().into_step()
    }
}
