//! Drops a field at any depth.

use crate::model::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DropColumnCall {
    pub column: FieldPath,
}

impl CallDefinition for DropColumnCall {
    const WEIGHT: u32 = 4;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let column = generator.choose_column(|column| column.path != ["id"])?.path;
        let (name, parent) = column.split_last()?;
        let siblings = generator.find_children(parent)?;
        if siblings.len() > 1 {
            siblings.retain(|field| field.name != *name);
        }
        Some(Self { column })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let source =
            format!("{}.drop_columns([{}])", context.handle, context.render_column(&self.column)?);
        WritePlan::change_columns(source, Vec::new()).into_step()
    }
}
