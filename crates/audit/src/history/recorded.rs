//! The stored form of a fragment reuse index: inline or in a file, in version 0 or tagged.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use lance::table::format::IndexMetadata;
use lance_table::{
    format::pb::{
        FragmentReuseIndexDetails,
        fragment_reuse_index_details::{
            Content, FragmentDigest, Group, InlineContent, transition::Mapping,
        },
    },
    system_index::frag_reuse::{FRAG_REUSE_INDEX_NAME, FragReuseGroup, ledger::FragReuseLedger},
};
use prost::{Message, Name};
use remap::{self, Remap};
use remap_targets::{
    checks::ProbeConfig,
    history::{self, Form, History, Version},
    subject::recorded_group,
    targets::ChainCase,
};
use roaring::RoaringTreemap;

use super::linked_table::LinkedTable;
use crate::metadata::{get_local_path, shorten_message};

/// A history is checked and saved in parts of about this many runs of rows or fragments, which
/// bounds memory and keeps each part within the limits of a saved case.
const MAX_ITEMS_PER_CASE: usize = 1 << 16;
const LOOKUPS_PER_CASE: u32 = 1 << 15;

pub struct RecordedHistory {
    pub is_tagged: bool,
    /// Oldest first.
    pub steps: Vec<HistoryStep>,
    content: InlineContent,
}

/// One compaction of a version-0 history, or one tagged transition.
pub struct HistoryStep {
    pub label: String,
    pub groups: Vec<Group>,
    /// A stable partition maps rows by a separate file, not by its group.
    pub is_partition: bool,
}

impl RecordedHistory {
    /// Returns `None` if `table` has recorded no rewrite.
    pub(super) fn from_table(table: &LinkedTable) -> Result<Option<Self>> {
        let Some(entry) = table.segments.iter().find(|entry| entry.name == FRAG_REUSE_INDEX_NAME)
        else {
            return Ok(None);
        };
        let version = entry.index_version;
        ensure!(
            (0..=1).contains(&version),
            "its history has version {version}, too new for the linked Lance"
        );
        let details = &entry.index_details.as_ref().context("its history has no content")?.value;
        let recorded = match decode_exactly::<FragmentReuseIndexDetails>(details)?.content {
            Some(Content::Inline(content)) => Self::new(content, version == 1),
            Some(Content::External(file)) => {
                let path = get_history_directory(table, entry)?.join(&file.path);
                let bytes =
                    fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
                let content = bytes
                    .get(file.offset as usize..)
                    .and_then(|rest| rest.get(..file.size as usize));
                Self::new(
                    decode_exactly(
                        content.with_context(|| format!("{} is truncated", path.display()))?,
                    )?,
                    version == 1,
                )
            }
            None => bail!("its history has no content"),
        };
        Ok(Some(recorded).filter(|recorded| !recorded.steps.is_empty()))
    }

    /// Reads a `details.binpb` file.
    pub(super) fn from_file(path: &Path) -> Result<Self> {
        let content: InlineContent = decode_exactly(&fs::read(path)?)?;
        let is_tagged = !content.transitions.is_empty();
        let recorded = Self::new(content, is_tagged);
        ensure!(recorded.iter_groups().next().is_some(), "this file holds no history");
        Ok(recorded)
    }

    fn new(content: InlineContent, is_tagged: bool) -> Self {
        let mut recorded = Self { is_tagged, steps: Vec::new(), content };
        // Tagged transitions are stored in any order, and apply in lineage order.
        let ledger = (!recorded.content.transitions.is_empty())
            .then(|| recorded.decode_ledger().ok())
            .flatten();
        let ledger_order: HashMap<_, _> = (ledger.iter().flat_map(FragReuseLedger::transitions))
            .map(|transition| transition.sources()[0].id)
            .zip(0..)
            .collect();
        let versions = recorded.content.legacy_versions.iter().map(|version| HistoryStep {
            label: format!("compaction after version {}", version.dataset_version),
            groups: version.groups.clone(),
            is_partition: false,
        });
        let transitions = recorded.content.transitions.iter().enumerate();
        let transitions = transitions.sorted_by_key(|(_, item)| {
            item.sources.first().and_then(|old| ledger_order.get(&old.id))
        });
        let transitions = transitions.map(|(position, transition)| {
            let changed_row_addrs = match &transition.mapping {
                Some(Mapping::OrderedCompaction(ordered)) => {
                    Some(ordered.changed_row_addrs.clone())
                }
                _ => None,
            };
            HistoryStep {
                label: format!("transition {position}"),
                is_partition: changed_row_addrs.is_none(),
                groups: vec![Group {
                    changed_row_addrs: changed_row_addrs.unwrap_or_default(),
                    old_fragments: transition.sources.clone(),
                    new_fragments: transition.destinations.clone(),
                }],
            }
        });
        recorded.steps = versions.chain(transitions).collect();
        recorded
    }

