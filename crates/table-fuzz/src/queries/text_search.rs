//! Full-text searches.

use table::index::{IndexFamily, Search, TextQuery};

use super::selection::Selection;
use crate::{
    arguments::validation::{Declarations, Validation, is_identifier, require_rule},
    model::{Applicable, SkipReason, skip_if},
};

/// Keeps the rows whose text in `column` matches `query`.
pub fn apply_search(selection: &mut Selection, column: &str, query: &TextQuery) -> Applicable {
    let snapshot = selection.snapshot;
    let name = snapshot.get_lance_name(column)?;
    let state = snapshot
        .list_indexes_on(column)
        .find(|state| state.index.kind.get_family() == IndexFamily::FullText)
        .ok_or(SkipReason::IndexMissing)?;
    let is_phrase = matches!(query, TextQuery::Phrase(_));
    skip_if(is_phrase && !state.index.with_position, SkipReason::IndexNotApplicable)?;
    selection.rows.retain(|row| {
        snapshot.get_cell(row.source, &name).as_text().is_some_and(|text| query.matches(text))
    });
    selection.require_all();
    selection.scan.search = Some(Search::Text { column: name, query: query.clone() }.into());
    Ok(())
}

pub fn validate_search(declarations: &Declarations, column: &str, query: &TextQuery) -> Validation {
    declarations.get_column_type(column)?;
    let words = match query {
        TextQuery::Boolean { must, must_not } => &format!("{must} {must_not}"),
        TextQuery::AnyWord(words) | TextQuery::AllWords(words) | TextQuery::Phrase(words) => words,
    };
    require_rule(words.split(' ').all(is_identifier), "a search word must match [a-z][a-z0-9_]*")
}
