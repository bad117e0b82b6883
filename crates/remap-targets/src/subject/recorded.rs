//! Reads a history as Lance records it in a table's fragment reuse index.

use lance_table::system_index::frag_reuse::{FragDigest, FragReuseGroup, FragReuseIndexDetails};
use roaring::RoaringTreemap;

use super::Refusal;
use crate::history::{
    Form, FragmentId, Group, History, NewFragment, Offsets, OldFragment, Version,
};

/// Converts `details` to a history, and rejects an invalid one.
pub fn recorded_history(details: &FragReuseIndexDetails) -> Result<History, Refusal> {
    let mut history = History::default();
    for version in &details.versions {
        let groups = version.groups.iter().map(recorded_group).collect::<Result<_, _>>()?;
        history.0.push(Version::Rewrite { form: Form::CompactWithLayout, groups });
    }
    history.validate()?;
    Ok(history)
}

/// Converts `recorded` to a group, without validating it.
pub fn recorded_group(recorded: &FragReuseGroup) -> Result<Group, Refusal> {
    let addresses = RoaringTreemap::deserialize_from(&*recorded.changed_row_addrs)?;
    let mut bitmaps: rustc_hash::FxHashMap<_, _> = addresses.bitmaps().collect();
    let layout = |digest: &FragDigest| -> Result<_, Refusal> {
        Ok(NewFragment {
            id: FragmentId(digest.id.try_into()?),
            rows: digest.physical_rows.try_into()?,
        })
    };
    let mut old = Vec::new();
    for digest in &recorded.old_frags {
        let NewFragment { id, rows } = layout(digest)?;
        let mut fragment =
            OldFragment { id, rows, survivors: Offsets::default(), run_compressed: false };
        if let Some(bitmap) = bitmaps.remove(&id.0) {
            if bitmap.contains(u32::MAX) {
                return Err(format!("fragment {id} has a survivor past any fragment's end").into());
            }
            let mut offsets = bitmap.iter();
            let runs = std::iter::from_fn(|| offsets.next_range());
            fragment.survivors = runs.map(|run| *run.start()..run.end() + 1).collect();
            fragment.run_compressed = bitmap.statistics().n_run_containers > 0;
        }
        old.push(fragment);
    }
    if let Some(id) = bitmaps.keys().min() {
        return Err(format!("fragment {id} has survivors, but its group does not list it").into());
    }
    Ok(Group { old, new: recorded.new_frags.iter().map(layout).collect::<Result<_, _>>()? })
}
