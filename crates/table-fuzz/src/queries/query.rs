//! A query as a case stores it, and the read that it stands for in a snapshot.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use table::{
    Scan,
    backend::Handle,
    index::{Expected, Predicate, PredicateOp, Search, TextQuery},
    scan::{RowNumbering, ScanOptions},
};

use super::{
    Read, count, pages, scan, selection::Selection, take, take_blobs, text_search, vector_search,
};
use crate::{
    arguments::{
        Filter, FilterExt, KEY, Key, Selector, SystemColumn, apply_each, is_default,
        validation::{Declarations, Validation, require_rule, validate_sizes},
    },
    events::ReadFeature,
    model::{Applicable, ErrorRule, Snapshot},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Query {
    #[serde(skip_serializing_if = "is_default")]
    pub filter: Option<Filter>,
    #[serde(skip_serializing_if = "is_default")]
    pub search: Option<Search>,
    #[serde(skip_serializing_if = "is_default")]
    pub shape: QueryShape,
    /// Reads only the fragment that holds the row with this key.
    #[serde(skip_serializing_if = "is_default")]
    pub fragment_of_row: Option<Key>,
    /// The columns to return after the key. System columns are allowed.
    #[serde(skip_serializing_if = "is_default")]
    pub projection: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub options: ScanOptions,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum QueryShape {
    #[default]
    Rows,
    Count,
    Limit(usize),
    /// This many rows with the highest keys, through a sort.
    TopKeys(usize),
    /// Every row, through `limit` and `offset` in pages of this size.
    Pages(usize),
    TakeByPosition(Vec<Key>),
    TakeByRowId(Vec<Key>),
    /// The blobs of these rows in the first blob column.
    TakeBlobs(RowNumbering, Vec<Key>),
}

pub struct PlannedQuery {
    pub read: Read,
    pub expected: Expected,
    /// A scan with the same filter and search. Its plan shows which indexes serve the read.
    pub scan: Scan,
}

impl QueryShape {
    pub fn is_take(&self) -> bool {
        matches!(self, Self::TakeByPosition(_) | Self::TakeByRowId(_) | Self::TakeBlobs(..))
    }
}

impl Query {
    pub fn from_filter(filter: Filter) -> Self {
        Self { filter: Some(filter), ..Self::default() }
    }

    pub fn from_search(search: Search) -> Self {
        Self { search: Some(search), ..Self::default() }
    }

    /// Plans the read through `handle`, which is at `snapshot`.
    pub fn create_plan(&self, snapshot: &Snapshot, handle: Handle) -> Applicable<PlannedQuery> {
        let mut selection = Selection::from_query(self, snapshot, handle)?;
        match &self.search {
            None => {}
            Some(Search::Text { column, query }) => {
                text_search::apply_search(&mut selection, column, query)?
            }
            Some(Search::Nearest { column, k, refine }) => {
                vector_search::apply_search(&mut selection, column, *k, *refine)?
            }
        }
        match &self.shape {
            QueryShape::Rows => Ok(scan::plan_rows(selection)),
            QueryShape::Limit(limit) => Ok(scan::plan_limit(selection, *limit)),
            QueryShape::TopKeys(limit) => Ok(scan::plan_top_keys(selection, *limit)),
            QueryShape::Count => Ok(count::plan_count(selection)),
            QueryShape::Pages(page_size) => Ok(pages::plan_pages(selection, *page_size)),
            QueryShape::TakeByPosition(keys) => {
                take::plan_take(selection, keys, SystemColumn::Offset)
            }
            QueryShape::TakeByRowId(keys) => take::plan_take(selection, keys, SystemColumn::RowId),
            QueryShape::TakeBlobs(numbering, keys) => {
                take_blobs::plan_take_blobs(selection, keys, *numbering)
            }
        }
    }

    /// Lists the columns that select its rows, the searched column first.
    pub fn list_selecting_columns(&self) -> Vec<&str> {
        let filtered = self.filter.iter().flat_map(Filter::list_columns);
        self.search.iter().map(Search::get_column).chain(filtered).collect()
    }

    pub fn list_allowed_errors(&self) -> Vec<ErrorRule> {
        let rule = |filter| scan::get_row_offset_rule(filter, self.search.is_some());
        self.filter.iter().filter_map(rule).collect()
    }

    pub fn validate(&self, declarations: &Declarations) -> Validation {
        let is_scan =
            self.search.is_none() && !self.shape.is_take() && self.shape != QueryShape::Count;
        require_rule(
            self.fragment_of_row.is_none() || is_scan,
            "`fragment_of_row` applies only to a scan",
        )?;
        for name in self.projection.iter().filter(|name| SystemColumn::from_name(name).is_none()) {
            declarations.get_column_type(name)?;
        }
        let is_unique = self.projection.iter().map(String::as_str).chain([KEY]).all_unique();
        require_rule(is_unique, "`projection` repeats a column")?;
        validate_sizes([self.options.batch_size])?;
        match &self.search {
            None => {}
            Some(Search::Text { column, query }) => {
                text_search::validate_search(declarations, column, query)?
            }
            Some(Search::Nearest { column, k, .. }) => {
                vector_search::validate_search(declarations, column, *k)?
            }
        }
        let supports_search = matches!(self.shape, QueryShape::Rows | QueryShape::Limit(_));
        require_rule(
            supports_search || self.search.is_none(),
            "only the shapes `rows` and `limit` take a search",
        )?;
        require_rule(!self.shape.is_take() || self.filter.is_none(), "a take must have no filter")?;
        match self.shape {
            QueryShape::Limit(size) | QueryShape::TopKeys(size) => validate_sizes([Some(size)]),
            QueryShape::Pages(size) => {
                require_rule(!self.options.unordered, "pages need an ordered scan")?;
                validate_sizes([Some(size)])
            }
            _ => Ok(()),
        }
    }

    /// Lists the queries that each lack one part of this one.
    pub fn shrink(&self) -> Vec<Self> {
        let mut candidates = apply_each(
            self,
            &[
                |query| query.shape = QueryShape::Rows,
                |query| query.projection.clear(),
                |query| query.options = ScanOptions::default(),
                |query| query.fragment_of_row = None,
                |query| query.search = None,
                |query| query.filter = None,
            ],
        );
        for filter in self.filter.iter().flat_map(Filter::shrink) {
            candidates.push(Self { filter: Some(filter), ..self.clone() });
        }
        for name in &self.projection {
            candidates.push(Self { projection: vec![name.clone()], ..self.clone() });
        }
        candidates.push(Self { search: self.search.as_ref().map(Search::shrink), ..self.clone() });
        candidates.retain(|candidate| candidate != self);
        candidates
    }

    pub fn list_read_features(&self) -> Vec<ReadFeature> {
        let mut features = Vec::new();
        features.extend(
            (self.filter.is_some() && self.search.is_some()).then_some(ReadFeature::Prefilter),
        );
        features.extend(self.fragment_of_row.map(|_| ReadFeature::SingleFragment));
        features.extend((!self.projection.is_empty()).then_some(ReadFeature::Projection));
        features.extend((self.options != ScanOptions::default()).then_some(ReadFeature::Options));
        features.extend(
            self.filter.iter().flat_map(Predicate::list_nodes).filter_map(get_filter_feature),
        );
        match &self.search {
            None => {}
            Some(Search::Nearest { refine, .. }) => {
                features.push(ReadFeature::Nearest);
                features.extend(refine.then_some(ReadFeature::Refined));
            }
            Some(Search::Text { query, .. }) => {
                features.push(ReadFeature::FullText);
                features
                    .extend(matches!(query, TextQuery::Phrase(_)).then_some(ReadFeature::Phrase));
                features.extend(
                    matches!(query, TextQuery::Boolean { .. }).then_some(ReadFeature::Boolean),
                );
            }
        }
        features.extend(match self.shape {
            QueryShape::Rows => None,
            QueryShape::Count => Some(ReadFeature::Count),
            QueryShape::Limit(_) => Some(ReadFeature::Limit),
            QueryShape::TopKeys(_) => Some(ReadFeature::Sort),
            QueryShape::TakeBlobs(..) => Some(ReadFeature::Blobs),
            QueryShape::Pages(_) => Some(ReadFeature::Pages),
            QueryShape::TakeByPosition(_) | QueryShape::TakeByRowId(_) => Some(ReadFeature::Take),
        });
        features
    }
}

fn get_filter_feature(node: &Filter) -> Option<ReadFeature> {
    Some(match node {
        Predicate::Not(_) => ReadFeature::Negation,
        Predicate::And(..) | Predicate::Or(..) => ReadFeature::AndOr,
        Predicate::IsUnknown(_)
        | Predicate::Condition(Selector::Column { op: PredicateOp::IsNull, .. }) => {
            ReadFeature::NullTest
        }
        Predicate::Condition(Selector::Column { .. }) => return None,
        Predicate::Condition(Selector::SystemColumn { column, .. }) => match column {
            SystemColumn::RowId => ReadFeature::ByRowId,
            SystemColumn::Address => ReadFeature::ByAddress,
            SystemColumn::Offset => ReadFeature::ByOffset,
            SystemColumn::CreatedAt | SystemColumn::UpdatedAt => ReadFeature::ByVersion,
        },
    })
}
