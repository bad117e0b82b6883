//! The records of known bugs, and the target-independent part of matching a finding against them.

use std::collections::BTreeSet;

use semver::Version;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::finding::{Cause, Finding, FindingValue, Property};

/// One variant of a known bug, with the saved case that reproduces it.
pub struct KnownCase {
    /// The bug's record, restricted to the variant.
    pub bug: KnownBug,
    /// The text of the saved case.
    pub json: &'static str,
}

/// The record of a bug that runs suppress.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownBug {
    /// A stable id, such as `K1`.
    pub id: String,
    /// The bug in one sentence.
    pub title: String,
    /// The steps that reproduce it, in Markdown.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(default)]
    pub severity: Severity,
    #[serde(default)]
    pub discovery: Discovery,
    /// The number of the pull request that fixes the bug in Lance's repository, if known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upstream_fix: Option<u32>,
    pub variants: Vec<BugVariant>,
}

/// The worst consequence of a bug.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    /// Stored rows or values are lost or overwritten.
    DataLoss,
    /// A read succeeds with a wrong result.
    WrongResult,
    /// A commit succeeds, and later scans or queries fail.
    Unreadable,
    /// A valid call fails or panics.
    Error,
    /// Results are correct, but an index covers too little or a resource is wasted.
    Performance,
    /// Not assessed, as for a finding that a user has accepted.
    #[default]
    Unrated,
}

/// How this project learned of a bug.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Discovery {
    /// A check of this harness reported it.
    #[default]
    Harness,
    /// It was described first in an issue or a pull request of Lance, or by a user.
    Upstream,
}

/// One form of a bug: the findings that it causes, and the releases that have it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BugVariant {
    /// The file name of the saved case that reproduces it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub case: String,
    /// The target whose check reports it.
    pub target: String,
    /// The releases on which the case has reproduced it.
    #[serde(default)]
    pub present: Vec<Version>,
    /// The releases on which the case has passed.
    #[serde(default)]
    pub absent: Vec<Version>,
    /// Whether the case reproduces it in only some runs.
    #[serde(default)]
    pub is_race: bool,
    /// A finding must match one of these.
    pub symptoms: Vec<SymptomPattern>,
    #[serde(default)]
    pub tags: TagPattern,
    /// Further conditions, which only the target interprets.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<serde_json::Value>,
}

/// A condition on the cause of a finding. An empty list or an absent field matches any value.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SymptomPattern {
    pub subjects: Vec<String>,
    pub property: Option<Property>,
    /// See [`Cause::get_symptom_id`].
    pub ids: Vec<String>,
    /// The ids of the calls that may fail.
    pub calls: Vec<String>,
    /// A substring of the subject's error or panic message, in which `*` matches any text.
    pub message: Option<String>,
    /// The exact normalized message.
    pub normalized_message: Option<String>,
}

/// A condition on the tag ids of a finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TagPattern {
    /// The finding must have each of these.
    pub all: BTreeSet<String>,
    /// The finding must have one of these, unless the set is empty.
    pub any: BTreeSet<String>,
    /// The finding must have none of these.
    pub none: BTreeSet<String>,
}

impl KnownBug {
    /// Returns the record restricted to the variants for which `is_selected` holds, if any does.
    pub fn select_variants(&self, is_selected: impl Fn(&BugVariant) -> bool) -> Option<Self> {
        let mut bug = self.clone();
        bug.variants.retain(is_selected);
        (!bug.variants.is_empty()).then_some(bug)
    }

    /// Returns the first measured release after the last one that has any variant.
    pub fn get_first_fixed_release(&self) -> Option<&Version> {
        let last_present = self.variants.iter().flat_map(|variant| &variant.present).max();
        let absent = self.variants.iter().flat_map(|variant| &variant.absent);
        absent.filter(|&release| Some(release) > last_present).min()
    }

    /// Returns whether `finding` has the symptom and tags of a variant.
    pub fn matches(&self, finding: &Finding) -> bool {
        self.variants.iter().any(|variant| variant.matches(finding))
    }

    /// Returns whether a variant is a crash, a hang or an exhaustion of memory.
    pub fn is_fatal(&self) -> bool {
        self.variants.iter().flat_map(|variant| &variant.symptoms).any(SymptomPattern::is_fatal)
    }

