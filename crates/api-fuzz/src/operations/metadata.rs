//! Changes the configuration, or the metadata of the table, its schema or a field.

use crate::model::prelude::*;

const UPDATE_OPTIONS: OptionTable = &[("replace", "[true]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MetadataCall {
    pub method: MetadataMethod,
    pub column: FieldPath,
    /// Selects the key and the value. One value in three removes the key.
    pub class: u16,
}

choice_enum! {
    pub enum MetadataMethod {
        UpdateFieldMetadata,
        UpdateConfig,
        UpdateMetadata,
        UpdateSchemaMetadata,
        ReplaceFieldMetadata,
        ReplaceSchemaMetadata,
        DeleteConfigKeys,
        CommitUpdateConfig,
    }
}

impl CallDefinition for MetadataCall {
    const WEIGHT: u32 = 4;
    const OPTIONS: &'static [OptionTable] = &[UPDATE_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let column = generator.choose_column(|_| true)?.path;
        generator.focus.push(column.clone());
        Some(Self { method: generator.choose_variant(), column, class: generator.draw_class() })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        use MetadataMethod::*;
        let (key, value) =
            (format!("\"key{}\"", self.class % 2), format!("\"value{}\"", self.class));
        let replacement = format!("{{{key}: {value}}}");
        let update =
            if self.class % 3 == 2 { format!("{{{key}: None}}") } else { replacement.clone() };
        let (ds, options) = (context.handle, context.options.render(UPDATE_OPTIONS));
        let source = match self.method {
            UpdateConfig => format!("{ds}.update_config({update}{options})"),
            UpdateMetadata => format!("{ds}.update_metadata({update}{options})"),
            UpdateSchemaMetadata => format!("{ds}.update_schema_metadata({update}{options})"),
            UpdateFieldMetadata => {
                format!(
                    "{ds}.update_field_metadata({{{}: {update}}}{options})",
                    context.render_column(&self.column)?
                )
            }
            ReplaceFieldMetadata => {
                format!(
                    "{ds}.replace_field_metadata({}, {replacement})",
                    context.render_column(&self.column)?
                )
            }
            ReplaceSchemaMetadata => format!("{ds}.replace_schema_metadata({replacement})"),
            DeleteConfigKeys => format!("{ds}.delete_config_keys([{key}])"),
            CommitUpdateConfig => context.render_commit(&format!(
                "UpdateConfig(LanceOperation.UpdateMap({update}{options}))"
            )),
        };
        WritePlan::change_columns(source, Vec::new()).into_step()
    }
}
