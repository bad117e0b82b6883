//! Findings: violations of an invariant.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::address::{Address, FragmentId, Outcome};

macro_rules! properties {
    ($($variant:ident $name:ident $invariant:literal,)*) => {
        /// An invariant that a subject can violate.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[derive(strum::Display, strum::VariantArray)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        pub enum Property {
            $(#[doc = $invariant] $variant,)*
        }

        impl Property {
            /// Returns the invariant as a sentence.
            pub fn get_invariant(self) -> &'static str {
                match self {
                    $(Self::$variant => $invariant,)*
                }
            }

            /// Panics in a function named after the property, for engines that group crashes by
            /// their top frames.
            pub fn crash(self) -> ! {
                $(
                    #[inline(never)]
                    fn $name() -> ! {
                        panic!(concat!("broken property: ", stringify!($name)))
                    }
                )*
                match self {
                    $(Self::$variant => $name(),)*
                }
            }
        }
    };
}

properties! {
    AcceptsValid accepts_valid "Valid input is accepted.",
    RefusesInvalid refuses_invalid "Invalid input is rejected with an error.",
    Get get "A single lookup gives the model's result.",
    RemapInPlace remap_in_place "A batch lookup gives the model's result for every entry.",
    AffectedFragments affected_fragments "The affected fragments are those that a version reads.",
    FullyDeletedFragments fully_deleted_fragments "The wholly deleted fragments, if given, are correct.",
    IsEmpty is_empty "A remap without groups or entries is empty, and one that affects a row is not.",
    GroupOrder group_order "The order of a version's groups changes no result.",
    Independence independence "A lookup in another remap changes no result.",
    Equality equality "Remaps with the same input are equal, and remaps with different results are not.",
    DeepSize deep_size "The reported size is close to what was allocated.",
    CompactSize compact_size "A compact remap is not many times larger than its survivors need.",
    EvenCost even_cost "Lookups cost about the same for few, dense, strided and sparse fragment ids.",
    Coverage coverage "An index covers what it was built on, and the fragments that those are rewritten into.",
    Partition partition "A stable partition's counts, lookups and sweeps agree with a map of its rows.",
    Retention retention "Trimming a fragment reuse index retains exactly the records that an index needs.",
    RowIdMap row_id_map "Row id sequences, version sequences and their index agree with a list of the rows.",
    Consistent consistent "What a decoder accepts agrees with itself.",
    DistinctAddresses distinct_addresses "Two live rows never get one address.",
    DecodersAgree decoders_agree "Decoders that accept the same bytes map each row to the same address.",
    NullStaysNull null_stays_null "A null row id never becomes an address.",
    InProportion in_proportion "No count in the input sizes an allocation unchecked.",
    Rows rows "A scan of the table returns the model's rows.",
    IndexedQuery indexed_query "An indexed query returns what a scan does.",
    Reads reads "Filters, counts, pages and takes agree with a scan's rows, addresses and ids.",
    Distances distances "A quantised index gives a row the same distance until it is trained again.",
    RowIds row_ids "A row keeps its stable id, and no id is given twice.",
    RowVersions row_versions "A row names the versions that created it and last changed it.",
    OldVersions old_versions "A version reads as it did, whatever is committed later or elsewhere.",
    Validates validates "A table passes Lance's own `validate()`.",
    RecordedHistory recorded_history "The fragment reuse index records where a deferred compaction put each row.",
    HistoryDrains history_drains "Cleanup empties the fragment reuse index once every index has caught up.",
    RefusalChangesNothing refusal_changes_nothing "A rejected operation leaves the table as it was.",
    Postcondition postcondition "An operation that succeeds has its documented effect, and returns true counts.",
    IndexSet index_set "A table lists the indexes that were created and not dropped, and no other.",
    Schema schema "A table has the columns, types and nullability that its operations gave it.",
    Reference reference "A result does not depend on fragments, deletions, encodings, indexes or caches.",
    Frame frame "A write changes only the rows and columns that it names, and maintenance changes none.",
    Serializable serializable "A write through a stale handle fails, or has the effect of a serial order.",
    StaysReadable stays_readable "A table can be opened and scanned after every call.",
    NoPanic no_panic "The code under test does not panic.",
    NoAbort no_abort "The code under test does not end the process.",
    NoHang no_hang "A case ends within the time limit.",
    BoundedMemory bounded_memory "A case stays within the memory limit.",
}

