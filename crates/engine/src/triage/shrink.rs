//! Minimizes failing cases.

use rustc_hash::FxHashSet;

use crate::{case::AnyCase, finding::Finding};

/// A case with one of its findings.
pub struct FailingCase {
    /// The case.
    pub case: Box<dyn AnyCase>,
    /// One of its findings.
    pub finding: Finding,
}

impl FailingCase {
    /// Returns the first of `findings` that has this finding's cause.
    pub fn find_recurrence(&self, findings: Vec<Finding>) -> Option<Finding> {
        let cause = &self.finding.cause;
        findings.into_iter().find(|Finding { cause: other, .. }| {
            cause.has_same_subject_and_property(other)
                && (cause.symptom.is_empty() || cause.symptom == other.symptom)
        })
    }

    /// Whether its target runs on a backend.
    pub(crate) fn needs_backend(&self) -> bool {
        self.case.get_target().needs_backend
    }

    /// Whether Lance's default writer can produce the case, so that any user can hit the bug.
    pub fn is_from_default_writer(&self) -> bool {
        self.case.explain(&self.finding).non_default_writer_input.is_none()
    }
}

/// Returns the smallest case with the same cause that edits reach from `failing_case`, or `None` if
/// no edit applies. A case that Lance's default writer can produce stays one.
///
/// `check` returns the findings of a case. Shrinking stops when `should_continue` returns `false`.
pub fn shrink<E>(
    failing_case: &FailingCase,
    check: impl FnMut(&dyn AnyCase) -> Result<Vec<Finding>, E>,
    should_continue: impl Fn() -> bool,
) -> Result<Option<FailingCase>, E> {
    shrink_with_filter(failing_case, check, should_continue, |from, to| {
        to.is_from_default_writer() || !from.is_from_default_writer()
    })
}

/// Like [`shrink`], without the restriction to the default writer. The results for one bug are then
/// most similar.
pub fn shrink_ignoring_writer<E>(
    failing_case: &FailingCase,
    check: impl FnMut(&dyn AnyCase) -> Result<Vec<Finding>, E>,
    should_continue: impl Fn() -> bool,
) -> Result<Option<FailingCase>, E> {
    shrink_with_filter(failing_case, check, should_continue, |_, _| true)
}

fn shrink_with_filter<E>(
    failing_case: &FailingCase,
    mut check: impl FnMut(&dyn AnyCase) -> Result<Vec<Finding>, E>,
    should_continue: impl Fn() -> bool,
    is_allowed_step: impl Fn(&FailingCase, &FailingCase) -> bool,
) -> Result<Option<FailingCase>, E> {
    let mut smallest: Option<FailingCase> = None;
    let mut tried_hashes = FxHashSet::from_iter([failing_case.case.get_hash()]);
    // After a successful edit, the same edit often applies again and the earlier ones do not.
    let mut index = 0;
    loop {
        let current = smallest.as_ref().unwrap_or(failing_case);
        let mut success = None;
        for (offset, case) in
            current.case.list_shrink_candidates(&current.finding, index).enumerate()
        {
            if !should_continue() {
                break;
            }
            if tried_hashes.insert(case.get_hash())
                && case.get_validation_error().is_none()
                && let Some(finding) = current.find_recurrence(check(&*case)?)
                && let smaller = (FailingCase { case, finding })
                && is_allowed_step(current, &smaller)
            {
                success = Some((index + offset, smaller));
                break;
            }
        }
        match success {
            Some((edit_index, smaller)) => (index, smallest) = (edit_index, Some(smaller)),
            None if index > 0 => index = 0,
            None => return Ok(smallest),
        }
    }
}
