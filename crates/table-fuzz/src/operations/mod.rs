//! The operations of a case. Each is one file, which the registry below lists.
//!
//! A step refers to a column by its declared name, whatever it has been renamed to.

mod action;
pub mod add_column;
pub mod alter_column;
pub mod append;
pub mod check;
pub mod cleanup_reuse_index;
pub mod cleanup_versions;
pub mod commit_plan;
pub mod commit_segments;
pub mod compact;
pub mod compaction;
pub mod create_branch;
pub mod create_index;
pub mod create_tag;
mod definition;
pub mod delete;
pub mod drain_reuse_index;
pub mod drop_column;
pub mod drop_index;
pub mod execute_plan;
mod indexing;
pub mod merge_insert;
pub mod open;
pub mod optimize_indices;
pub mod overwrite;
pub mod patch;
pub mod plan_compaction;
mod prelude;
pub mod prewarm;
pub mod query;
pub mod recreate;
pub mod remap_index;
pub mod restore;
mod sequence;
pub mod shallow_clone;
pub mod stage_segments;
pub mod start_tagged_reuse_index;
pub mod update;
mod write;

use std::ops::{Deref, DerefMut};

pub use action::Action;
pub use definition::{Definition, Effect, ShrinkContext, Step};
pub use sequence::{Generator, Sequence};
use serde::{Deserialize, Serialize};
pub use write::{CompletedWrite, StepContext, Write};

macro_rules! registry {
    (writes { $($write:ident($write_type:ty),)* } others { $($other:ident($other_type:ty),)* }) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[derive(strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Operation {
            $($write($write_type),)*
            $($other($other_type),)*
        }

        impl Operation {
            pub fn as_write(&self) -> Option<&dyn Write> {
                match self {
                    $(Self::$write(operation) => Some(operation),)*
                    $(Self::$other(_) => None,)*
                }
            }
        }

        registry!(@dispatch $($write($write_type),)* $($other($other_type),)*);
    };
    (@dispatch $($variant:ident($definition:ty),)*) => {
        impl Operation {
            /// Lists the generator's actions for all operations.
            pub fn list_actions() -> Vec<Action> {
                [$(<$definition>::list_actions(),)*].concat()
            }
        }

        impl Deref for Operation {
            type Target = dyn Definition;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$variant(operation) => operation,)*
                }
            }
        }

        impl DerefMut for Operation {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $(Self::$variant(operation) => operation,)*
                }
            }
        }

        $(impl From<$definition> for Operation {
            fn from(operation: $definition) -> Self {
                Self::$variant(operation)
            }
        })*
    };
}

registry! {
    writes {
        Append(append::Append),
        Delete(delete::Delete),
        Update(update::Update),
        MergeInsert(merge_insert::MergeInsert),
        Overwrite(overwrite::Overwrite),
        Recreate(recreate::Recreate),
        Restore(restore::Restore),
        AddColumn(add_column::AddColumn),
        DropColumn(drop_column::DropColumn),
        AlterColumn(alter_column::AlterColumn),
        Patch(patch::Patch),
        CreateIndex(create_index::CreateIndex),
        DropIndex(drop_index::DropIndex),
        OptimizeIndices(optimize_indices::OptimizeIndices),
        StageSegments(stage_segments::StageSegments),
        CommitSegments(commit_segments::CommitSegments),
        Prewarm(prewarm::Prewarm),
        RemapIndex(remap_index::RemapIndex),
        CleanupReuseIndex(cleanup_reuse_index::CleanupReuseIndex),
        StartTaggedReuseIndex(start_tagged_reuse_index::StartTaggedReuseIndex),
        Compact(compact::Compact),
        PlanCompaction(plan_compaction::PlanCompaction),
        ExecutePlan(execute_plan::ExecutePlan),
        CommitPlan(commit_plan::CommitPlan),
        CreateBranch(create_branch::CreateBranch),
        ShallowClone(shallow_clone::ShallowClone),
        CreateTag(create_tag::CreateTag),
        CleanupVersions(cleanup_versions::CleanupVersions),
    }
    // The executor has a method for each of these, since they are no single write.
    others {
        Open(open::Open),
        DrainReuseIndex(drain_reuse_index::DrainReuseIndex),
        Check(check::Check),
        Query(query::RunQuery),
    }
}

impl Operation {
    pub fn get_name(&self) -> &'static str {
        self.into()
    }
}
