//! Renders values as Rust source, for reproducers that call only Lance's API.

#[cfg(feature = "table")]
pub mod quote;

use engine::finding::{Finding, FindingValue, Property};
use itertools::Itertools;
use roaring::{RoaringBitmap, RoaringTreemap};

use crate::{
    allocation::SIZE_TOLERANCE_FACTOR,
    history::{Address, Outcome},
    subject::{GroupInput, Input},
};

/// Defines `row_addr` and `row_set`, which the rendered expressions call.
pub const HELPERS: &str = "\
let row_addr = |fragment: u64, offset: u64| fragment << 32 | offset;
// Each tuple is a fragment id, its runs of rewritten rows, and whether to use run containers.
let row_set = |fragments: &[(u32, &[std::ops::RangeInclusive<u32>], bool)]| {
    roaring::RoaringTreemap::from_bitmaps(fragments.iter().map(|&(id, runs, run_compressed)| {
        let mut bitmap = roaring::RoaringBitmap::new();
        for run in runs {
            bitmap.insert_range(run.clone());
        }
        if run_compressed { bitmap.optimize() } else { bitmap.remove_run_compression() };
        (id, bitmap)
    }))
};
";

/// The imports that [`render_remap`] needs.
pub const IMPORTS: &str = "use lance_core::utils::row_addr_remap::*;\n";

/// Renders a raw address.
pub fn render_address(raw: u64) -> String {
    format!("row_addr({}, {})", Address(raw).fragment(), Address(raw).offset())
}

/// Renders an `Option` of a raw address.
pub fn render_entry(raw: Option<u64>) -> String {
    raw.map_or("None".to_owned(), |raw| format!("Some({})", render_address(raw)))
}

/// Renders a `Vec` of entries.
pub fn render_entries(batch: impl IntoIterator<Item = Option<u64>>) -> String {
    let batch = batch.into_iter().collect_vec();
    match batch.iter().all_equal_value() {
        Ok(&entry) if batch.len() > 1 => format!("vec![{}; {}]", render_entry(entry), batch.len()),
        _ => format!("vec![{}]", batch.into_iter().map(render_entry).join(", ")),
    }
}

/// Renders an entry of a direct map as a tuple.
pub fn render_map_entry(&(from, to): &(u64, Option<u64>)) -> String {
    format!("({}, {})", render_address(from), render_entry(to))
}

/// Renders a `RoaringTreemap`, preserving whether each fragment has run containers.
pub fn render_row_set(addresses: &RoaringTreemap) -> String {
    let render_fragment = |(id, bitmap): (u32, &RoaringBitmap)| {
        let mut offsets = bitmap.iter();
        let runs = std::iter::from_fn(|| offsets.next_range()).collect_vec();
        format!("({id}, &{runs:?}, {})", bitmap.statistics().n_run_containers > 0)
    };
    format!("row_set(&[{}])", addresses.bitmaps().map(render_fragment).join(", "))
}

/// Renders an array with each of `items` on separate lines.
pub fn render_array(items: impl IntoIterator<Item = String>) -> String {
    let lines: String = items.into_iter().map(|item| item + ",\n").collect();
    format!("[\n{}]", textwrap::indent(&lines, "    "))
}

/// Renders the constructor call for `input`. That of a compact form evaluates to a `Result`.
pub fn render_constructor(input: &Input) -> String {
    let render_group = |type_name: &str, old_field: String, group: &GroupInput| {
        let (rows, new) = (render_row_set(&group.survivors), &group.new);
        format!(
            "{type_name} {{\n    rewritten_old_row_addrs: {rows},\n    {old_field},\n    new_frags: vec!{new:?},\n}}"
        )
    };
    match input {
        Input::Compact(groups) => {
            let groups = groups.iter().map(|group| {
                let ids = group.old.iter().map(|&(id, _)| id).collect_vec();
                render_group("GroupInput", format!("old_frag_ids: vec!{ids:?}"), group)
            });
            format!("RowAddrRemap::compact({})", render_array(groups))
        }
        Input::CompactWithLayout(groups) => {
            let groups = groups.iter().map(|group| {
                render_group(
                    "GroupInputWithLayout",
                    format!("old_frags: vec!{:?}", group.old),
                    group,
                )
            });
            format!("RowAddrRemap::compact_with_layout({})", render_array(groups))
        }
        Input::Direct(map) => {
            format!(
                "RowAddrRemap::direct({}.into())",
                render_array(map.iter().map(render_map_entry))
            )
        }
        Input::Chained(inputs) => {
            format!("RowAddrRemap::chained({})", render_array(inputs.iter().map(render_remap)))
        }
        Input::WithRemovedFragments(inner, ids) => format!(
            "RowAddrRemap::with_removed_fragments({}.into(), roaring::RoaringBitmap::from({:?}))",
            render_remap(inner),
            ids.iter().collect_vec()
        ),
    }
}

/// Renders the `RowAddrRemap` of a valid `input`.
pub fn render_remap(input: &Input) -> String {
    let is_fallible = matches!(input, Input::Compact(_) | Input::CompactWithLayout(_));
    render_constructor(input) + if is_fallible { ".unwrap()" } else { "" }
}

/// Renders a return value of `RowAddrRemap::get`.
pub fn render_outcome(outcome: Outcome) -> String {
    match outcome {
        Outcome::Unaffected => "None".to_owned(),
        Outcome::Deleted => "Some(None)".to_owned(),
        Outcome::Moved(to) => format!("Some({})", render_entry(Some(to.0))),
    }
}

/// Renders the size that the expression `value` reports.
pub fn render_deep_size(value: &str) -> String {
    format!("lance_core::deepsize::DeepSizeOf::deep_size_of(&{value})")
}

/// Renders an assertion on the expression `size`, if `finding` is about a size.
pub fn render_size_assertion(size: &str, finding: &Finding) -> Option<String> {
    let (&FindingValue::Bytes(allocated), &FindingValue::Bytes(reported)) =
        (&finding.expected, &finding.got)
    else {
        return None;
    };
    if finding.cause.property == Property::CompactSize {
        return Some(format!("assert!({size} <= {allocated});"));
    }
    let bound = format!("{} {reported}", if reported > allocated { '<' } else { '>' });
    Some(format!(
        "// {allocated} bytes are allocated. The reported size must be within a factor of {SIZE_TOLERANCE_FACTOR} of that.\n\
         assert!({size} {bound});"
    ))
}
