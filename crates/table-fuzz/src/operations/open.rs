//! Opens the actor's handle at the latest version of a branch.

use super::prelude::*;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Open {
    /// Branch 0 is the main branch, and each new branch or clone takes the next number. The default
    /// is the branch of the primary actor.
    #[serde(skip_serializing_if = "is_default")]
    pub branch: Option<usize>,
    /// Without a new session, the handle shares the caches of the primary actor.
    #[serde(skip_serializing_if = "is_default")]
    pub new_session: bool,
}

fn generate_checkout(generator: &mut Generator) -> Applicable {
    let branch = Some(generator.choices.draw_below(generator.branch_count));
    generator.push_as(PRIMARY_ACTOR, Open { branch, new_session: false })
}

fn generate_reopen(generator: &mut Generator) -> Applicable {
    generator.push_as(PRIMARY_ACTOR, Open { branch: None, new_session: true })
}

impl Definition for Open {
    fn list_actions() -> Vec<Action> {
        vec![
            Action::new("checkout_branch", generate_checkout),
            Action::new("reopen", generate_reopen).with_frequency(&[Compaction], Quarter, 2),
        ]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::NONE
    }

    fn shrink(&self, _: &ShrinkContext) -> Vec<Operation> {
        vec![Self { branch: self.branch, new_session: false }.into()]
    }
}
