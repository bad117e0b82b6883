//! `invalid`: a valid version with one defect, which both compact constructors must reject.

use arbitrary::Arbitrary;
use engine::{
    case::Case,
    check::CheckRun,
    edit::{Edit, edit},
    explanation::Explanation,
    finding::{Finding, Property},
    validation::ValidationError,
};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::{
    checks::explain_history,
    codegen,
    history::{
        Form, FragmentId, Group, History, OldFragment,
        edit::lifted,
        recipe::{Budget, HistoryRecipe, Magnitude, decode},
    },
    subject::{GroupInput, Input, Subjects},
};

/// A case of the target `invalid`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InvalidCase {
    /// Whether the constructor is given the row counts of the old fragments.
    pub with_layout: bool,
    /// The valid version.
    pub groups: Vec<Group>,
    /// The defect that is applied to `groups`.
    pub defect: InputDefect,
    /// The old fragment that gets the defect, or whose group does.
    pub fragment: FragmentId,
    /// The distance past the boundary or, for a duplicate, between the original and the copy.
    pub excess: u32,
}

/// A defect that the constructors must reject. The rest of the version stays consistent, so that no
/// other validation can mask the one under test.
#[derive(
    Arbitrary,
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InputDefect {
    /// The group lists the fragment twice.
    RepeatedInGroup,
    /// Another group lists the fragment too, without survivors.
    RepeatedInOtherGroup,
    /// The whole group occurs twice.
    RepeatedGroup,
    /// A row past the fragment's end survives.
    SurvivorPastEnd,
    /// A row of a fragment that the group does not list survives, and has a new row.
    UnlistedSurvivor,
    /// The same, without a new row.
    UnlistedSurvivorWithoutRoom,
    /// The new fragments hold too few rows.
    TooFewNewRows,
    /// The new fragments hold too many rows.
    TooManyNewRows,
    /// One group has the excess rows that another lacks, so the version's total is correct.
    NewRowsInWrongGroup,
}

#[derive(Arbitrary)]
struct InvalidRecipe {
    defect: InputDefect,
    with_layout: bool,
    fragment: Option<u32>,
    excess: Option<Magnitude>,
    history: HistoryRecipe<1>,
}

impl InvalidCase {
    /// Returns the groups with the defect applied, or `None` if it is not applicable to them.
    fn apply_defect(&self) -> Option<Vec<GroupInput>> {
        let mut groups: Vec<_> = self.groups.iter().map(GroupInput::from).collect();
        let id = self.fragment.0;
        let (index, old_index) = groups.iter().enumerate().find_map(|(index, group)| {
            Some((index, group.old.iter().position(|old| old.0 == id)?))
        })?;
        let (old, distance) = (groups[index].old[old_index], self.excess as usize);
        // The index after the last group denotes a new group.
        let other = (index + 1 + distance % groups.len()) % (groups.len() + 1);
        let (group, rows) = (&mut groups[index], u64::from(self.excess) + 1);
        match self.defect {
            InputDefect::RepeatedInGroup => {
                group.old.insert((old_index + distance) % (group.old.len() + 1), old)
            }
            InputDefect::RepeatedInOtherGroup => {
                get_or_insert_group(&mut groups, other).old.push(old)
            }
            InputDefect::RepeatedGroup => groups.insert(other, groups[index].clone()),
            InputDefect::SurvivorPastEnd if !self.with_layout => return None,
            InputDefect::SurvivorPastEnd => {
                group.survivors.insert(self.fragment.at(old.1.saturating_add(self.excess)).0);
                add_rows(group, 1);
            }
            InputDefect::UnlistedSurvivor | InputDefect::UnlistedSurvivorWithoutRoom => {
                let listed: rustc_hash::FxHashSet<_> = group.old.iter().map(|old| old.0).collect();
                let mut candidates =
                    (0..).map(|step| id.wrapping_add(self.excess).wrapping_add(step));
                group
                    .survivors
                    .insert(FragmentId(candidates.find(|id| !listed.contains(id))?).at(0).0);
                add_rows(group, (self.defect == InputDefect::UnlistedSurvivor).into());
            }
            InputDefect::TooFewNewRows => _ = remove_rows(group, rows)?,
            InputDefect::TooManyNewRows => add_rows(group, rows),
            InputDefect::NewRowsInWrongGroup => {
                let removed_count = remove_rows(group, rows)?;
                add_rows(get_or_insert_group(&mut groups, other), removed_count);
            }
        }
        Some(groups)
    }

    fn build_input<'a>(&self, groups: &'a [GroupInput]) -> Input<'a> {
        if self.with_layout { Input::CompactWithLayout(groups) } else { Input::Compact(groups) }
    }

    fn to_history(&self) -> History {
        let form = if self.with_layout { Form::CompactWithLayout } else { Form::Compact };
        History::single(form, self.groups.clone())
    }
}

fn get_or_insert_group(groups: &mut Vec<GroupInput>, index: usize) -> &mut GroupInput {
    groups.resize_with(groups.len().max(index + 1), GroupInput::default);
    &mut groups[index]
}

fn add_rows(group: &mut GroupInput, mut rows: u64) {
    while rows > 0 {
        match group.new.last_mut().filter(|new| new.1 < u32::MAX) {
            Some((_, row_count)) => {
                let added = rows.min((u32::MAX - *row_count).into());
                *row_count += added as u32;
                rows -= added;
            }
            None => group.new.push((u32::MAX - 1 - group.new.len() as u32, 0)),
        }
    }
}