    /// Decodes the history with the strictest of Lance's decoders.
    pub(super) fn decode_ledger(&self) -> Result<FragReuseLedger> {
        let details =
            FragmentReuseIndexDetails { content: Some(Content::Inline(self.content.clone())) };
        let details = prost_types::Any {
            type_url: FragmentReuseIndexDetails::type_url(),
            value: details.encode_to_vec(),
        };
        let ledger = FragReuseLedger::decode_inline(self.is_tagged.into(), &details);
        ledger
            .map_err(|error| anyhow!(shorten_message(&error.to_string())))?
            .context("the history is inline")
    }

    pub(super) fn iter_groups(&self) -> impl Iterator<Item = &Group> + Clone {
        self.steps.iter().flat_map(|step| &step.groups)
    }

    /// Converts the compactions to cases of `chain`, which hold layouts and no row data.
    pub fn iter_cases(&self) -> impl Iterator<Item = Result<ChainCase>> {
        let compactions = self.steps.iter().enumerate().filter(|(_, step)| !step.is_partition);
        let mut groups = compactions.flat_map(|(step_index, step)| {
            step.groups.iter().map(move |group| (step_index, group))
        });
        let mut next_case = move || {
            let (mut parts, mut items) = (Vec::<(usize, history::Group)>::new(), 0);
            while items < MAX_ITEMS_PER_CASE
                && let Some((step_index, group)) = groups.next()
            {
                let group = recorded_group(&FragReuseGroup::try_from(group.clone())?)
                    .map_err(|error| anyhow!(error))?;
                let runs = group.old.iter().map(|old| 1 + old.survivors.runs().len());
                items += runs.sum::<usize>() + group.new.len();
                parts.push((step_index, group));
            }
            let by_step = parts.into_iter().chunk_by(|(step_index, _)| *step_index);
            let versions = by_step.into_iter().map(|(_, groups)| Version::Rewrite {
                form: Form::CompactWithLayout,
                groups: groups.map(|(_, group)| group).collect(),
            });
            let probing = ProbeConfig { max_lookups: LOOKUPS_PER_CASE, ..ProbeConfig::default() };
            let case = ChainCase {
                versions: History(versions.collect()),
                nesting: Default::default(),
                probing,
            };
            Ok((!case.versions.0.is_empty()).then_some(case))
        };
        std::iter::from_fn(move || next_case().transpose())
    }
}

impl HistoryStep {
    /// Builds the step's remap. That of a stable partition is the identity.
    pub fn build_remap(&self, for_long_chain: bool) -> Result<Remap> {
        let layout = |digests: &[FragmentDigest]| -> Result<Vec<(u32, u32)>> {
            digests
                .iter()
                .map(|item| Ok((item.id.try_into()?, item.physical_rows.try_into()?)))
                .collect()
        };
        let parts = |group: &Group| {
            let survivors = RoaringTreemap::deserialize_from(&*group.changed_row_addrs)?;
            anyhow::Ok((survivors, layout(&group.old_fragments)?, layout(&group.new_fragments)?))
        };
        let built = self
            .groups
            .iter()
            .filter(|_| !self.is_partition)
            .map(parts)
            .try_collect()
            .and_then(|parts: Vec<_>| {
                let groups =
                    parts.iter().map(|(survivors, old, new)| remap::Group { survivors, old, new });
                let build = if for_long_chain {
                    Remap::compact_for_long_chain
                } else {
                    Remap::compact_with_layout
                };
                Ok(build(groups)?)
            });
        built.with_context(|| format!("the {} is inconsistent", self.label))
    }
}

/// Decodes a message, and fails if `bytes` have unknown fields.
fn decode_exactly<M: Message + Default>(bytes: &[u8]) -> Result<M> {
    let message = M::decode(bytes).context("the history is truncated or corrupt")?;
    ensure!(
        message.encoded_len() == bytes.len(),
        "the history has fields that the linked Lance does not know: it is too new, or corrupt"
    );
    Ok(message)
}

fn get_history_directory(table: &LinkedTable, entry: &IndexMetadata) -> Result<std::path::PathBuf> {
    let local = |uri| get_local_path(uri).context("its history is not in a local directory");
    let indices = match entry.base_id {
        None => local(table.dataset.uri())?.join("_indices"),
        Some(id) => {
            let base = table
                .dataset
                .manifest()
                .base_paths
                .get(&id)
                .context("its history is in an unknown base")?;
            local(&base.path)?.join(if base.is_dataset_root { "_indices" } else { "" })
        }
    };
    Ok(indices.join(entry.uuid.to_string()))
}
