//! Explains a finding in terms of its history.

use engine::{explanation::Explanation, finding::FragmentRewrite};

use crate::{
    history::{Address, History, OldFragment, Outcome, Version},
    model::HistoryModel,
};

/// In a longer history, the trace omits the versions that do not affect the address.
const MAX_FULLY_TRACED_VERSIONS: usize = 16;

/// Returns the lineage of `history`, and the expected trace of `address` through it.
pub fn explain_history(history: &History, address: Option<Address>) -> Explanation {
    let mut trace = Vec::new();
    if let Some(address) = address {
        HistoryModel::new(history).trace_address(address, |version, current, outcome| {
            let form = match &history.0[version] {
                Version::Remove(_) => "with_removed_fragments",
                other => other.form().name(),
            };
            if outcome != Outcome::Unaffected || history.0.len() <= MAX_FULLY_TRACED_VERSIONS {
                trace.push(format!("version {version} ({form}): {current} is {outcome}"));
            }
        });
    }
    Explanation {
        trace,
        non_default_writer_input: history.beyond_stock_writer().map(str::to_owned),
        lineage: list_rewrites(history),
    }
}

fn list_rewrites(history: &History) -> Vec<FragmentRewrite> {
    let describe_old =
        |old: &OldFragment| (old.id, format!("survivors: {} of {}", old.survivors.len(), old.rows));
    let describe_row = |address: Address| (address.fragment(), format!("row {}", address.offset()));
    let mut rewrites = Vec::new();
    for (version_index, version) in history.0.iter().enumerate() {
        for (group_index, group) in version.groups().iter().enumerate() {
            rewrites.push(FragmentRewrite {
                label: format!("version {version_index}, group {group_index}"),
                from: group.old.iter().map(describe_old).collect(),
                to: group.new.iter().map(|new| (new.id, format!("rows: {}", new.rows))).collect(),
            });
        }
        if let Version::Remove(ids) = version {
            rewrites.push(FragmentRewrite {
                label: format!("version {version_index}, removal"),
                from: ids.iter().map(|&id| (id, "removed".to_owned())).collect(),
                to: Vec::new(),
            });
        }
        for &(from, to) in version.entries() {
            rewrites.push(FragmentRewrite {
                label: format!("version {version_index}, entry"),
                from: vec![describe_row(from)],
                to: to.into_iter().map(describe_row).collect(),
            });
        }
    }
    rewrites
}
