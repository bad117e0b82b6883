//! Renders a [`Scan`] as a pylance call.

use table::{
    Scan,
    backend::DISTANCE,
    index::TextQuery,
    python::{Arguments, render_bool, render_list, render_string},
    scan::{ALL_PARTITIONS, Granularity, ScanSearch, VALUE},
};

/// How the rendered source refers to the classes of `lance.query`.
#[derive(Clone, Copy)]
pub enum ClassNames {
    /// `MatchQuery`, for a program that imports each class.
    Imported,
    /// `lance.query.MatchQuery`, which needs only `import lance`.
    Qualified,
}

impl ClassNames {
    fn get_prefix(self) -> &'static str {
        match self {
            Self::Imported => "",
            Self::Qualified => "lance.query.",
        }
    }
}

/// Returns the receiver and the arguments of `LanceDataset.scanner`.
pub fn render_scan(dataset: &str, scan: &Scan, names: ClassNames) -> (String, Arguments) {
    let receiver = match scan.version {
        Some(version) => format!("{dataset}.checkout_version({version})"),
        None => dataset.to_owned(),
    };
    let projection = match &scan.expression {
        Some(expression) => format!("{{{}: {}}}", render_string(VALUE), render_string(expression)),
        // A vector search adds `_distance` itself.
        None => render_list(
            scan.columns.iter().filter(|name| *name != DISTANCE).map(|name| render_string(name)),
        ),
    };
    let ordering = scan.order_by.as_ref().map(|key| {
        let arguments = Arguments::of([render_string(&key.column)])
            .with_some("ascending", key.is_descending.then_some(render_bool(false)));
        format!("[ColumnOrdering({arguments})]")
    });
    let arguments = Arguments::of([projection])
        .with_true("with_row_id", scan.with_row_id)
        .with_true("with_row_address", scan.with_row_address)
        .with_some("filter", scan.filter.as_deref().map(render_string))
        .with_true("prefilter", scan.filter.is_some() && scan.search.is_some())
        .with_some("limit", scan.limit)
        .with_some("offset", scan.offset)
        .with_some("order_by", ordering)
        .with_some("fragments", scan.fragment.map(|id| format!("[{receiver}.get_fragment({id})]")))
        .with_some("scan_in_order", scan.options.unordered.then_some(render_bool(false)))
        .with_some("blob_handling", scan.with_blobs.then(|| render_string("all_binary")))
        .with_some("batch_size", scan.options.batch_size)
        .with_some("use_scalar_index", scan.options.unindexed.then_some(render_bool(false)))
        .with_some("late_materialization", scan.options.late_materialization.map(render_bool));
    let arguments = match &scan.search {
        None => arguments,
        Some(ScanSearch::Text { column, query, granularity }) => {
            let query = render_text_query(column, query, *granularity, names.get_prefix());
            arguments.with("full_text_query", query)
        }
        Some(ScanSearch::Nearest { column, vector, k, metric, refine }) => {
            let nearest = Arguments::default()
                .with("column", render_string(column))
                .with("q", render_list(vector.iter().map(|&element| render_element(element))))
                .with("k", k)
                .with_some("metric", metric.as_deref().map(render_string))
                .with("nprobes", ALL_PARTITIONS)
                .with_some("refine_factor", refine.then_some(1));
            arguments.with("nearest", format!("dict({nearest})"))
        }
    };
    (receiver, arguments)
}

fn render_element(element: f32) -> String {
    if element.is_finite() { format!("{element:?}") } else { format!("float(\"{element}\")") }
}

fn render_text_query(
    column: &str,
    query: &TextQuery,
    granularity: Option<Granularity>,
    prefix: &str,
) -> String {
    let render_leaf = |class: &str, terms: &str, operator: Option<&str>| {
        let granularity = granularity.map(|it| format!("lance.query.DocumentGranularity.{it}"));
        let arguments = Arguments::of([render_string(terms), render_string(column)])
            .with_some("operator", operator.map(|it| format!("{prefix}FullTextOperator.{it}")))
            .with_some("document_granularity", granularity);
        format!("{prefix}{class}({arguments})")
    };
    match query {
        TextQuery::AnyWord(terms) => render_leaf("MatchQuery", terms, None),
        TextQuery::AllWords(terms) => render_leaf("MatchQuery", terms, Some("AND")),
        TextQuery::Phrase(terms) => render_leaf("PhraseQuery", terms, None),
        TextQuery::Boolean { must, must_not } => format!(
            "{prefix}BooleanQuery([({prefix}Occur.MUST, {}), ({prefix}Occur.MUST_NOT, {})])",
            render_leaf("MatchQuery", must, None),
            render_leaf("MatchQuery", must_not, None)
        ),
    }
}
