//! The recipe for a real or generated encoding with up to three corruptions.

use arbitrary::Arbitrary;
use engine::case::Case;
use itertools::Itertools;
use lance_table::format::pb::fragment_reuse_index_details::InlineContent;
use prost::Message;

use crate::{
    checks::build_group_inputs,
    history::recipe::{Budget, HistoryRecipe},
    targets::{
        frag_reuse::{driver, encode_groups},
        partition::PartitionCase,
    },
};

/// Histories that pylance wrote.
const REAL_HISTORIES: [&[u8]; 3] = [
    include_bytes!("../../../corpus/real-single_no_deletes.binpb"),
    include_bytes!("../../../corpus/real-heavy_deletes.binpb"),
    include_bytes!("../../../corpus/real-binary_copy.binpb"),
];
/// The length of the prefix that counts as the header.
const HEADER_BYTES: usize = 40;
const MAX_FILL_BYTES: u8 = 10;

#[derive(Arbitrary)]
pub struct DecodeRecipe {
    source: EncodingSource,
    corruptions: [Option<ByteCorruption>; 3],
    history: HistoryRecipe<3>,
    reordering: Option<VersionReordering>,
}

#[derive(Arbitrary)]
enum EncodingSource {
    /// The payload selects one of [`REAL_HISTORIES`].
    Real(u8),
    Generated,
    Tagged,
    /// The payload seeds a case of the target `partition`.
    Counts([u8; 8]),
}

/// A corruption of a history's order that leaves each group valid.
#[derive(Arbitrary)]
enum VersionReordering {
    Reverse,
    Merge,
}

impl VersionReordering {
    fn apply(&self, content: &mut InlineContent) {
        let versions = &mut content.legacy_versions;
        let mut group_lists =
            versions.iter_mut().map(|version| std::mem::take(&mut version.groups)).collect_vec();
        match self {
            Self::Reverse => group_lists.reverse(),
            Self::Merge => group_lists = vec![group_lists.concat()],
        }
        for (version, groups) in versions.iter_mut().zip(group_lists) {
            version.groups = groups;
        }
    }
}

#[derive(Arbitrary)]
struct ByteCorruption {
    offset: u32,
    /// Restricts `offset` to the header, which is short but determines most of the decoding.
    is_in_header: bool,
    kind: ByteCorruptionKind,
}

#[derive(Arbitrary)]
enum ByteCorruptionKind {
    FlipBit(u8),
    AddOne { is_positive: bool },
    Set(u8),
    Fill { with_ones: bool, length: u8 },
    Insert(u8),
    Remove,
    Truncate,
    AppendPrefix { min_length: u8 },
}

impl ByteCorruption {
    fn apply(&self, bytes: &mut Vec<u8>) {
        if bytes.is_empty() {
            return;
        }
        let limit = if self.is_in_header { bytes.len().min(HEADER_BYTES) } else { bytes.len() };
        let offset = self.offset as usize % limit;
        match self.kind {
            ByteCorruptionKind::FlipBit(bit) => bytes[offset] ^= 1 << (bit % 8),
            ByteCorruptionKind::AddOne { is_positive } => {
                bytes[offset] = bytes[offset].wrapping_add_signed(if is_positive { 1 } else { -1 })
            }
            ByteCorruptionKind::Set(byte) => bytes[offset] = byte,
            ByteCorruptionKind::Fill { with_ones, length } => {
                let end = bytes.len().min(offset + 1 + usize::from(length % MAX_FILL_BYTES));
                bytes[offset..end].fill(if with_ones { u8::MAX } else { 0 });
            }
            ByteCorruptionKind::Insert(byte) => bytes.insert(offset, byte),
            ByteCorruptionKind::Remove => _ = bytes.remove(offset),
            ByteCorruptionKind::Truncate => bytes.truncate(offset),
            ByteCorruptionKind::AppendPrefix { min_length } => {
                bytes.extend_from_within(..offset.max(min_length.into()).min(bytes.len()))
            }
        }
    }
}

impl DecodeRecipe {
    pub fn resolve(self, draw: u64) -> Vec<u8> {
        let generate_content = || {
            let history = self.history.compactions_only().resolve(Budget::drawn_small(draw));
            encode_groups(&build_group_inputs(&history))
        };
        let mut bytes = match self.source {
            EncodingSource::Real(choice) => {
                REAL_HISTORIES[usize::from(choice) % REAL_HISTORIES.len()].to_vec()
            }
            EncodingSource::Generated => {
                let mut content = generate_content();
                if let Some(reordering) = &self.reordering {
                    reordering.apply(&mut content);
                }
                content.encode_to_vec()
            }
            EncodingSource::Tagged => {
                let transitions = driver::convert_to_transitions(generate_content());
                InlineContent { transitions, ..InlineContent::default() }.encode_to_vec()
            }
            EncodingSource::Counts(seed) => PartitionCase::generate(&seed).encode_counts(),
        };
        for corruption in self.corruptions.iter().flatten() {
            corruption.apply(&mut bytes);
        }
        bytes
    }
}
