//! Corruptions of a stored history, and the ways in which a ledger receives one.

use arbitrary::Arbitrary;
use lance_table::format::pb::{
    ExternalFile,
    fragment_reuse_index_details::{
        InlineContent, OrderedCompaction, StablePartition, Transition, transition::Mapping,
    },
};
use prost::Message;
use serde::{Deserialize, Serialize};

use super::driver::{self, StoredHistory, encode_field};

const U32_OVERFLOW: u64 = 1 << 32;
/// Field 9 as a varint. No message of a history has this field.
const UNKNOWN_FIELD: [u8; 2] = [9 << 3, 1];
/// Field 1 as a varint, where a message is expected.
const NOT_A_MESSAGE: [u8; 2] = [1 << 3, 0];

/// One corruption of the last group, of its transition, or of the enclosing messages.
#[derive(
    Arbitrary,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", prefix = "ledger: ")]
pub enum LedgerCorruption {
    /// One old fragment's deleted row count is too high, and another's too low if possible.
    DeletedCount,
    /// A byte follows the bitmap.
    TrailingByte,
    /// A new fragment has one more row, which is deleted.
    DeletedNewRow,
    MoreDeletedThanRows,
    NewRowTooMany,
    OldIdPastU32,
    NewIdPastU32,
    RowsPastU32,
    NoMapping,
    TwoMappings,
    BadMapId,
    EmptyMap,
    TransitionInVersion0,
    /// The ledger omits the transition, and reports that it is incomplete.
    UnknownTransitionField,
    /// The ledger reports that it is incomplete.
    UnknownRecord,
    RecordNotAMessage,
    Truncated,
    /// The ledger ignores it.
    UnknownOuterField,
    NoContent,
    TwoContents,
    ContentNotAMessage,
    WrongType,
    NewerVersion,
    NegativeVersion,
    ShortFile,
    LongFile,
    FilePastU64,
}

/// Where the ledger reads the history from.
#[derive(Arbitrary, Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LedgerStorage {
    #[default]
    Inline,
    /// Inline, through the decoder that can read a file.
    InlineWithReader,
    External,
}

impl LedgerCorruption {
    /// Whether a ledger must still accept the history.
    pub fn is_tolerated(self) -> bool {
        matches!(self, Self::UnknownTransitionField | Self::UnknownRecord | Self::UnknownOuterField)
    }

    /// Whether the compact index must reject the history too.
    pub fn invalidates_layout(self) -> bool {
        use LedgerCorruption::*;
        matches!(self, NewRowTooMany | OldIdPastU32 | NewIdPastU32 | RowsPastU32)
    }

    /// Applies the part of this corruption that concerns the last group, if any. Returns `false`, and
    /// changes nothing, if that group or a fragment that the corruption needs does not exist.
    pub fn apply_to_last_group(self, content: &mut InlineContent) -> bool {
        let groups = content.legacy_versions.iter_mut().flat_map(|version| &mut version.groups);
        let Some(group) = groups.last() else { return false };
        let Some((old, others)) = group.old_fragments.split_first_mut() else { return false };
        match (self, group.new_fragments.last_mut()) {
            (Self::DeletedCount, _) => {
                old.num_deleted_rows += 1;
                if let Some(other) = others.iter_mut().find(|other| other.num_deleted_rows > 0) {
                    other.num_deleted_rows -= 1;
                }
            }
            (Self::TrailingByte, _) => group.changed_row_addrs.push(0),
            (Self::MoreDeletedThanRows, _) => old.num_deleted_rows = old.physical_rows + 1,
            (Self::OldIdPastU32, _) => old.id += U32_OVERFLOW,
            (Self::RowsPastU32, _) => {
                old.physical_rows += U32_OVERFLOW;
                old.num_deleted_rows += U32_OVERFLOW;
            }
            (Self::DeletedNewRow, Some(new)) => {
                new.physical_rows += 1;
                new.num_deleted_rows = 1;
            }
            (Self::NewRowTooMany, Some(new)) => new.physical_rows += 1,
            (Self::NewIdPastU32, Some(new)) => new.id += U32_OVERFLOW,
            (Self::DeletedNewRow | Self::NewRowTooMany | Self::NewIdPastU32, None) => return false,
            _ => {}
        }
        true
    }

