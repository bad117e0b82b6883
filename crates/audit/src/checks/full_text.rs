//! Full-text indexes: every term of the table and of the index files is searched for.
//!
//! The audit has no tokenizer. To get the expected rows, the same Lance indexes the column's
//! distinct words or texts in memory with the same options, and each search runs there first.

use std::{cmp::Reverse, sync::Arc};

use anyhow::Result;
use arrow_array::{
    ArrayRef, LargeStringArray,
    builder::{ListBuilder, StringBuilder},
};
use fst::Streamer;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use table::{
    Scan,
    backend::{Failure, ROW_ID, inspect::IndexOptions},
    cells,
    index::TextQuery,
    scan::{Granularity, ScanSearch, VALUE},
};

use super::{IndexCheck, SampleSearch, entries::read_file, sampling::RowSampler};
use crate::{
    compare::get_u64_column,
    metadata::index::{AuditedIndex, TOKENS_FILE},
};

/// With more terms than searches, terms share a search.
const MIN_SEARCHES: usize = 512;
/// Two terms of one row in one search mask each other's loss, so the number of searches is also at
/// least this multiple of the average number of terms per row.
const SEARCHES_PER_ROW_TERM: usize = 16;
/// A longer search costs more than separate ones.
const MAX_TERMS_PER_SEARCH: usize = 256;
/// A `MUST_NOT` clause that has no token, and so excludes no row.
const NO_TERMS: &str = "";
const MAX_PHRASES: usize = 256;
const MAX_VOCABULARY_BYTES: usize = 1 << 30;
const CHUNK_OVERHEAD_BYTES: usize = 96;

/// Where a text can be split without changing its tokens.
#[derive(Clone, Copy, PartialEq)]
enum Delimiter {
    Punctuation,
    Whitespace,
    None,
}

impl Delimiter {
    fn split(self, text: &str) -> impl Iterator<Item = &str> {
        let is_delimiter = move |c: char| match self {
            Self::Punctuation => c.is_ascii() && !c.is_ascii_alphanumeric(),
            Self::Whitespace => c.is_ascii_whitespace(),
            Self::None => false,
        };
        text.split(is_delimiter).filter(|chunk| !chunk.is_empty())
    }
}

/// The distinct chunks of the column's texts. A chunk is a word or a whole text.
#[derive(Default)]
struct Vocabulary {
    /// The row index of each chunk in the in-memory table.
    chunk_rows: FxHashMap<Box<str>, usize>,
    /// How often each chunk occurs, by row index.
    frequencies: Vec<usize>,
    total_bytes: usize,
    sample_texts: Vec<String>,
}

impl Vocabulary {
    fn insert(&mut self, chunk: &str) {
        if let Some(&row) = self.chunk_rows.get(chunk) {
            self.frequencies[row] += 1;
        } else if self.total_bytes <= MAX_VOCABULARY_BYTES {
            self.total_bytes += chunk.len() + CHUNK_OVERHEAD_BYTES;
            self.chunk_rows.insert(chunk.into(), self.frequencies.len());
            self.frequencies.push(1);
        }
    }

    /// Lists the rarest term of each sample text, or the longest of equally rare ones.
    fn list_sample_terms(&self, delimiter: Delimiter) -> Vec<&str> {
        let get_cost = |term: &&str| {
            let frequency = self.chunk_rows.get(*term).map(|&row| self.frequencies[row]);
            (frequency, Reverse(term.len()))
        };
        let texts = self.sample_texts.iter();
        texts.filter_map(|text| delimiter.split(text).min_by_key(get_cost)).unique().collect()
    }
}

struct TextColumn<'a> {
    /// The top-level column in SQL.
    operand: String,
    /// The struct fields that lead from `operand` to the texts.
    field_names: Vec<&'a str>,
    is_list: bool,
    options: IndexOptions,
    /// Splits texts into the chunks that are indexed in memory.
    chunk_delimiter: Delimiter,
    /// Splits chunks into search terms. With `None`, a search holds one term.
    term_delimiter: Delimiter,
}

pub fn check_index(check: &mut IndexCheck) -> Result<()> {
    let (index, options) = (check.index, check.index.get_text_options());
    if index.get_logical_type() == "json"
        || index.get_footer_value("params")["lance_tokenizer"] == "json"
    {
        check.result.mark_incomplete("a full-text index on JSON cannot be checked");
        return Ok(());
    }
    let tokenizer = options.get("base_tokenizer").and_then(|name| name.as_str());
    let (chunk_delimiter, term_delimiter) = match tokenizer.unwrap_or("simple") {
        "simple" => (Delimiter::Punctuation, Delimiter::Punctuation),
        "whitespace" => (Delimiter::Whitespace, Delimiter::Whitespace),
        "raw" => (Delimiter::None, Delimiter::None),
        _ => (Delimiter::None, Delimiter::Whitespace),
    };
    let column = TextColumn {
        operand: cells::quote_identifier(&index.field_path[0].name),
        field_names: index.get_field_names()[1..].to_vec(),
        is_list: index.field_path.iter().any(|field| field.logical_type.contains("list")),
        chunk_delimiter: if check.session.is_small { Delimiter::None } else { chunk_delimiter },
        term_delimiter,
        options,
    };
    let vocabulary = column.build_vocabulary(check)?;
    if vocabulary.total_bytes > MAX_VOCABULARY_BYTES {
        check.result.mark_incomplete("the distinct words or texts exceed 1 GiB");
        return Ok(());
    }
    let searches = column.build_searches(check, &vocabulary)?;
    column.check_searches(check, &vocabulary, &searches)
}

