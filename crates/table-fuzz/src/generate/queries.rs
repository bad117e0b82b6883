//! Random queries.

use itertools::Itertools;
use strum::VariantArray;
use table::{
    index::{IndexFamily, Search, TextQuery},
    scan::{RowNumbering, ScanOptions},
    types::{ColumnType, SHARED_WORDS, create_text, create_word},
};

use super::{CaseGenerator, Probability::*, TINY_BATCH_SIZES, filters::MAX_FILTER_DEPTH};
use crate::{
    arguments::{IndexDefinition, SystemColumn},
    queries::{Query, QueryShape},
};

const MAX_SMALL_LIMIT: usize = 5;

#[derive(Clone, Copy, PartialEq)]
enum QueryKind {
    Filter,
    Search,
    Scan,
    Take,
}

const QUERY_KIND_WEIGHTS: [(QueryKind, usize); 4] =
    [(QueryKind::Filter, 8), (QueryKind::Search, 5), (QueryKind::Scan, 3), (QueryKind::Take, 3)];

impl<Sequence> CaseGenerator<Sequence> {
    pub fn generate_query(&mut self) -> Query {
        let max_limit = if self.choices.draw_bool(Half) {
            MAX_SMALL_LIMIT
        } else {
            self.get_snapshot().rows.len() + 1
        };
        let limit = self.choices.draw_in(1..=max_limit);
        let kind = self.choices.choose_weighted(&QUERY_KIND_WEIGHTS);
        let mut query = Query::default();
        if kind == QueryKind::Take {
            query.shape = self.generate_take();
        } else if kind == QueryKind::Search
            && let Some(search) = self.generate_search()
        {
            query.search = Some(search);
            query.filter = self.choices.draw_bool(Half).then(|| self.generate_filter(1));
            query.shape = self
                .choices
                .choose_optional(Quarter, &[QueryShape::Limit(limit)])
                .unwrap_or_default();
        } else {
            let has_filter = kind != QueryKind::Scan;
            let shapes = [
                QueryShape::Count,
                QueryShape::Limit(limit),
                QueryShape::Pages(limit),
                QueryShape::TopKeys(limit),
            ];
            // A plain scan follows every write already.
            query.shape = self
                .choices
                .choose_optional(if has_filter { Half } else { Always }, &shapes)
                .unwrap_or_default();
            query.filter = has_filter.then(|| match query.shape {
                QueryShape::Rows | QueryShape::Count => self.generate_filter(MAX_FILTER_DEPTH),
                _ => self.generate_broad_filter(),
            });
        }
        self.add_query_options(&mut query);
        query
    }

    fn add_query_options(&mut self, query: &mut Query) {
        let is_take = query.shape.is_take();
        let is_scan = !is_take && query.search.is_none() && query.shape != QueryShape::Count;
        if is_scan && self.choices.draw_bool(Low) {
            query.fragment_of_row = Some(self.generate_keys().start);
        }
        if self.choices.draw_bool(if is_take { ThreeQuarters } else { Quarter }) {
            query.projection.extend(self.choose_column(|_| true));
        }
        let system_column = self.choices.choose_optional(Quarter, SystemColumn::VARIANTS);
        query.projection.extend(system_column.map(|column| column.get_name().to_owned()));
        if self.choices.draw_bool(self.config.option_probability) {
            query.options = ScanOptions {
                batch_size: self.choices.choose_optional(Half, &TINY_BATCH_SIZES),
                unindexed: self.choices.draw_bool(Low),
                late_materialization: self.choices.choose_optional(Half, &[false, true]),
                unordered: !matches!(query.shape, QueryShape::Pages(_))
                    && self.choices.draw_bool(Low),
            };
        }
    }

    fn generate_take(&mut self) -> QueryShape {
        let keys = self.generate_keys().chain(self.generate_keys()).collect_vec();
        let has_blobs = self
            .get_snapshot()
            .columns
            .iter()
            .any(|column| column.field.data_type == ColumnType::BLOB);
        if has_blobs && self.choices.draw_bool(ThreeQuarters) {
            QueryShape::TakeBlobs(self.choices.choose(RowNumbering::VARIANTS), keys)
        } else if self.choices.draw_bool(Half) {
            QueryShape::TakeByPosition(keys)
        } else {
            QueryShape::TakeByRowId(keys)
        }
    }

    /// Generates a search, if the table has a full-text or vector index.
    fn generate_search(&mut self) -> Option<Search> {
        let mut indexes =
            self.get_snapshot().indexes.iter().map(|state| state.index.clone()).collect_vec();
        indexes.retain(|index| {
            matches!(index.kind.get_family(), IndexFamily::FullText | IndexFamily::Vector)
        });
        let IndexDefinition { column, kind, with_position, .. } =
            self.choices.choose_any(indexes)?;
        if kind.get_family() == IndexFamily::Vector {
            let k = if self.choices.draw_bool(Half) {
                self.choices.draw_in(1..=MAX_SMALL_LIMIT)
            } else {
                self.next_key as usize
            };
            return Some(Search::Nearest { column, k, refine: self.choices.draw_bool(Quarter) });
        }
        let class = self.generate_probable_class(&column);
        let (word, other_word) =
            (create_word(class), create_word(self.generate_probable_class(&column)));
        let shared_word = self.choices.choose(&SHARED_WORDS);
        let mut queries = vec![
            TextQuery::AnyWord(shared_word.to_owned()),
            TextQuery::AnyWord(format!("{word} {other_word}")),
            TextQuery::AllWords(format!("{shared_word} {word}")),
            TextQuery::Boolean { must: shared_word.to_owned(), must_not: word.clone() },
        ];
        if with_position {
            queries.extend(
                [create_text(class), format!("{shared_word} {word}")].map(TextQuery::Phrase),
            );
        }
        Some(Search::Text { column, query: self.choices.choose(&queries) })
    }
}