impl Property {
    /// Whether a violation affects only metadata, so that the rest of the case runs unchanged.
    pub fn is_metadata_only(self) -> bool {
        matches!(self, Self::Validates | Self::RowIds | Self::RowVersions)
    }

    /// Whether a violation terminates the process.
    pub fn is_fatal(self) -> bool {
        matches!(self, Self::NoAbort | Self::NoHang | Self::BoundedMemory)
    }
}

/// An expected or actual result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingValue {
    /// The result of a lookup.
    Outcome(Outcome),
    /// An entry of a batch after it was remapped.
    Entry(Option<Address>),
    /// A set of fragment ids.
    Fragments(Vec<u32>),
    /// A Boolean result.
    Flag(bool),
    /// An amount of memory.
    Bytes(usize),
    /// Any other result, as text.
    Text(String),
}

impl From<&str> for FindingValue {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for FindingValue {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl fmt::Display for FindingValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const MAX_PRINTED_IDS: usize = 16;
        match self {
            Self::Outcome(outcome) => outcome.fmt(f),
            Self::Entry(Some(address)) => address.fmt(f),
            Self::Entry(None) => f.write_str("deleted"),
            Self::Fragments(ids) if ids.len() > MAX_PRINTED_IDS => {
                write!(
                    f,
                    "{} fragments: {}, …",
                    ids.len(),
                    ids[..MAX_PRINTED_IDS].iter().join(", ")
                )
            }
            Self::Fragments(ids) => write!(f, "fragments {ids:?}"),
            Self::Flag(flag) => flag.fmt(f),
            Self::Bytes(bytes) => write!(f, "{bytes} bytes"),
            Self::Text(text) => text.fmt(f),
        }
    }
}

/// The key by which findings are grouped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cause {
    /// The implementation that has the bug.
    pub subject: String,
    /// The invariant that it violated.
    pub property: Property,
    /// The kind of violation, without the values of one case. Empty if it cannot be classified.
    #[serde(default)]
    pub symptom: String,
    /// The stable identity of the symptom, for a target whose `symptom` is only display text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub symptom_key: Option<SymptomKey>,
}

/// Identifies a symptom independently of its display text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SymptomKey {
    /// The stable id of the symptom, such as `index_missing_rows` or `error`.
    pub id: String,
    /// The id of the call that failed, if one did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    /// The error or panic message without case-specific values. It is only a grouping key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Cause {
    /// Returns the stable id of the symptom. A symptom without a key is a constant, and its own id.
    pub fn get_symptom_id(&self) -> &str {
        self.symptom_key.as_ref().map_or(&self.symptom, |key| &key.id)
    }

    /// Returns whether `other` is the same cause, ignoring display text, which may change between
    /// versions of this program.
    pub fn has_same_ids(&self, other: &Self) -> bool {
        self.has_same_subject_and_property(other)
            && self.get_symptom_id() == other.get_symptom_id()
            && self.symptom_key == other.symptom_key
    }

    /// Whether `other` differs at most in its symptom.
    pub fn has_same_subject_and_property(&self, other: &Self) -> bool {
        self.subject == other.subject && self.property == other.property
    }

    /// Whether `other` may be this cause on another release, whose error messages differ.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_error =
            |cause: &Self| matches!(cause.property, Property::AcceptsValid | Property::NoPanic);
        self.has_same_subject_and_property(other) || is_error(self) && is_error(other)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} violates {}", self.subject, self.property)?;
        if !self.symptom.is_empty() {
            write!(f, ": {}", self.symptom)?;
        }
        Ok(())
    }
}

/// One rewrite in a lineage.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FragmentRewrite {
    /// The name of the rewrite in a diagram.
    pub label: String,
    /// The fragments read, each with a description.
    pub from: Vec<(FragmentId, String)>,
    /// The fragments written, each with a description.
    pub to: Vec<(FragmentId, String)>,
}

/// The source of a reproducer, without its heading.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Script {
    /// A whole program.
    Python(String),
    /// The body of a test.
    Rust(String),
}