    /// Whether the corruption applies only to a tagged transition.
    pub fn needs_transition(self) -> bool {
        use LedgerCorruption::*;
        matches!(self, NoMapping | TwoMappings | TransitionInVersion0 | UnknownTransitionField)
            || self.needs_partition() == Some(true)
    }

    /// Whether the last transition must be a stable partition, or must not. `None` allows both.
    pub fn needs_partition(self) -> Option<bool> {
        match self {
            Self::BadMapId | Self::EmptyMap => Some(true),
            Self::DeletedCount | Self::TrailingByte => Some(false),
            _ => None,
        }
    }
}

/// Encodes `transition` with `corruption`. A stable partition has no bitmap, whose validation could
/// otherwise mask that of the fragments.
pub fn encode_transition(
    mut transition: Transition,
    partitioned: bool,
    corruption: Option<LedgerCorruption>,
) -> Vec<u8> {
    if partitioned {
        let id = "00000000-0000-4000-8000-000000000001";
        transition.mapping = Some(Mapping::StablePartition(StablePartition {
            map_id: id[usize::from(corruption == Some(LedgerCorruption::BadMapId))..].to_owned(),
            map_size_bytes: (corruption != Some(LedgerCorruption::EmptyMap)).into(),
            base_id: None,
        }));
    }
    transition.mapping.take_if(|_| corruption == Some(LedgerCorruption::NoMapping));
    // The extra field comes first, because a decoder that ignores duplicates keeps the last.
    let prefix = match corruption {
        Some(LedgerCorruption::TwoMappings) => {
            encode_field(3, &OrderedCompaction::default().encode_to_vec())
        }
        Some(LedgerCorruption::UnknownTransitionField) => UNKNOWN_FIELD.into(),
        _ => Vec::new(),
    };
    encode_field(2, &[prefix, transition.encode_to_vec()].concat())
}

/// Stores `content` as a table does, and applies `corruption` to the enclosing messages.
pub fn store_content(
    mut content: Vec<u8>,
    index_version: i32,
    storage: LedgerStorage,
    corruption: Option<LedgerCorruption>,
) -> StoredHistory {
    use LedgerCorruption::*;
    match corruption {
        Some(UnknownRecord) => drop(content.splice(..0, UNKNOWN_FIELD)),
        Some(RecordNotAMessage) => content.extend(NOT_A_MESSAGE),
        Some(Truncated) => content.extend(&encode_field(1, &UNKNOWN_FIELD)[..3]),
        _ => {}
    }
    let mut stored = driver::store_inline(&content, index_version);
    if storage == LedgerStorage::External
        || matches!(corruption, Some(ShortFile | LongFile | FilePastU64))
    {
        let offset = if corruption == Some(FilePastU64) { u64::MAX } else { 7 };
        let size = content.len() as u64;
        let range = ExternalFile { path: "details.binpb".into(), offset, size };
        (stored.value, stored.file) = (encode_field(2, &range.encode_to_vec()), Some(content));
    } else if storage == LedgerStorage::InlineWithReader {
        stored.file = Some(Vec::new());
    }
    match corruption {
        Some(UnknownOuterField) => stored.value.extend(UNKNOWN_FIELD),
        Some(NoContent) => stored.value = UNKNOWN_FIELD.into(),
        Some(TwoContents) => stored.value.extend(encode_field(1, &[])),
        Some(ContentNotAMessage) => stored.value = NOT_A_MESSAGE.into(),
        Some(WrongType) => stored.type_url.push('2'),
        Some(TransitionInVersion0) => stored.index_version = 0,
        Some(NewerVersion) => stored.index_version = 2,
        Some(NegativeVersion) => stored.index_version = -1,
        Some(ShortFile) => stored.file = Some(Vec::new()),
        Some(LongFile) => stored.file.get_or_insert_default().extend(encode_field(1, &[])),
        _ => {}
    }
    stored
}
