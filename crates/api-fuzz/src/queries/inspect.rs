//! Reads versions, transactions, files and statistics, each in two ways that must agree.

use crate::model::{Identity, prelude::*};

macro_rules! inspections {
    ($($variant:ident: $actual:literal == $expected:literal,)*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[derive(strum::IntoStaticStr, VariantArray)]
        #[serde(rename_all = "snake_case")]
        pub enum Inspection {
            #[default]
            Validate,
            $($variant,)*
        }

        impl Inspection {
            /// Returns two Python expressions, in which `DS` stands for the handle.
            fn get_expressions(self) -> [&'static str; 2] {
                match self {
                    Self::Validate => ["[DS.validate(), *(it.validate() for it in DS.get_fragments())].count(None) - 1", "len(DS.get_fragments())"],
                    $(Self::$variant => [$actual, $expected],)*
                }
            }
        }
    };
}

inspections! {
    Versions: "[it['version'] for it in DS.version_refs()], DS.count_versions()"
        == "[it['version'] for it in DS.versions()], len(DS.versions())",
    VersionPage: "[it['version'] for it in DS.versions(offset=1, limit=2, descending=True)]"
        == "[it['version'] for it in DS.versions()][::-1][1:3]",
    OwnVersion: "DS.get_version()['version']" == "DS.version",
    Transactions: "[it and it.uuid for it in DS.get_transactions(1)]"
        == "[it and it.uuid for it in [DS.read_transaction(DS.version)]]",
    Reopen: "lance.dataset(DS.uri, DS.version).to_table([], with_row_address=True)[0].to_pylist()"
        == "DS.to_table([], with_row_address=True)[0].to_pylist()",
    FragmentIds: "sorted(DS.fragment_ids())"
        == "sorted(DS.get_fragment(it.fragment_id).fragment_id for it in DS.get_fragments())",
    FragmentCounts: "sum(it.physical_rows - it.num_deletions for it in DS.get_fragments()), DS.stats.dataset_stats()['num_deleted_rows']"
        == "DS.count_rows(), sum(it.num_deletions for it in DS.get_fragments())",
    FragmentJson: "[lance.FragmentMetadata.from_json(json.dumps(it.metadata.to_json())).to_json() for it in DS.get_fragments()]"
        == "[it.metadata.to_json() for it in DS.get_fragments()]",
    RowOffsets: "DS.to_table(['_rowoffset'], with_row_id=True, include_deleted_rows=True)[0].drop_null().to_pylist()"
        == "list(range(DS.count_rows()))",
    RowAddresses: "DS.get_row_addresses(DS.to_table([], with_row_id=True)[0]).to_pylist()"
        == "DS.to_table([], with_row_address=True)[0].to_pylist()",
    LiveAddressesAreNotRemapped: "(DS.remap_row_addrs(addresses := DS.to_table([], with_row_address=True)[0].combine_chunks()) or addresses).to_pylist()"
        == "DS.to_table([], with_row_address=True)[0].to_pylist()",
    TrackedFiles: "sorted({it['path'] for it in DS.tracked_files(min_version=1, progress=lambda *_: None).read_all().to_pylist() if it['type'] != 'transaction file' and not os.path.exists(it['base_uri'] + '/' + it['path'])})"
        == "[]",
    AllFiles: "[it['path'] for it in DS.all_files().read_all().to_pylist() if os.path.getsize(it['base_uri'] + '/' + it['path']) != it['size_bytes']]"
        == "[]",
    Indexes: "sorted({it['name'] for it in DS.list_indices()})"
        == "sorted(it.name for it in DS.describe_indices())",
    IndexStatistics: "{it['num_indexed_rows'] + it['num_unindexed_rows'] for it in [DS.index_statistics(it.name) for it in DS.describe_indices() if it.field_names]} <= {DS.count_rows()}"
        == "True",
    References: "sorted(name for name, _ in DS.tags.list_ordered('desc')), sorted(name for name, _ in DS.branches.list_ordered('asc'))"
        == "sorted(DS.tags.list()), sorted(DS.branches.list())",
    IoCounters: "DS.io_stats_incremental() and DS.io_stats_snapshot().read_iops" == "0",
    SharedSession: "DS.session().is_same_as(DS.checkout_version(DS.version).session()), sorted(set(DS.latest_storage_options() or {}) - {'user_agent'})"
        == "True, []",
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InspectRead {
    pub method: Inspection,
}

impl CallDefinition for InspectRead {
    const WEIGHT: u32 = 3;

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self { method: generator.choose_variant() })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let [actual, expected] =
            self.method.get_expressions().map(|it| it.replace("DS", context.handle));
        Some(StepPlan::Identity(Identity { actual, expected }))
    }
}
