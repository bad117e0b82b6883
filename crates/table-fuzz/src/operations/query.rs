//! Runs one query on the actor's version.

use super::{check::Check, prelude::*};
use crate::queries::Query;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RunQuery {
    pub query: Query,
    /// Reads through the actor's own handle instead of one with empty caches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warm: bool,
}

pub fn generate_query(generator: &mut Generator) -> Applicable {
    let query = generator.generate_query();
    generator.push(RunQuery { query, warm: generator.config.uses_warm_reads })
}

impl Definition for RunQuery {
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::NONE
    }

    fn get_arguments(&self) -> Arguments<'_> {
        Arguments {
            query: Some(&self.query),
            filter: self.query.filter.as_ref(),
            ..Default::default()
        }
    }

    fn get_arguments_mut(&mut self) -> ArgumentsMut<'_> {
        ArgumentsMut { filter: self.query.filter.as_mut(), ..Default::default() }
    }

    fn validate(&self, declarations: &Declarations) -> Validation {
        self.query.validate(declarations)
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        let mut candidates = vec![
            Check { warm: false }.into(),
            Self { query: self.query.clone(), warm: false }.into(),
        ];
        candidates.extend(
            self.query.shrink().into_iter().map(|query| Self { query, warm: self.warm }.into()),
        );
        candidates
    }
}