/// Removes up to `rows` from the end of the new fragments. Returns their number, unless it is zero.
fn remove_rows(group: &mut GroupInput, rows: u64) -> Option<u64> {
    let mut removed_count = 0;
    while removed_count < rows
        && let Some((id, row_count)) = group.new.pop()
    {
        let removed = (rows - removed_count).min(row_count.into());
        removed_count += removed;
        group.new.extend(Some((id, row_count - removed as u32)).filter(|new| new.1 > 0));
    }
    (removed_count > 0).then_some(removed_count)
}

impl Case for InvalidCase {
    const TARGET: &'static str = "invalid";

    fn features() -> Vec<&'static str> {
        InputDefect::VARIANTS.iter().map(<&str>::from).collect()
    }

    fn generate(bytes: &[u8]) -> Self {
        let (recipe, draw) = decode::<InvalidRecipe>(bytes);
        let (_, mut groups) =
            recipe.history.compactions_only().resolve(Budget::drawn(draw)).into_single();
        let old =
            || groups.iter().flat_map(|group| group.old.iter().map(move |old| (old.id, group)));
        let pick = recipe.fragment.map_or(usize::MAX, |pick| pick as usize % old().count().max(1));
        let chosen =
            old().take(pick.saturating_add(1)).last().map(|(id, group)| (id, group.written_rows()));
        let (fragment, written) = chosen.unwrap_or_else(|| {
            let old = OldFragment {
                id: FragmentId(0),
                rows: 1,
                survivors: Default::default(),
                run_compressed: false,
            };
            groups.push(Group { old: vec![old], new: Vec::new() });
            (FragmentId(0), 0)
        });
        let defect = match recipe.defect {
            InputDefect::TooFewNewRows | InputDefect::NewRowsInWrongGroup if written == 0 => {
                InputDefect::TooManyNewRows
            }
            defect => defect,
        };
        Self {
            with_layout: recipe.with_layout || defect == InputDefect::SurvivorPastEnd,
            groups,
            defect,
            fragment,
            excess: recipe.excess.map_or(0, |excess| excess.within((0, 32))),
        }
    }

    fn validate(&self) -> Result<(), ValidationError> {
        Group::validate_all(&self.groups)?;
        let problem =
            format!("fragment {} is not an old fragment that can have this defect", self.fragment);
        self.apply_defect().map(drop).ok_or_else(|| ValidationError::new("fragment", problem))
    }

    fn check(&self, check_run: &mut CheckRun) {
        let defect = <&str>::from(self.defect);
        check_run.record_feature(defect);
        let invalid_groups = self.apply_defect().expect("the defect of a valid case is applicable");
        for (name, build) in check_run.get_resource::<Subjects>().iter() {
            check_run.call_subject(name, &[], |_| {
                if build(&self.build_input(&invalid_groups)).is_err() {
                    return Ok(());
                }
                let expected = format!("an error for {defect}");
                Err(Finding::new(Property::RefusesInvalid, expected, "a remap")
                    .with_symptom(self.defect.describe_rule()))
            });
        }
    }

    fn edits(&self, _: &Finding) -> Vec<Edit<Self>> {
        let history_edits =
            lifted(self.to_history().edits(&[(0, self.fragment)]), |case: &mut Self, change| {
                let mut history = case.to_history();
                let old_index = history.old_fragments().position(|old| old.id == case.fragment);
                change(&mut history);
                // If the fragment was renamed or removed, the defect moves to the one now at its index.
                let ids: Vec<_> = history.old_fragments().map(|old| old.id).collect();
                if !ids.contains(&case.fragment) {
                    case.fragment =
                        *ids.get(old_index.unwrap_or(0)).or(ids.last()).unwrap_or(&case.fragment);
                }
                let (form, groups) = history.into_single();
                (case.with_layout, case.groups) = (form != Form::Compact, groups);
            });
        let mut edits =
            vec![edit(|case: &mut Self| case.excess = 0), edit(|case: &mut Self| case.excess /= 2)];
        edits.extend(history_edits);
        edits
    }

    fn explain_finding(&self, _: &Finding) -> Explanation {
        Explanation {
            non_default_writer_input: Some(self.defect.describe_rule().to_owned()),
            ..explain_history(&self.to_history(), None)
        }
    }

    fn reproducer(&self, _: &Finding) -> String {
        let built = codegen::render_constructor(
            &self.build_input(&self.apply_defect().unwrap_or_default()),
        );
        let (imports, helpers, rule) =
            (codegen::IMPORTS, codegen::HELPERS, self.defect.describe_rule());
        format!(
            "{imports}{helpers}\nlet remap = {built};\nassert!(remap.is_err(), \"accepted {rule}\");\n"
        )
    }
}

impl InputDefect {
    /// Describes the invalid input. Defects that one validation detects share a description.
    fn describe_rule(self) -> &'static str {
        match self {
            Self::RepeatedInGroup | Self::RepeatedInOtherGroup | Self::RepeatedGroup => {
                "an old fragment listed twice"
            }
            Self::SurvivorPastEnd => "a survivor past its fragment's end",
            Self::UnlistedSurvivor | Self::UnlistedSurvivorWithoutRoom => {
                "a survivor of an unlisted fragment"
            }
            Self::TooFewNewRows | Self::TooManyNewRows | Self::NewRowsInWrongGroup => {
                "new rows that differ in number from the survivors"
            }
        }
    }
}
