//! The registry of operations and queries.

use serde::{Deserialize, Serialize};

use super::ApiStep;
use crate::{
    arguments::{KeywordOptions, OptionTable},
    generate::SwarmGenerator,
    model::{CallDefinition, PlanContext, StepPlan},
    operations::*,
    queries::*,
};

/// An entry of the registry.
#[derive(Clone, Copy)]
pub struct CallKind {
    pub name: &'static str,
    pub weight: u32,
    pub generate: fn(&mut SwarmGenerator) -> Option<ApiStep>,
}

macro_rules! registry {
    ($($list:ident { $($name:ident: $variant:ident($definition:ty),)* })*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(tag = "op", rename_all = "snake_case")]
        pub enum ApiCall {
            $($($variant($definition),)*)*
        }

        impl ApiCall {
            $(pub const $list: &[CallKind] = &[$(CallKind {
                name: stringify!($name),
                weight: <$definition>::WEIGHT,
                generate: |generator| {
                    let mut options = KeywordOptions::generate(generator, <$definition>::OPTIONS);
                    let call = Self::$variant(<$definition>::generate(generator, &mut options)?);
                    Some(ApiStep { handle: 0, call, options })
                },
            },)*];)*

            pub fn get_name(&self) -> &'static str {
                match self { $($(Self::$variant(_) => stringify!($name),)*)* }
            }

            pub fn list_options(&self) -> &'static [OptionTable] {
                match self { $($(Self::$variant(_) => <$definition>::OPTIONS,)*)* }
            }

            pub fn list_neutral_options(&self) -> &'static [OptionTable] {
                match self { $($(Self::$variant(_) => <$definition>::NEUTRAL_OPTIONS,)*)* }
            }

            pub fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
                match self { $($(Self::$variant(call) => call.create_plan(context),)*)* }
            }
        }
    };
}

registry! {
    OPERATIONS {
        create: Create(create::CreateCall),
        add_columns: AddColumns(add_columns::AddColumnsCall),
        alter_column: AlterColumn(alter_column::AlterColumnCall),
        append: Append(append::AppendCall),
        branch: Branch(branch::BranchCall),
        cleanup: Cleanup(cleanup::CleanupCall),
        compact: Compact(compact::CompactCall),
        configure: Configure(configure::ConfigureCall),
        create_index: CreateIndex(create_index::CreateIndexCall),
        delete: Delete(delete::DeleteCall),
        drop_column: DropColumn(drop_column::DropColumnCall),
        maintain_index: MaintainIndex(maintain_index::MaintainIndexCall),
        merge_insert: MergeInsert(merge_insert::MergeInsertCall),
        metadata: Metadata(metadata::MetadataCall),
        open: Open(open::OpenCall),
        overwrite: Overwrite(overwrite::OverwriteCall),
        patch: Patch(patch::PatchCall),
        restore: Restore(restore::RestoreCall),
        tag: Tag(tag::TagCall),
        update: Update(update::UpdateCall),
    }
    QUERIES {
        blobs: Blobs(blobs::BlobRead),
        change_feed: ChangeFeed(change_feed::ChangeFeedRead),
        inspect: Inspect(inspect::InspectRead),
        scan: Scan(scan::ScanRead),
        sql: Sql(sql::SqlRead),
        take: Take(take::TakeRead),
        text_search: TextSearch(text_search::TextSearchRead),
        vector_search: VectorSearch(vector_search::VectorSearchRead),
    }
}
