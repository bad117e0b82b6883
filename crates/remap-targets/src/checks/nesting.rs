//! How the versions of a chain are grouped into nested calls of `chained`.

use engine::{
    edit::{Edit, edit},
    validation::{ValidationError, check_limit},
};
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::{history::recipe::Random, subject::Input};

const MAX_DEPTH: usize = 32;
const MAX_INNER_CHAINS: u64 = 1 << 10;
const MAX_DOTS: u64 = 1 << 17;
const MAX_GENERATED_DEPTH: u32 = 4;
/// A longer history gets runs of dots, so that inner chains are long too.
const MAX_SINGLE_DOTS: usize = 12;
const MAX_GENERATED_DOTS: usize = 1 << 8;

/// Brackets such as `.(..)()`. Each dot is the next version, and each pair of brackets a chain
/// within the outer one. Versions without a dot follow in the outer chain. A removal wraps the next
/// item of its chain, as the remap of `with_removed_fragments`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChainNesting(String);

impl ChainNesting {
    /// Generates random brackets around the first few of `version_count` versions.
    pub fn generate(version_count: usize, random: &mut Random) -> Self {
        let (mut text, mut depth, mut remaining) =
            (String::new(), 0, version_count.min(MAX_GENERATED_DOTS));
        let max_run_length = if remaining <= MAX_SINGLE_DOTS { 1 } else { remaining * 3 / 4 };
        while remaining > 0 || depth > 0 {
            let (symbol, next_depth, used) = match random.random_range(0..4) {
                0 if depth < MAX_GENERATED_DEPTH => ('(', depth + 1, 0),
                2 | 3 if remaining > 0 => {
                    ('.', depth, random.random_range(1..=max_run_length).min(remaining))
                }
                _ if depth > 0 => (')', depth - 1, 0),
                _ => continue,
            };
            text.extend(std::iter::repeat_n(symbol, used.max(1)));
            (depth, remaining) = (next_depth, remaining - used);
        }
        Self(text)
    }

    /// Whether there is no inner chain.
    pub fn is_flat(&self) -> bool {
        !self.0.contains('(')
    }

    /// Checks that the brackets are balanced and within the limits.
    pub fn validate(&self) -> Result<(), ValidationError> {
        let unbalanced_error =
            || ValidationError::new("nesting", "expected only dots and balanced brackets");
        let count = |symbol| self.0.matches(symbol).count() as u64;
        check_limit("nesting", count('('), "inner chains", MAX_INNER_CHAINS)?;
        check_limit("nesting", count('.'), "dots", MAX_DOTS)?;
        let mut depth = 0u64;
        for symbol in self.0.chars() {
            depth = match symbol {
                '.' => depth,
                '(' => depth + 1,
                ')' if depth > 0 => depth - 1,
                _ => return Err(unbalanced_error()),
            };
            check_limit("nesting", depth, "levels", MAX_DEPTH as u64)?;
        }
        if depth == 0 { Ok(()) } else { Err(unbalanced_error()) }
    }

    /// Groups `versions` into one chain with these brackets.
    pub fn apply<'a>(&self, mut versions: impl Iterator<Item = Input<'a>>) -> Input<'a> {
        let (mut outer, mut current) = (Vec::new(), Vec::new());
        for symbol in self.0.chars() {
            match symbol {
                '(' => outer.push(std::mem::take(&mut current)),
                ')' => {
                    let inner = std::mem::replace(&mut current, outer.pop().unwrap_or_default());
                    current.push(build_chain(inner));
                }
                _ => current.extend(versions.next()),
            }
        }
        current.extend(versions);
        build_chain(current)
    }

    /// Formats the calls that chain `version_count` versions, such as `chained(0, chained(1, 2))`.
    pub fn format_calls(&self, version_count: usize) -> String {
        let mut numbers = (0..version_count).map(|number| format!("{number}, "));
        let mut text = String::from("chained(");
        for symbol in self.0.chars() {
            match symbol {
                '(' => text += "chained(",
                ')' => text += "), ",
                _ => text.extend(numbers.next()),
            }
        }
        text.extend(numbers);
        (text + ")").replace(", )", ")")
    }

    /// Returns edits that each remove all symbols, one dot, or an opening and the next closing bracket.
    pub fn build_edits(&self) -> Vec<Edit<Self>> {
        let mut edits = vec![edit(|nesting: &mut Self| nesting.0.clear())];
        for (start, symbol) in self.0.char_indices() {
            let end = match symbol {
                '.' => start,
                '(' if let Some(distance) = self.0[start..].find(')') => start + distance,
                _ => continue,
            };
            edits.push(edit(move |nesting: &mut Self| {
                let kept =
                    nesting.0.char_indices().filter(|&(index, _)| index != start && index != end);
                nesting.0 = kept.map(|(_, symbol)| symbol).collect();
            }));
        }
        edits
    }
}

/// Chains `items`, in which each removal still has an empty remap, and takes the next item instead.
fn build_chain(items: Vec<Input>) -> Input {
    let (mut items, mut chain) = (items.into_iter(), Vec::new());
    while let Some(mut item) = items.next() {
        if let Input::WithRemovedFragments(inner, _) = &mut item
            && let Some(next) = items.next()
        {
            **inner = next;
        }
        chain.push(item);
    }
    Input::Chained(chain)
}
