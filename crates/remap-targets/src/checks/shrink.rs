//! Shrinks a case that consists of a history and its probes.

use std::rc::Rc;

use engine::{
    edit::{Edit, edit},
    finding::Finding,
};

use super::ProbeConfig;
use crate::{
    history::{History, Outcome, edit::lifted},
    model::HistoryModel,
};

/// Returns edits of the history and the probes that `select_parts` borrows from a case. Each edit
/// first pins the lookups of `finding`, so that the sample of a smaller history still includes them.
pub fn build_history_edits<C: 'static>(
    history: &History,
    probing: &ProbeConfig,
    finding: &Finding,
    select_parts: fn(&mut C) -> (&mut History, &mut ProbeConfig),
) -> Vec<Edit<C>> {
    let mut traversed_fragments = Vec::new();
    let mut pinned_addresses = Vec::from_iter(finding.address);
    if let Some(address) = finding.address {
        HistoryModel::new(history).trace_address(address, |version, current, outcome| {
            if outcome != Outcome::Unaffected {
                traversed_fragments.push((version, current.fragment()));
                pinned_addresses.push(current);
            }
        });
    }
    pinned_addresses.dedup();
    let pinned = Rc::new(ProbeConfig {
        pinned_addresses,
        pinned_batch: finding.batch.clone(),
        ..probing.clone()
    });
    let history_edits = lifted(history.edits(&traversed_fragments), move |case, change| {
        change(select_parts(case).0)
    });
    let probe_edits =
        lifted(pinned.build_edits(), move |case, change| change(select_parts(case).1));
    let pin_first = |change: Edit<C>| {
        let pinned = pinned.clone();
        edit(move |case| {
            select_parts(case).1.clone_from(&pinned);
            change(case);
        })
    };
    history_edits.chain(probe_edits).map(pin_first).collect()
}