    /// Returns whether calling `subject` would end the worker in a case of `target` whose tags
    /// satisfy `has_tag`.
    pub fn predicts_crash(
        &self,
        target: &str,
        subject: &str,
        has_tag: impl Fn(&str) -> bool,
    ) -> bool {
        let is_crash =
            |symptom: &SymptomPattern| symptom.is_fatal() && is_allowed(&symptom.subjects, subject);
        self.variants.iter().any(|variant| {
            variant.target == target
                && variant.symptoms.iter().any(is_crash)
                && variant.tags.matches(&has_tag)
        })
    }
}

impl BugVariant {
    /// Returns whether `release` has the variant, or `None` if that has not been measured.
    pub fn is_present_in(&self, release: &str) -> Option<bool> {
        let release = Version::parse(release).ok()?;
        let is_present = self.present.contains(&release);
        (is_present || self.absent.contains(&release)).then_some(is_present)
    }

    /// Returns whether `finding` has the variant's target, tags and one of its symptoms. The
    /// target still has to check [`Self::conditions`].
    pub fn matches(&self, finding: &Finding) -> bool {
        self.target == finding.target
            && self.symptoms.iter().any(|symptom| symptom.matches(finding))
            && self.tags.matches(|tag| finding.tags.contains(tag))
    }

    /// Deserializes [`Self::conditions`], or returns `None` if the variant has none.
    pub fn parse_conditions<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.conditions.as_ref().map(T::deserialize).transpose()
    }
}

impl SymptomPattern {
    /// Returns the pattern that matches exactly `cause`.
    pub fn from_cause(cause: &Cause) -> Self {
        let key = cause.symptom_key.as_ref();
        Self {
            subjects: vec![cause.subject.clone()],
            property: Some(cause.property),
            ids: vec![cause.get_symptom_id().to_owned()],
            calls: key.and_then(|key| key.call.clone()).into_iter().collect(),
            message: None,
            normalized_message: key.and_then(|key| key.message.clone()),
        }
    }

    /// Returns whether the subject's `message` contains [`Self::message`].
    pub fn matches_message(&self, message: &str) -> bool {
        let mut remainder = message;
        for substring in self.message.iter().flat_map(|pattern| pattern.split('*')) {
            match remainder.split_once(substring) {
                Some((_, suffix)) => remainder = suffix,
                None => return false,
            }
        }
        true
    }

    fn matches(&self, finding: &Finding) -> bool {
        let cause = &finding.cause;
        let key = cause.symptom_key.as_ref();
        let call = key.and_then(|key| key.call.as_deref());
        let normalized_message = key.and_then(|key| key.message.as_ref());
        let message = if let FindingValue::Text(text) = &finding.got { text.as_str() } else { "" };
        is_allowed(&self.subjects, &cause.subject)
            && self.property.is_none_or(|property| property == cause.property)
            && is_allowed(&self.ids, cause.get_symptom_id())
            && is_allowed(&self.calls, call.unwrap_or_default())
            && self
                .normalized_message
                .as_ref()
                .is_none_or(|exact| Some(exact) == normalized_message)
            && self.matches_message(message)
    }

    fn is_fatal(&self) -> bool {
        self.property.is_some_and(Property::is_fatal)
    }
}

impl TagPattern {
    pub fn matches(&self, has_tag: impl Fn(&str) -> bool) -> bool {
        self.all.iter().all(|tag| has_tag(tag))
            && (self.any.is_empty() || self.any.iter().any(|tag| has_tag(tag)))
            && !self.none.iter().any(|tag| has_tag(tag))
    }
}

/// Returns whether `value` is in `allowed_values`. An empty list allows every value.
fn is_allowed(allowed_values: &[String], value: &str) -> bool {
    allowed_values.is_empty() || allowed_values.iter().any(|allowed| allowed == value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_wildcards_match_substrings_in_order() {
        let pattern = SymptomPattern {
            message: Some("has * nodes but * rows".to_owned()),
            ..SymptomPattern::default()
        };
        assert!(pattern.matches_message("graph has 2 nodes but storage has 1 rows, index.rs"));
        assert!(!pattern.matches_message("1 rows, and the graph has 2 nodes but"));
        assert!(!pattern.matches_message(""));
    }
}
