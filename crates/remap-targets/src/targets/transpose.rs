//! `transpose`: checks the direct map that compaction builds by default, one group at a time.

use arbitrary::Arbitrary;
use engine::{
    case::Case,
    check::{CheckResult, CheckRun, PanicContext, expect_ok},
    explanation::Explanation,
    finding::{Finding, FindingValue, Property},
    validation::{ValidationError, check_limit},
};
use lance_table_runtime::optimize::remapping::transpose_row_ids_from_digest;
use serde::{Deserialize, Serialize};

use crate::{
    checks::{
        check_outcome, explain_history,
        features::{self, FeatureDetector},
        invariants::check_allocation_limit,
    },
    codegen::{self, quote::append_driver_items},
    history::{
        Address, Form, FragmentId, Group, History, Outcome,
        edit::{Edit, edit, lifted},
        recipe::{Budget, HistoryRecipe, Magnitude, decode},
    },
    model::HistoryModel,
    subject::{GroupInput, Input, Lance, Subject},
    targets::frag_reuse::{DRIVER_SOURCE, driver},
};

/// The limit on old rows, each of which has a map entry.
const MAX_ROWS: u64 = 1 << 22;
/// Large enough to affect the map's capacity, and too small to exhaust memory.
const MAX_OVERCOUNT: u32 = 1 << 20;
/// One case in this many has an overcount.
const OVERCOUNT_PERIOD: u8 = 8;
/// The map's capacity may be this many entries per old row, plus [`BASE_CAPACITY`].
const MAX_CAPACITY_PER_ROW: usize = 4;
const BASE_CAPACITY: usize = 1 << 10;

const OVERCOUNT_TAG: &str = "too many deleted rows in a digest";

/// A case of the target `transpose`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TransposeCase {
    groups: Vec<Group>,
    /// One group is transposed again with this many more deleted rows in its first digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    overcount: Option<u32>,
}

#[derive(Arbitrary)]
struct TransposeRecipe {
    history: HistoryRecipe<1>,
    overcount_choice: u8,
    overcount: Magnitude,
}

/// Each group is tagged with its own features, so that a known bug in one hides nothing in another.
const GROUP_FEATURES: &[FeatureDetector<Group>] = &[
    ("no old fragment", |group| group.old.is_empty()),
    ("old fragment without rows", |group| group.old.iter().any(|old| old.rows == 0)),
    ("old fragments out of id order", |group| !group.reads_in_id_order()),
    ("old fragment with the tombstone id", |group| {
        group.old.iter().any(|old| old.id == FragmentId::TOMBSTONE)
    }),
    ("wholly deleted fragment", |group| {
        group.old.iter().any(|old| old.rows > 0 && old.survivors.is_empty())
    }),
    ("deleted rows", |group| group.old.iter().any(|old| old.survivors.len() < old.rows)),
    ("old fragment above 2^16 rows", |group| group.old.iter().any(|old| old.rows > 1 << 16)),
    ("merge", |group| group.old.len() > 1),
    ("split", |group| group.new.len() > 1),
    ("empty new fragment", |group| group.new.iter().any(|new| new.rows == 0)),
];

/// Checks that the map has exactly the old rows, with the outcomes of the model and the compact form.
fn check_group(group: &Group, context: &mut PanicContext) -> CheckResult {
    let input = GroupInput::from(group);
    let digests = driver::build_group(&input.survivors, &input.old, &input.new);
    let mut map = transpose_row_ids_from_digest(
        input.survivors.clone(),
        &digests.old_frags,
        &digests.new_frags,
    );
    check_allocation_limit(map.capacity(), compute_max_capacity(group), "entries")?;
    let model = HistoryModel::new(&History::single(Form::Direct, vec![group.clone()]));
    let compact = expect_ok(Lance::build(&Input::CompactWithLayout(&[input])))?;
    for address in group.old.iter().flat_map(|old| (0..old.rows).map(|offset| old.id.at(offset))) {
        context.address = Some(address);
        let expected = model.get(address);
        check_outcome(Property::Get, expected, compact.get(address))
            .map_err(|finding| finding.with_symptom("the compact form is wrong"))?;
        check_outcome(Property::Get, expected, map.remove(&address.0).into())?;
    }
    let Some((extra_address, destination)) = map.into_iter().min() else { return Ok(()) };
    context.address = Some(Address(extra_address));
    check_outcome(Property::Get, Outcome::Unaffected, Some(destination).into())
}

fn count_old_rows(group: &Group) -> u64 {
    group.old.iter().map(|old| u64::from(old.rows)).sum()
}

fn compute_max_capacity(group: &Group) -> usize {
    BASE_CAPACITY + MAX_CAPACITY_PER_ROW * count_old_rows(group) as usize
}