/// The tag of a finding that disappears when its chain is flattened.
pub const ONLY_WHEN_NESTED: &str = "only when nested";

/// One violated invariant in one case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// The target whose check found it.
    pub target: String,
    /// The subject, property and symptom.
    #[serde(flatten)]
    pub cause: Cause,
    /// The address that was looked up, if any.
    pub address: Option<Address>,
    /// The expected result.
    pub expected: FindingValue,
    /// The actual result.
    pub got: FindingValue,
    /// The batch that was being remapped, if one was.
    pub batch: Vec<Option<Address>>,
    /// The preceding rewrites, for targets that know them only after running the case.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rewrites: Vec<FragmentRewrite>,
    /// The features of the case, and the conditions at the failure.
    #[serde(rename = "traits")]
    pub tags: BTreeSet<String>,
    /// The index of the step that failed, for targets that run on a backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The reproducer, for targets that know its calls only after running the case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub script: Option<Script>,
    /// The error or panic message, which the title shows instead of the normalized symptom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Finding {
    /// Whether it terminated the worker. A worker survives the crash of its child process.
    pub fn is_worker_crash(&self) -> bool {
        self.cause.property.is_fatal() && self.step.is_none()
    }

    /// Creates a violation of `property`. The check run fills in the target and subject.
    pub fn new(
        property: Property,
        expected: impl Into<FindingValue>,
        got: impl Into<FindingValue>,
    ) -> Box<Self> {
        Box::new(Self {
            target: String::new(),
            cause: Cause {
                subject: String::new(),
                property,
                symptom: String::new(),
                symptom_key: None,
            },
            address: None,
            expected: expected.into(),
            got: got.into(),
            batch: Vec::new(),
            rewrites: Vec::new(),
            tags: BTreeSet::new(),
            step: None,
            script: None,
            message: None,
        })
    }

    /// Creates a violation of `property` from the `message` of an error or panic.
    pub fn from_message(property: Property, expected: &str, message: &str) -> Box<Self> {
        const MAX_SYMPTOM_WORDS: usize = 14;
        Self::new(property, expected, message)
            .with_symptom(normalize_message(message, MAX_SYMPTOM_WORDS))
            .with_message(message)
    }

    /// Sets the error or panic message that the title shows.
    pub fn with_message(mut self: Box<Self>, message: impl Into<String>) -> Box<Self> {
        self.message = Some(message.into());
        self
    }

    /// Returns one line with the subject, the property, and the message or else the symptom.
    pub fn format_title(&self) -> String {
        const MAX_MESSAGE_CHARS: usize = 200;
        let Some(message) = &self.message else { return self.cause.to_string() };
        let mut message = message.split_whitespace().join(" ");
        if let Some((end, _)) = message.char_indices().nth(MAX_MESSAGE_CHARS) {
            message.replace_range(end.., "…");
        }
        format!("{} violates {}: {message}", self.cause.subject, self.cause.property)
    }

    /// Sets the address.
    pub fn at(mut self: Box<Self>, address: Address) -> Box<Self> {
        self.address = Some(address);
        self
    }

    /// Sets the symptom, which distinguishes its cause from others.
    pub fn with_symptom(mut self: Box<Self>, symptom: impl Into<String>) -> Box<Self> {
        self.cause.symptom = symptom.into();
        self
    }
}

/// Returns the first `max_word_count` words of `message` without numbers, lists and paths, which
/// vary between cases. The result is a key for grouping and is not shown in titles.
pub fn normalize_message(message: &str, max_word_count: usize) -> String {
    let start = message.split(['\n', '[', '{']).next().unwrap_or_default();
    let varies = |word: &&str| word.contains(|c: char| c.is_ascii_digit() || c == '/');
    let words = start.split_whitespace().filter(|word| !varies(word));
    words.take(max_word_count).join(" ").trim_end_matches([',', ':']).to_owned()
}

/// Formats `count` with `noun`, such as "1 case" or "2,000 cases".
pub fn format_count(count: u64, noun: &str) -> String {
    let suffix = match () {
        () if count == 1 => "",
        () if noun.ends_with('x') => "es",
        () => "s",
    };
    format!("{} {noun}{suffix}", indicatif::HumanCount(count))
}
