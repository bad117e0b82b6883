//! Makes an earlier version the latest.

use crate::model::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RestoreCall {
    /// How many commits before the latest the version is.
    pub age: usize,
    /// Whether it commits a `Restore` instead of calling `restore`.
    pub commits: bool,
}

impl CallDefinition for RestoreCall {
    const WEIGHT: u32 = 3;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self { age: generator.draw_in(1..=3), commits: generator.draw_percent(25) })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, state) = (context.handle, context.get_table().get_earlier(self.age));
        let source = if self.commits {
            context.render_commit(&format!("Restore({})", state.version))
        } else {
            format!(
                "earlier = {ds}.checkout_version({})\nearlier.restore()\n{ds} = earlier",
                state.version
            )
        };
        WritePlan::new(source, WriteEffect::Restored(state.clone()))
            .allow_any_rejection()
            .into_step()
    }
}
