//! N-gram and FM indexes: each row must match its current text, and none of its former texts.

use std::collections::BTreeSet;

use anyhow::Result;
use itertools::Itertools;
use table::{Scan, cells, index::IndexKind};

use super::{
    IndexCheck, keyed,
    keys::{KeyExtractor, KeyKind},
    sampling::RowSampler,
};

/// Above this many texts, each query has [`TEXTS_PER_QUERY`] of them.
const MAX_SINGLE_TEXT_QUERIES: usize = 256;
const TEXTS_PER_QUERY: usize = 32;
const SHORT_SUBSTRING_CHARACTERS: usize = 5;
/// Each text costs a pass over all rows, so the work is quadratic in this limit.
const MAX_TEXTS: usize = 1 << 14;
const MAX_TEXT_BYTES: usize = 16 << 20;
/// An FM index takes over 40 times as long to return a row as to index it.
const MAX_FM_ROWS: u64 = 1 << 17;
/// A substring that few rows contain, so that a query for it is fast on any table.
const RARE_SUBSTRING: &str = "qzx";

/// A size-limited set of non-empty texts.
#[derive(Default)]
struct TextSet {
    texts: BTreeSet<String>,
    total_bytes: usize,
}

impl TextSet {
    fn is_full(&self) -> bool {
        self.texts.len() > MAX_TEXTS || self.total_bytes > MAX_TEXT_BYTES
    }

    fn insert(&mut self, text: &[u8]) {
        if let Ok(text) = str::from_utf8(text)
            && !text.is_empty()
            && !self.is_full()
            && self.texts.insert(text.to_owned())
        {
            self.total_bytes += text.len();
        }
    }
}

pub fn check_index(check: &mut IndexCheck) -> Result<()> {
    let extractor = KeyExtractor { kind: KeyKind::Trigrams, operand: check.index.get_operand() };
    let is_fm = check.index.kind == Some(IndexKind::Fm);
    if !is_fm && !check.session.is_small {
        keyed::check_index(check)?;
        return check_texts_without_trigrams(check, &extractor);
    }
    let (mut current, mut samples) = (TextSet::default(), TextSet::default());
    let mut sampler = RowSampler::new(check);
    check.scan(&extractor.operand, |rows| {
        cells::for_each_cell(rows.values, |row, text| {
            current.insert(text);
            if !text.is_empty() && (sampler.select(rows.addresses[row]) || samples.texts.len() < 2)
            {
                samples.insert(text);
            }
        })?;
        Ok(())
    })?;
    let sample_literals = quote_texts(&samples.texts);
    let sample_filters = sample_literals.chunks(TEXTS_PER_QUERY);
    check.profile.sample_filters.extend(sample_filters.map(|it| extractor.build_filter(it)));

    // Lance rechecks the rows from an n-gram index, but not those from an FM index.
    let mut former = if is_fm { collect_former_texts(check, &current) } else { TextSet::default() };
    if current.is_full() || former.is_full() || check.session.get_row_count() > MAX_FM_ROWS {
        let reason =
            "an FM index of this size is too slow to query for every row, so it was sampled";
        check.result.mark_incomplete(reason);
        (current, former) = (samples, TextSet::default());
    }
    let splits_current = is_fm && check.session.is_small;
    let texts_to_split = former.texts.iter().chain(current.texts.iter().filter(|_| splits_current));
    let short: BTreeSet<_> = texts_to_split.flat_map(|text| split_into_substrings(text)).collect();
    for texts in [&current.texts, &former.texts, &short] {
        let literals = quote_texts(texts);
        let size = if literals.len() <= MAX_SINGLE_TEXT_QUERIES { 1 } else { TEXTS_PER_QUERY };
        check.check_filters(literals.chunks(size).map(|chunk| extractor.build_filter(chunk)))?;
    }
    let rare_filter = extractor.build_filter(&[cells::quote_string(RARE_SUBSTRING)]);
    check.query_shapes.push(Scan::from_filter(rare_filter.clone()));
    check.check_filters([format!("{} IS NULL", extractor.operand)])?;
    check.check_negation(&rare_filter)
}

fn quote_texts(texts: &BTreeSet<String>) -> Vec<String> {
    texts.iter().map(|text| cells::quote_string(text)).collect()
}

/// Queries a sample of the texts that have no n-gram key: short ones, and non-Latin ones.
fn check_texts_without_trigrams(check: &mut IndexCheck, extractor: &KeyExtractor) -> Result<()> {
    let mut samples = TextSet::default();
    check.scan(&extractor.operand, |rows| {
        let mut has_key = vec![false; rows.ids.len()];
        extractor.for_each_key(rows.values, |row, _| has_key[row] = true)?;
        cells::for_each_cell(rows.values, |row, text| {
            if !has_key[row] && samples.texts.len() < TEXTS_PER_QUERY {
                samples.insert(text);
            }
        })?;
        Ok(())
    })?;
    let literals = quote_texts(&samples.texts);
    check.check_filters(literals.chunks(1).map(|literal| extractor.build_filter(literal)))
}

/// Some releases recheck the rows that an FM index returns for a long text, which hides stale ones.
fn split_into_substrings(text: &str) -> Vec<String> {
    let mut substrings = Vec::new();
    for word in text.split_whitespace() {
        let characters = word.chars().collect_vec();
        substrings.extend(characters.chunks(SHORT_SUBSTRING_CHARACTERS).map(String::from_iter));
    }
    substrings
}

/// Collects the texts that are not in `current` from the versions that the segments were built on.
/// They cannot be recovered from the files of an FM index.
fn collect_former_texts(check: &mut IndexCheck, current: &TextSet) -> TextSet {
    let (index, table) = (check.index, check.session.table);
    let (mut former, mut is_version_missing) = (TextSet::default(), false);
    let versions = index.segments.iter().map(|segment| segment.info.version).unique();
    for version in versions.filter(|&version| version != table.version) {
        let result = check.scan_version(Some(version), &index.get_operand(), |rows| {
            cells::for_each_cell(rows.values, |_, text| {
                if str::from_utf8(text).is_ok_and(|text| !current.texts.contains(text)) {
                    former.insert(text);
                }
            })?;
            Ok(())
        });
        is_version_missing |= result.is_err();
    }
    // A single segment with a stale text would also lack the current one, which is detected anyway.
    if is_version_missing && index.segments.len() > 1 {
        if check.session.is_small {
            (b'!'..=b'~').for_each(|character| former.insert(&[character]));
        } else {
            let reason = "the version that it was built on was removed, so stale texts are unknown";
            check.result.mark_incomplete(reason);
        }
    }
    former
}
