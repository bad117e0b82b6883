//! The reads that the backend and the inspector share.

use std::sync::Arc;

use lance::deps::arrow_array::{ArrayRef, Float32Array, UInt8Array};
use lance::deps::arrow_schema::DataType;
use lance::{
    Dataset, Error, Result,
    dataset::scanner::{ColumnOrdering, MaterializationStyle, Scanner},
    dataset::{BlobFile, fragment::FileFragment},
    datatypes::BlobHandling,
    index::vector::utils::get_vector_type,
};
use lance_index::scalar::{
    FullTextSearchQuery,
    inverted::{
        DocumentGranularity,
        query::{BooleanQuery, FtsQuery, MatchQuery, Occur, Operator, PhraseQuery},
    },
};
use table::{
    Scan,
    backend::DISTANCE,
    index::TextQuery,
    scan::{ALL_PARTITIONS, Granularity, ScanOptions, ScanSearch, VALUE},
};

pub fn get_fragment(dataset: &Dataset, id: u32) -> Result<FileFragment> {
    dataset.get_fragment(id as usize).ok_or_else(|| Error::not_found(format!("fragment {id}")))
}

pub async fn read_blob_contents(blobs: Vec<Option<BlobFile>>) -> Result<Vec<Option<Vec<u8>>>> {
    let mut contents = Vec::new();
    for blob in blobs {
        contents.push(match blob {
            Some(blob) => Some(blob.read().await?.to_vec()),
            None => None,
        });
    }
    Ok(contents)
}

pub async fn build_scanner(dataset: &Dataset, scan: &Scan) -> Result<Scanner> {
    let dataset = match scan.version {
        Some(version) => &dataset.checkout_version(version).await?,
        None => dataset,
    };
    let mut scanner = dataset.scan();
    if let Some(id) = scan.fragment {
        scanner.with_fragments(vec![get_fragment(dataset, id)?.metadata().clone()]);
    }
    if scan.with_row_id {
        scanner.with_row_id();
    }
    if let Some(expression) = &scan.expression {
        scanner.project_with_transform(&[(VALUE, expression)])?;
    } else {
        // A vector search adds `_distance` itself.
        scanner.project(&Vec::from_iter(scan.columns.iter().filter(|name| *name != DISTANCE)))?;
    }
    if scan.with_row_address {
        scanner.with_row_address();
    }
    if let Some(filter) = &scan.filter {
        scanner.filter(filter)?.prefilter(scan.search.is_some());
    }
    if let Some(search) = &scan.search {
        apply_search(&mut scanner, dataset, search)?;
    }
    if scan.limit.is_some() || scan.offset.is_some() {
        scanner.limit(scan.limit.map(|it| it as i64), scan.offset.map(|it| it as i64))?;
    }
    if let Some(key) = &scan.order_by {
        let ordering = ColumnOrdering {
            ascending: !key.is_descending,
            nulls_first: false,
            column_name: key.column.clone(),
        };
        scanner.order_by(Some(vec![ordering]))?;
    }
    if scan.with_blobs {
        scanner.blob_handling(BlobHandling::AllBinary);
    }
    apply_options(&mut scanner, scan.options);
    Ok(scanner)
}

fn apply_options(scanner: &mut Scanner, options: ScanOptions) {
    scanner.scan_in_order(!options.unordered).use_scalar_index(!options.unindexed);
    if let Some(batch_size) = options.batch_size {
        scanner.batch_size(batch_size);
    }
    if let Some(is_late) = options.late_materialization {
        use MaterializationStyle::{AllEarly, AllLate};
        scanner.materialization_style(if is_late { AllLate } else { AllEarly });
    }
}

fn apply_search(scanner: &mut Scanner, dataset: &Dataset, search: &ScanSearch) -> Result<()> {
    match search {
        ScanSearch::Text { column, query, granularity } => {
            let query = build_text_query(column, query, *granularity);
            scanner.full_text_search(FullTextSearchQuery::new_query(query))?;
        }
        ScanSearch::Nearest { column, vector, k, metric, refine } => {
            let vector: ArrayRef = match get_vector_type(dataset.schema(), column)?.1 {
                DataType::UInt8 => {
                    Arc::new(UInt8Array::from_iter_values(vector.iter().map(|&it| it as u8)))
                }
                _ => Arc::new(Float32Array::from(vector.clone())),
            };
            scanner.nearest(column, &vector, *k)?.nprobes(ALL_PARTITIONS);
            if let Some(metric) = metric {
                scanner.distance_metric(metric.as_str().try_into()?);
            }
            if *refine {
                scanner.refine(1);
            }
        }
    }
    Ok(())
}

fn build_text_query(column: &str, query: &TextQuery, granularity: Option<Granularity>) -> FtsQuery {
    let granularity = granularity.map(|granularity| match granularity {
        Granularity::Row => DocumentGranularity::Row,
        Granularity::ListElement => DocumentGranularity::ListElement,
    });
    let build_match = |terms: &str| {
        let query = MatchQuery::new(terms.to_owned()).with_column(Some(column.to_owned()));
        granularity.into_iter().fold(query, MatchQuery::with_document_granularity)
    };
    match query {
        TextQuery::AnyWord(terms) => build_match(terms).into(),
        TextQuery::AllWords(terms) => build_match(terms).with_operator(Operator::And).into(),
        TextQuery::Phrase(terms) => {
            let query = PhraseQuery::new(terms.clone()).with_column(Some(column.to_owned()));
            granularity.into_iter().fold(query, PhraseQuery::with_document_granularity).into()
        }
        TextQuery::Boolean { must, must_not } => BooleanQuery::new([
            (Occur::Must, build_match(must).into()),
            (Occur::MustNot, build_match(must_not).into()),
        ])
        .into(),
    }
}