fn build_scan(column: &str, query: &TextQuery, granularity: Option<Granularity>) -> Scan {
    let (column, query) = (column.to_owned(), query.clone());
    Scan::from_search(ScanSearch::Text { column, query, granularity })
}

impl TextColumn<'_> {
    fn build_vocabulary(&self, check: &mut IndexCheck) -> Result<Vocabulary> {
        let (mut vocabulary, mut sampler) = (Vocabulary::default(), RowSampler::new(check));
        let is_small = check.session.is_small;
        check.scan(&self.operand, |rows| {
            for (row, &address) in rows.addresses.iter().enumerate() {
                cells::for_each_string(rows.values, row, &self.field_names, &mut |text| {
                    self.chunk_delimiter.split(text).for_each(|chunk| vocabulary.insert(chunk));
                    let has_room = is_small && vocabulary.sample_texts.len() < MAX_PHRASES / 2;
                    if !text.is_empty() && (sampler.select(address) || has_room) {
                        vocabulary.sample_texts.push(text.to_owned());
                    }
                });
            }
            Ok(())
        })?;
        Ok(vocabulary)
    }

    fn build_searches(
        &self,
        check: &mut IndexCheck,
        vocabulary: &Vocabulary,
    ) -> Result<Vec<TextQuery>> {
        let is_small = check.session.is_small;
        let stored_tokens = read_stored_tokens(check)?;
        let current = vocabulary.chunk_rows.keys().flat_map(|it| self.term_delimiter.split(it));
        let terms: FxHashSet<&str> = current.chain(stored_tokens.iter().map(|it| &**it)).collect();
        let terms = terms.into_iter().sorted_unstable().collect_vec();
        let row_count = check.session.get_row_count().max(1) as usize;
        let terms_per_row = vocabulary.frequencies.iter().sum::<usize>() / row_count;
        let search_count = if is_small || self.term_delimiter == Delimiter::None {
            terms.len()
        } else {
            let min_count = (SEARCHES_PER_ROW_TERM * terms_per_row).max(MIN_SEARCHES);
            min_count.max(terms.len() / MAX_TERMS_PER_SEARCH).min(terms.len())
        };
        // Round-robin assignment puts similar terms into different searches.
        let mut searches = (0..search_count)
            .map(|first| TextQuery::AnyWord(terms[first..].iter().step_by(search_count).join(" ")))
            .collect_vec();
        if self.options.get("with_position").is_some_and(|value| value == true) {
            let mut words = vocabulary.list_sample_terms(self.term_delimiter);
            words.extend(terms.iter().filter(|_| is_small));
            // A phrase of several tokens could span two chunks, or two list elements.
            words.retain(|word| word.chars().all(char::is_alphanumeric));
            let has_whole_texts = self.chunk_delimiter == Delimiter::None && !self.is_list;
            let texts = vocabulary.chunk_rows.keys().filter(|_| has_whole_texts).map(|it| &**it);
            let words = words.into_iter().unique().take(MAX_PHRASES);
            let phrases = words.chain(texts.k_smallest(MAX_PHRASES)).unique();
            searches.extend(phrases.map(|phrase| TextQuery::Phrase(phrase.to_owned())));
        }
        Ok(searches)
    }

    /// Returns, for each chunk of `vocabulary`, the indexes of the `searches` that match it.
    fn search_in_memory(
        &self,
        check: &mut IndexCheck,
        vocabulary: &Vocabulary,
        searches: &[TextQuery],
    ) -> Result<Vec<Vec<u32>>, Failure> {
        // Lance cannot index an empty table.
        let mut chunks = vec![""; vocabulary.chunk_rows.len().max(1)];
        vocabulary.chunk_rows.iter().for_each(|(chunk, &row)| chunks[row] = chunk);
        let (mut searches_by_chunk, mut result) = (vec![Vec::new(); chunks.len()], Ok(()));
        let scans = searches.iter().map(|search| build_scan(VALUE, search, None)).collect_vec();
        let chunks = Arc::new(LargeStringArray::from(chunks));
        check.session.inspector.search_texts(
            chunks,
            &self.options,
            &scans,
            &mut |search, batch| match batch {
                Ok(batch) => {
                    for &row in get_u64_column(&batch, ROW_ID) {
                        searches_by_chunk[row as usize].push(search as u32);
                    }
                }
                Err(failure) => result = Err(failure),
            },
        )?;
        result.map(|()| searches_by_chunk)
    }

    fn check_searches(
        &self,
        check: &mut IndexCheck,
        vocabulary: &Vocabulary,
        searches: &[TextQuery],
    ) -> Result<()> {
        let searches_by_chunk = match self.search_in_memory(check, vocabulary, searches) {
            Ok(searches_by_chunk) => searches_by_chunk,
            Err(failure) => {
                check.result.record_reference_failure(&failure);
                return Ok(());
            }
        };
        let index = check.index;
        let is_per_element =
            index.is_per_element() || self.is_list && self.returns_hit_per_element(check)?;
        let granularity = choose_granularity(check);
        let mut terms = vocabulary.list_sample_terms(self.term_delimiter);
        terms.truncate(if self.term_delimiter == Delimiter::None { 1 } else { terms.len() });
        check.profile.sample_search = terms.last().map(|&last| SampleSearch::Text {
            terms: terms.join(" "),
            excluded_term: last.to_owned(),
            granularity,
            is_per_element,
        });

        let mut matched = Vec::<u32>::new();
        let mut matcher = |values: &ArrayRef, expect: &mut dyn FnMut(usize, usize)| {
            for row in 0..values.len() {
                let mut end_document = |matched: &mut Vec<u32>| {
                    matched.sort_unstable();
                    matched.drain(..).dedup().for_each(|search| expect(row, search as usize));
                };
                cells::for_each_string(values, row, &self.field_names, &mut |text| {
                    let chunks = self.chunk_delimiter.split(text);
                    for &chunk_row in chunks.filter_map(|it| vocabulary.chunk_rows.get(it)) {
                        matched.extend(&searches_by_chunk[chunk_row]);
                    }
                    if is_per_element {
                        end_document(&mut matched);
                    }
                });
                end_document(&mut matched);
            }
            Ok(())
        };
        if !check.session.is_small {
            // If this fails, the searches fail too and are reported.
            let _ = check.session.inspector.prewarm_index(&index.name);
        }
        let column = index.get_column_path();
        let scans = searches.iter().map(|it| build_scan(&column, it, granularity)).collect_vec();
        check.check_queries(&scans, &self.operand, &mut matcher)?;

        // A Boolean query combines segments by other code, which may read the stale rows of one.
        if index.segments.len() > 1 && !is_per_element && !check.result.has_evidence() {
            let to_boolean = |search: &TextQuery| match search {
                TextQuery::AnyWord(terms) => {
                    TextQuery::Boolean { must: terms.clone(), must_not: NO_TERMS.to_owned() }
                }
                other => other.clone(),
            };
            let scans = searches.iter().map(|it| build_scan(&column, &to_boolean(it), granularity));
            check.check_queries(&scans.collect_vec(), &self.operand, &mut matcher)?;
        }
        Ok(())
    }

    /// Returns whether the reader returns one hit per list element by default, as old releases do.
    fn returns_hit_per_element(&self, check: &mut IndexCheck) -> Result<bool> {
        const WORD: &str = "lance";
        let mut list = ListBuilder::new(StringBuilder::new());
        list.append_value([Some(WORD); 2]);
        let scans = [build_scan(VALUE, &TextQuery::AnyWord(WORD.into()), None)];
        let (texts, mut hit_count) = (Arc::new(list.finish()), 0);
        check.session.inspector.search_texts(texts, &self.options, &scans, &mut |_, batch| {
            hit_count += batch.map_or(0, |batch| batch.num_rows());
        })?;
        Ok(hit_count > 1)
    }
}

