//! Optimizes, prewarms or drops indexes.

use crate::model::prelude::*;

const OPTIMIZE_OPTIONS: OptionTable = &[
    ("num_indices_to_merge", "[0, 0, 1, 9]"),
    ("retrain", "[true, false]"),
    ("max_rows_per_task", "[2, 8]"),
    ("max_rows_per_segment", "[2, 8]"),
    ("max_rows_to_consolidate", "[8, 100]"),
];
const PREWARM_OPTIONS: OptionTable = &[("with_position", "[true]"), ("index_segments", "[null]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaintainIndexCall {
    pub method: MaintenanceMethod,
    /// Selects the index, by its position among the names.
    pub class: u16,
}

choice_enum! {
    pub enum MaintenanceMethod {
        OptimizeAll,
        OptimizeOne,
        Prewarm,
        DropIndex,
    }
}

impl CallDefinition for MaintainIndexCall {
    const WEIGHT: u32 = 16;
    const OPTIONS: &'static [OptionTable] = &[OPTIMIZE_OPTIONS, PREWARM_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let method = if generator.draw_percent(60) {
            MaintenanceMethod::OptimizeAll
        } else {
            generator.choose_variant()
        };
        generator.has_index.then(|| Self { method, class: generator.draw_class() })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, options, indexes) = (context.handle, context.options, &context.state.indexes);
        let name =
            render_string(indexes.keys().nth(usize::from(self.class).checked_rem(indexes.len())?)?);
        let source = match self.method {
            MaintenanceMethod::OptimizeAll => {
                format!(
                    "{ds}.optimize.optimize_indices({})",
                    options.render_alone(OPTIMIZE_OPTIONS)
                )
            }
            MaintenanceMethod::OptimizeOne => {
                format!(
                    "{ds}.optimize.optimize_indices(index_names=[{name}]{})",
                    options.render(OPTIMIZE_OPTIONS)
                )
            }
            MaintenanceMethod::Prewarm => {
                format!("{ds}.prewarm_index({name}{})", options.render(PREWARM_OPTIONS))
            }
            MaintenanceMethod::DropIndex => format!("{ds}.drop_index({name})"),
        };
        let plan = WritePlan::new(source, WriteEffect::Unchanged);
        // The reference table has no index, so it accepts every optimization. Retraining and the row
        // limits are documented to fail on too few or too many rows.
        let has_limits = OPTIMIZE_OPTIONS[1..].iter().any(|(name, _)| options.contains(name));
        if has_limits { plan.allow_any_rejection() } else { plan }.into_step()
    }
}
