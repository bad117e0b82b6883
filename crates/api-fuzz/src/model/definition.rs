//! The interface of an operation or a query.

use super::{PlanContext, StepPlan};
use crate::{
    arguments::{KeywordOptions, OptionTable},
    generate::SwarmGenerator,
};

pub trait CallDefinition: Sized {
    /// Its weight relative to the other operations, or to the other queries.
    const WEIGHT: u32;
    /// The keyword arguments that the generator adds at random.
    const OPTIONS: &'static [OptionTable] = &[];
    /// Those among them that must change no result. The reference table runs without them.
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[];

    /// Returns `None` if the schema has no fitting column. It may adjust the drawn `options`.
    fn generate(generator: &mut SwarmGenerator, options: &mut KeywordOptions) -> Option<Self>;

    /// Returns `None` if the step does not apply to the table as it is.
    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan>;
}