/// Old releases lack the granularity parameter, and their tables have no per-element index.
fn choose_granularity(check: &IndexCheck) -> Option<Granularity> {
    let indexes = AuditedIndex::list_all(check.session.table);
    let is_needed = indexes.iter().any(AuditedIndex::is_per_element);
    let is_per_element = check.index.is_per_element();
    is_needed.then_some(if is_per_element { Granularity::ListElement } else { Granularity::Row })
}

/// Reads the tokens of every segment, including those that no live row has.
fn read_stored_tokens(check: &mut IndexCheck) -> Result<FxHashSet<String>> {
    let mut tokens = FxHashSet::default();
    let mut add_token = |token: &[u8]| _ = tokens.insert(String::from_utf8_lossy(token).into());
    let mut is_decoded = true;
    for segment in &check.index.segments {
        for file in segment.find_files(TOKENS_FILE) {
            read_file(check, segment, file, |_, _, batch| {
                let Some(maps) = batch.column_by_name("_token_fst_bytes") else {
                    return Ok(cells::for_each_cell(batch.column(0), |_, token| add_token(token))?);
                };
                cells::for_each_cell(maps, |_, bytes| match fst::Map::new(bytes) {
                    Ok(map) => {
                        let mut keys = map.keys();
                        while let Some(token) = keys.next() {
                            add_token(token);
                        }
                    }
                    Err(_) => is_decoded = false,
                })?;
                Ok(())
            })?;
        }
    }
    if !is_decoded {
        check.result.mark_incomplete("its token list has an unknown format");
    }
    Ok(tokens)
}
