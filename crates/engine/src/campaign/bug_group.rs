//! Groups shrunk findings by bug.

use itertools::Itertools;

use crate::{
    finding::Finding,
    triage::{FailingCase, SavedCase, SavedFinding, Signature},
};

/// The findings that appear to be one bug.
pub struct BugGroup {
    /// The case that the report shows.
    pub representative: FailingCase,
    /// Whether Lance's default writer can produce that case.
    is_from_default_writer: bool,
    /// The signature of the smallest case, without the restriction to the default writer.
    signature_of_smallest: Signature,
    /// The signatures of the findings that the target's `is_same_bug` added.
    related_signatures: Vec<Signature>,
    /// The finding of each of `related_signatures`.
    related_findings: Vec<Finding>,
}

impl BugGroup {
    pub fn new(representative: FailingCase, signature_of_smallest: Signature) -> Self {
        let is_from_default_writer = representative.is_from_default_writer();
        Self {
            is_from_default_writer,
            representative,
            signature_of_smallest,
            related_signatures: Vec::new(),
            related_findings: Vec::new(),
        }
    }

    /// Whether `failing_case` belongs to this group and need not be shrunk. If `is_out_of_time`, an
    /// equal cause is enough.
    pub fn is_duplicate(&self, failing_case: &FailingCase, is_out_of_time: bool) -> bool {
        let signature = Signature::of(&failing_case.finding);
        // A finding without a symptom can be classified only after shrinking.
        let is_classified = !signature.cause.symptom.is_empty() || signature.needs_nesting();
        let is_same = is_classified && self.covers(&signature)
            || is_out_of_time
                && failing_case
                    .find_recurrence(vec![self.representative.finding.clone()])
                    .is_some();
        is_same && (self.is_from_default_writer || !failing_case.is_from_default_writer())
    }

    fn covers(&self, signature: &Signature) -> bool {
        [&self.signature_of_smallest]
            .into_iter()
            .chain(&self.related_signatures)
            .any(|own| own.covers(signature))
    }

    /// Returns one related finding for each cause other than the representative's.
    pub fn list_related_findings(&self) -> impl Iterator<Item = &Finding> {
        let findings = self.related_findings.iter().unique_by(|finding| &finding.cause);
        findings.filter(|finding| finding.cause != self.representative.finding.cause)
    }

    /// Adds this group to `groups`, and merges it with those of the same bug.
    pub fn merge_into(mut self, groups: &mut Vec<Self>) {
        if let Some(existing) =
            groups.iter_mut().find(|existing| existing.covers(&self.signature_of_smallest))
        {
            return existing.merge(self);
        }
        let target = self.representative.case.get_target();
        let is_related = |existing: &&mut Self| {
            existing.representative.case.target() == target.name
                && (target.is_same_bug)(
                    &existing.representative.finding,
                    &self.representative.finding,
                )
        };
        if let Some(existing) = groups.iter_mut().find(is_related) {
            existing.related_findings.push(self.representative.finding.clone());
            existing.related_signatures.push(self.signature_of_smallest.clone());
            return existing.merge(self);
        }
        let signature_of_smallest = self.signature_of_smallest.clone();
        for more_specific in groups.extract_if(.., |existing| {
            signature_of_smallest.covers(&existing.signature_of_smallest)
        }) {
            self.merge(more_specific);
        }
        groups.push(self);
    }

    /// Merges `other`. Its case becomes the representative if only it is from the default writer.
    fn merge(&mut self, other: Self) {
        self.related_findings.extend(other.related_findings);
        self.related_signatures.extend(other.related_signatures);
        if other.is_from_default_writer && !self.is_from_default_writer {
            (self.representative, self.is_from_default_writer) = (other.representative, true);
        }
    }

    /// Sets the tags of a worker crash, which are collected in a separate run.
    pub fn set_tags(&mut self, tags: std::collections::BTreeSet<String>) {
        self.representative.finding.tags = tags;
        self.signature_of_smallest = Signature::of(&self.representative.finding);
    }

    fn list_signatures(&self) -> Vec<Signature> {
        let representative = Signature::of(&self.representative.finding);
        let mut signatures = vec![self.signature_of_smallest.clone()];
        signatures.extend(
            self.related_signatures
                .iter()
                .cloned()
                .chain((!self.covers(&representative)).then_some(representative)),
        );
        signatures
    }

    /// Returns the saved finding that matches this group, if any.
    pub fn find_in<'a>(&self, saved_finding: &'a [SavedFinding]) -> Option<&'a SavedFinding> {
        let signatures = self.list_signatures();
        saved_finding.iter().find(|saved_finding| {
            signatures.iter().any(|signature| saved_finding.covers(signature))
        })
    }

    /// Serializes the representative as a saved case.
    pub fn to_json(&self) -> String {
        let FailingCase { case, finding } = &self.representative;
        SavedCase::json_of_finding(&**case, &finding.format_title(), &self.list_signatures())
    }
}
