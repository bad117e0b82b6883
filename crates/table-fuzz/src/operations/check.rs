//! Validates the actor's version, and runs the probe queries of each of its indexes.

use super::prelude::*;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Reads through the actor's own handle instead of one with empty caches.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warm: bool,
}

impl Definition for Check {
    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::NONE
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![Self { warm: false }.into()]
    }
}
