//! Moves a handle to the latest version or to an earlier one.

use crate::model::prelude::*;

const DATASET_OPTIONS: OptionTable = &[
    ("block_size", "[64, 65536]"),
    ("commit_lock", r#"["$lock"]"#),
    ("index_cache_size", "[0]"),
    ("index_cache_size_bytes", "[0, 2000]"),
    ("metadata_cache_size_bytes", "[0, 2000]"),
    ("storage_options", "[{}]"),
    ("base_store_params", "[{}]"),
    ("default_scan_options", r#"[{"batch_size": 2}]"#),
    ("read_params", r#"[{"validate_on_decode": true}, {"cache_repetition_index": true}]"#),
    ("session", r#"["$session"]"#),
    ("asof", "[null]"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OpenCall {
    pub method: OpenMethod,
    /// How many commits before the latest the version is.
    pub age: usize,
}

choice_enum! {
    pub enum OpenMethod {
        Dataset,
        CheckoutLatest,
        CheckoutVersion,
        Pickle,
    }
}

impl CallDefinition for OpenCall {
    const WEIGHT: u32 = 3;
    const OPTIONS: &'static [OptionTable] = &[DATASET_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self { method: generator.choose_variant(), age: generator.choose(&[0, 0, 0, 1, 2]) })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, table) = (context.handle, context.get_table());
        let (version, source_handle) = (table.get_earlier(self.age).version, context.source_handle);
        let mut table_index = context.table_index;
        let source = match self.method {
            _ if table.is_deleted => {
                table_index = context.tables.iter().rposition(|table| !table.is_deleted)?;
                format!("{ds} = {}", context.tables[table_index].render_open(None))
            }
            OpenMethod::Dataset if table.branch.is_none() => {
                let version =
                    if self.age > 0 { format!(", version={version}") } else { String::new() };
                format!(
                    "{ds} = lance.dataset({}{version}{})",
                    table.uri,
                    context.options.render(DATASET_OPTIONS)
                )
            }
            OpenMethod::Dataset => format!("{ds} = {}", table.render_open(Some(version))),
            OpenMethod::CheckoutLatest if ds == source_handle => format!("{ds}.checkout_latest()"),
            // Unpickling reopens the handle's version, which cleanup may have removed.
            OpenMethod::Pickle => {
                format!(
                    "{ds} = pickle.loads(pickle.dumps({source_handle}.checkout_version({version})))"
                )
            }
            _ => format!("{ds} = {source_handle}.checkout_version({version})"),
        };
        WritePlan::new(source, WriteEffect::Opened { table_index }).into_step()
    }
}
