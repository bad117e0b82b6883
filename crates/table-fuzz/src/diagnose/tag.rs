//! The tags of a finding, and their stable ids.

use std::{cmp::Reverse, collections::BTreeSet};

use itertools::Itertools;
use strum::VariantArray;
use table::index::IndexKind;

use crate::events::{Event, ReadFeature};

const NOW_PREFIX: &str = "now:";
const EARLIER_PREFIX: &str = "earlier:";
const OTHER_COLUMN_PREFIX: &str = "other_column:";
const READ_PREFIX: &str = "read:";
const INDEX_PREFIX: &str = "index:";
const COLUMN_PREFIX: &str = "column:";

/// When an event occurred, relative to a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum EventTime {
    /// In the step that introduced the failure.
    Now,
    /// In that step or an earlier one, and after the suspect indexes were built.
    Since,
    /// Before the suspect indexes were built.
    Earlier,
}

/// A circumstance of a finding.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tag {
    Event {
        /// The id of an [`Event`], or the name of an operation.
        id: String,
        when: EventTime,
        /// Whether it affected only columns that no suspect index is on.
        on_other_column: bool,
    },
    Read(ReadFeature),
    /// The kind of a suspect index or, without suspects, of any index.
    Index(IndexKind),
    /// Likewise the name of a column's type, unless it is a number or a text.
    Column(String),
    /// A deferred compaction has moved the index's rows, and it has not been remapped.
    PendingRemap,
    MultipleSegments,
    /// A handle with empty caches returned the correct result.
    WarmHandleOnly,
}

impl Tag {
    pub fn from_event(event: Event, when: EventTime) -> Self {
        Self::Event { id: event.get_id().to_owned(), when, on_other_column: false }
    }

    /// Returns the id that reports, saved findings and records hold.
    pub fn get_id(&self) -> String {
        match self {
            Self::Event { id, when, on_other_column } => {
                let time_prefix = match when {
                    EventTime::Now => NOW_PREFIX,
                    EventTime::Since => "",
                    EventTime::Earlier => EARLIER_PREFIX,
                };
                let column_prefix = if *on_other_column { OTHER_COLUMN_PREFIX } else { "" };
                format!("{time_prefix}{column_prefix}{id}")
            }
            Self::Read(feature) => format!("{READ_PREFIX}{}", feature.get_id()),
            Self::Index(kind) => format!("{INDEX_PREFIX}{kind}"),
            Self::Column(type_name) => format!("{COLUMN_PREFIX}{type_name}"),
            Self::PendingRemap => "pending_remap".to_owned(),
            Self::MultipleSegments => "multiple_segments".to_owned(),
            Self::WarmHandleOnly => "warm_handle_only".to_owned(),
        }
    }

    /// The inverse of [`Self::get_id`].
    pub fn from_id(id: &str) -> Option<Self> {
        let has_id = |tag: &Self| tag.get_id() == id;
        if id.starts_with(READ_PREFIX) {
            return ReadFeature::VARIANTS.iter().copied().map(Self::Read).find(has_id);
        } else if id.starts_with(INDEX_PREFIX) {
            return IndexKind::VARIANTS.iter().copied().map(Self::Index).find(has_id);
        } else if let Some(type_name) = id.strip_prefix(COLUMN_PREFIX) {
            return Some(Self::Column(type_name.to_owned()));
        }
        let flags = [Self::PendingRemap, Self::MultipleSegments, Self::WarmHandleOnly];
        if let Some(flag) = flags.into_iter().find(has_id) {
            return Some(flag);
        }
        let (when, suffix) = match (id.strip_prefix(NOW_PREFIX), id.strip_prefix(EARLIER_PREFIX)) {
            (Some(suffix), _) => (EventTime::Now, suffix),
            (_, Some(suffix)) => (EventTime::Earlier, suffix),
            _ => (EventTime::Since, id),
        };
        let event_id = suffix.strip_prefix(OTHER_COLUMN_PREFIX);
        let on_other_column = event_id.is_some();
        Some(Self::Event { id: event_id.unwrap_or(suffix).to_owned(), when, on_other_column })
    }
}

/// Returns the events in `tag_ids`, whenever they occurred, in descending order of specificity.
pub fn list_events(tag_ids: &BTreeSet<String>) -> Vec<Event> {
    let events = tag_ids.iter().filter_map(|tag_id| match Tag::from_id(tag_id)? {
        Tag::Event { id, .. } => Event::from_id(&id),
        _ => None,
    });
    events.unique().sorted_by_key(|event| Reverse(event.get_specificity())).collect()
}
