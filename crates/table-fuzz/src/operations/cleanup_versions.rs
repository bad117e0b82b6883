//! `cleanup_old_versions`, which keeps only the latest and the tagged versions of a branch.

use super::{create_tag::CreateTag, prelude::*};

const REMOVED_VERSIONS: &str = "old_versions";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CleanupVersions {}

fn generate_cleanup_versions(generator: &mut Generator) -> Applicable {
    if let Some(actor) = generator.choices.choose_any(generator.actor_snapshots.keys().copied()) {
        generator.push_as(actor, CreateTag {})?;
    }
    generator.push_as(PRIMARY_ACTOR, CleanupVersions {})
}

fn list_retained_versions(branch: &BranchState) -> Vec<u64> {
    branch.tagged_versions.iter().copied().chain([branch.latest.version]).unique().collect()
}

fn get_branch<'a>(transition: &Transition<'a>) -> &'a BranchState {
    &transition.session.branches[transition.session.actors[&transition.actor].branch]
}

impl Definition for CleanupVersions {
    fn list_actions() -> Vec<Action> {
        vec![Action::new("cleanup_versions", generate_cleanup_versions)]
    }

    fn get_write_set(&self) -> WriteSet<'_> {
        WriteSet::ROWS
    }

    fn list_events(&self) -> Vec<Event> {
        vec![Event::VersionCleanup]
    }
}

impl Write for CleanupVersions {
    fn get_prerequisite(&self, _: &Snapshot) -> Option<Read> {
        Some(metadata::list_versions())
    }

    fn create_statements(&self, context: &StepContext) -> Applicable<Vec<Statement>> {
        skip_if(context.is_handle_stale(), SkipReason::HandleStale)?;
        // Lance does not track shallow clones, so a cleanup of their source would remove their files.
        let has_clone =
            context.session.branches.iter().any(|branch| branch.latest.table_ref.table != 0);
        skip_if(has_clone, SkipReason::FilesShared)?;
        let call = Call::on(context.get_handle(), "cleanup_old_versions")
            .with_keyword("retain_versions", 1_usize)
            .with_keyword("error_if_tagged_old_versions", false);
        Ok(vec![Statement::Return(call, ResultShape::Counts(&[REMOVED_VERSIONS]))])
    }

    fn is_recorded_without_commit(&self) -> bool {
        true
    }

    fn update_session(&self, CompletedWrite { session, actor, .. }: CompletedWrite) {
        session.has_cleaned_versions = true;
        session.discard_prepared_work();
        let branch = session.actors[&actor].branch;
        let retained = list_retained_versions(&session.branches[branch]);
        for state in session.actors.values_mut().filter(|state| state.branch == branch) {
            state.snapshot.take_if(|snapshot| !retained.contains(&snapshot.version));
        }
    }

    fn list_counts(&self, transition: &Transition) -> Vec<Count> {
        let branch = get_branch(transition);
        if !branch.fork_versions.is_empty() {
            return Vec::new();
        }
        let value =
            transition.prerequisite.len().saturating_sub(list_retained_versions(branch).len());
        vec![Count { key: REMOVED_VERSIONS, value }]
    }

    /// A version from which another branch starts stays for as long as that branch uses its files.
    fn list_read_checks(&self, transition: &Transition) -> Vec<ReadCheck> {
        let branch = get_branch(transition);
        let retained = list_retained_versions(branch);
        let optional = branch
            .fork_versions
            .iter()
            .copied()
            .filter(|version| !retained.contains(version))
            .unique();
        let to_rows = |extra: Vec<u64>| retained.iter().copied().chain(extra).map(to_row).collect();
        let expected = Expected::OneOf(optional.powerset().map(to_rows).collect());
        vec![ReadCheck { symptom: Symptom::NoEffect, read: metadata::list_versions(), expected }]
    }
}