/// Checks that an impossible count of deleted rows does not determine the map's capacity.
fn check_overcount(group: &Group, overcount: u32) -> CheckResult {
    let input = GroupInput::from(group);
    let mut digests = driver::build_group(&input.survivors, &input.old, &input.new);
    let Some(first) = digests.old_frags.first_mut() else { return Ok(()) };
    first.num_deleted_rows += overcount as usize;
    let map =
        transpose_row_ids_from_digest(input.survivors, &digests.old_frags, &digests.new_frags);
    check_allocation_limit(map.capacity(), compute_max_capacity(group), "entries")
}

impl TransposeCase {
    fn to_history(&self) -> History {
        History::single(Form::Direct, self.groups.clone())
    }
}

impl Case for TransposeCase {
    const TARGET: &'static str = "transpose";

    fn features() -> Vec<&'static str> {
        features::list_names(GROUP_FEATURES).chain([OVERCOUNT_TAG]).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (recipe, draw) = decode::<TransposeRecipe>(bytes);
        let history = recipe.history.compactions_only().resolve(Budget::drawn_small(draw));
        let (_, groups) = history.into_single();
        let has_overcount = recipe.overcount_choice.is_multiple_of(OVERCOUNT_PERIOD);
        Self { groups, overcount: has_overcount.then(|| recipe.overcount.up_to(MAX_OVERCOUNT)) }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        Group::validate_all(&self.groups)?;
        check_limit("overcount", self.overcount.unwrap_or(0).into(), "rows", MAX_OVERCOUNT.into())?;
        check_limit("groups", self.groups.iter().map(count_old_rows).sum(), "rows", MAX_ROWS)
    }

    fn check(&self, check_run: &mut CheckRun) {
        let mut first_passing_group = None;
        for group in &self.groups {
            let matching = GROUP_FEATURES.iter().filter(|(_, predicate)| predicate(group));
            let tags = Vec::from_iter(matching.map(|(name, _)| *name));
            if check_run
                .call_subject("lance", &tags, |context| check_group(group, context))
                .is_some()
            {
                first_passing_group.get_or_insert(group);
                check_run.verdict.addresses += count_old_rows(group);
            } else if check_run.verdict.findings.is_empty() {
                // A known bug was suppressed.
                check_run.verdict.partial = true;
            } else {
                break;
            }
        }
        if let Some((group, overcount)) = first_passing_group.zip(self.overcount) {
            check_run
                .call_subject("lance", &[OVERCOUNT_TAG], |_| check_overcount(group, overcount));
            check_run.record_feature(OVERCOUNT_TAG);
        }
        features::record_matching(check_run, GROUP_FEATURES, self.groups.iter());
    }

    fn edits(&self, finding: &Finding) -> Vec<Edit<Self>> {
        let fragments = Vec::from_iter(finding.address.map(|address| (0, address.fragment())));
        let history_edits =
            lifted(self.to_history().edits(&fragments), |case: &mut Self, change| {
                let mut history = case.to_history();
                change(&mut history);
                (_, case.groups) = history.into_single();
            });
        let overcount_edits = [
            edit(|case: &mut Self| case.overcount = None),
            edit(|case: &mut Self| {
                case.overcount = case.overcount.map(|rows| rows.next_power_of_two() / 2)
            }),
        ];
        history_edits.chain(overcount_edits).collect()
    }

    fn explain_finding(&self, finding: &Finding) -> Explanation {
        let mut explanation = explain_history(&self.to_history(), finding.address);
        if finding.tags.contains(OVERCOUNT_TAG) {
            explanation.non_default_writer_input = Some(OVERCOUNT_TAG.to_owned());
        }
        explanation
    }

    fn reproducer(&self, finding: &Finding) -> String {
        let mut statements = format!(
            "use lance_table_runtime::optimize::remapping::transpose_row_ids_from_digest;\n{}\n\
             let mut map = HashMap::new();\n",
            codegen::HELPERS
        );
        let overcount = self.overcount.filter(|_| finding.tags.contains(OVERCOUNT_TAG));
        for group in &self.groups {
            let GroupInput { survivors, old, new } = group.into();
            statements += &format!(
                "let survivors = {};\nlet mut digests = build_group(&survivors, &{old:?}, &{new:?});\n",
                codegen::render_row_set(&survivors),
            );
            if let Some(overcount) = overcount
                && !old.is_empty()
            {
                statements += &format!("digests.old_frags[0].num_deleted_rows += {overcount};\n");
            }
            statements += "let group_map = transpose_row_ids_from_digest(survivors, &digests.old_frags, &digests.new_frags);\n";
            if finding.cause.property == Property::InProportion {
                let limit = compute_max_capacity(group);
                statements += &format!(
                    "assert!(group_map.capacity() <= {limit}, \"capacity is {{}} entries\", group_map.capacity());\n"
                );
            }
            statements += "map.extend(group_map);\n";
        }
        if let (Some(address), &FindingValue::Outcome(expected)) =
            (finding.address, &finding.expected)
        {
            let (address, expected) =
                (codegen::render_address(address.0), codegen::render_outcome(expected));
            statements += &format!("assert_eq!(map.get(&{address}).copied(), {expected});");
        }
        append_driver_items(&statements, DRIVER_SOURCE)
    }
}
