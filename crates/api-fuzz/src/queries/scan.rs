//! Scans the table or its fragments, with any projection, filter, page and order.

use crate::model::{PageBounds, prelude::*};

/// The keywords of every scan method.
pub const SCAN_OPTIONS: OptionTable = &[
    ("with_row_id", "[true]"),
    ("with_row_address", "[true]"),
    ("use_scalar_index", "[true, false]"),
    ("ignored_scalar_indices", r#"[["id_btree"]]"#),
    ("io_buffer_size", "[65536]"),
    ("late_materialization", "[true, false]"),
    ("batch_size_bytes", "[16, 1024]"),
];
const BATCH_OPTIONS: OptionTable = &[("batch_size", "[1, 2, 5]"), ("batch_readahead", "[1, 4]")];
const DATASET_OPTIONS: OptionTable = &[
    ("fragment_readahead", "[1, 4]"),
    ("scan_in_order", "[true, false]"),
    ("use_stats", "[false]"),
    ("prefilter", "[true]"),
    ("disable_scoring_autoprojection", "[true]"),
];
/// `LanceDataset.to_table` lacks this one.
const STRICT_OPTION: OptionTable = &[("strict_batch_size", "[true]")];
const SCANNER_OPTIONS: OptionTable = &[("scan_stats_callback", r#"["$callback"]"#)];
pub const FAST_SEARCH_OPTION: OptionTable = &[("fast_search", "[true]")];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ScanRead {
    pub method: ScanMethod,
    pub columns: Vec<FieldPath>,
    pub filter: Option<SqlFilter>,
    pub limit: Option<usize>,
    pub offset: Option<usize>,
    /// The column to sort by, which is then the only one that is read.
    pub order_by: Option<FieldPath>,
    pub descending: bool,
    pub with_row_offset: bool,
    pub includes_deleted_rows: bool,
}

choice_enum! {
    pub enum ScanMethod {
        ToTable,
        ToBatches,
        Scanner,
        CountRows,
        /// Passes every fragment to the scanner, in order.
        FragmentList,
        /// Passes that list twice. It has no filter, since Lance does not say that an index repeats rows.
        RepeatedFragments,
        FragmentToTable,
        FragmentToBatches,
        FragmentScanner,
        FragmentCountRows,
    }
}

impl CallDefinition for ScanRead {
    const WEIGHT: u32 = 20;
    const OPTIONS: &'static [OptionTable] = &[
        SCAN_OPTIONS,
        BATCH_OPTIONS,
        DATASET_OPTIONS,
        STRICT_OPTION,
        SCANNER_OPTIONS,
        FAST_SEARCH_OPTION,
    ];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[SCAN_OPTIONS, BATCH_OPTIONS, STRICT_OPTION];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        let draw_bound = |generator: &mut SwarmGenerator| Some(generator.draw_in(0..=7));
        Some(Self {
            method: generator.choose_variant(),
            columns: if generator.draw_percent(60) {
                generator.choose_projection()
            } else {
                Vec::new()
            },
            filter: generator.draw_optional(75, SqlFilter::generate),
            limit: generator.draw_optional(20, draw_bound),
            offset: generator.draw_optional(15, draw_bound),
            order_by: generator.draw_optional(10, |generator| {
                Some(generator.choose_column(|it| !it.is_repeated && it.family.is_ordered())?.path)
            }),
            descending: generator.draw_percent(30),
            with_row_offset: generator.draw_percent(8),
            includes_deleted_rows: generator.draw_percent(5),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        use ScanMethod::*;
        let (ds, options) = (context.handle, context.options);
        let filter = render_optional_filter("filter", self.filter.as_ref(), context.get_fields())?;
        let per_fragment =
            matches!(self.method, FragmentToTable | FragmentToBatches | FragmentScanner);
        if context.get_row_count() == 0 && self.method != ToTable && self.method != CountRows {
            return None;
        }
        if self.method == RepeatedFragments {
            return self.plan_repeated_scan(context)?.into_step();
        }
        let count = match self.method {
            CountRows => Some(format!("{ds}.count_rows({})", filter.trim_start_matches(", "))),
            FragmentCountRows => Some(format!(
                "sum(it.count_rows({}) for it in {ds}.get_fragments())",
                filter.trim_start_matches(", ")
            )),
            _ => None,
        };
        if let Some(count) = count {
            return ReadPlan::new(
                format!("pa.table({{\"count\": [{count}]}})"),
                RowRelation::SameRows,
            )
            .into_step();
        }
        let includes_deleted_rows = self.includes_deleted_rows && self.method != ToBatches;
        let is_fast = options.is_true("fast_search") && matches!(self.method, ToTable | Scanner);
        let is_unordered = options.get("scan_in_order").is_some_and(|it| it == false);
        let has_order = if self.order_by.is_some() {
            !per_fragment
        } else {
            self.filter.is_none() && !is_unordered
        };
        // A page of each fragment, or of rows that include deleted ones, depends on the layout.
        let is_paged = (self.limit.is_some() || self.offset.is_some())
            && !per_fragment
            && !includes_deleted_rows;

        let mut arguments =
            self.render_columns(context)? + &filter + context.state.render_blob_handling();
        if is_paged && (has_order && !is_fast || !context.is_reference) {
            arguments.extend(self.limit.map(|limit| format!(", limit={limit}")));
            arguments.extend(self.offset.map(|offset| format!(", offset={offset}")));
        } else if per_fragment {
            arguments.extend(
                self.limit.map(|_| format!(", limit={}, offset=0", context.get_row_count() + 99)),
            );
        }
        arguments += &options.render(SCAN_OPTIONS);
        if includes_deleted_rows {
            arguments += ", include_deleted_rows=True";
            arguments.extend((!options.contains("with_row_id")).then_some(", with_row_id=True"));
        }
        if is_fast && !context.is_reference {
            arguments += ", fast_search=True";
        }
        if self.method != ToTable {
            arguments += &options.render(STRICT_OPTION);
        }
        let mut expression = self.render_call(context, &arguments);
        if includes_deleted_rows {
            expression = format!("select_live_rows({expression})");
        }
        let mut plan = ReadPlan::new(
            expression,
            match () {
                () if is_fast || is_paged && !has_order => RowRelation::Subset,
                () if has_order => RowRelation::SameOrder,
                () => RowRelation::SameRows,
            },
        );
        if is_paged && !has_order && !is_fast {
            let (offset, limit) = (self.offset.unwrap_or(0), self.limit.unwrap_or(usize::MAX));
            plan.comparison.page = Some(PageBounds { offset, limit });
        }
        if includes_deleted_rows {
            // Lance documents that a scan through an index cannot return deleted rows.
            plan.allowed_errors = &[
                "with_deleted_rows / only_indexed_fragments are not supported",
                "Cannot include deleted rows in a scalar indexed scan",
            ];
        }
        plan.into_step()
    }
}

impl ScanRead {
    fn plan_repeated_scan(&self, context: &PlanContext) -> Option<ReadPlan> {
        let (ds, columns) =
            (context.handle, context.render_projection_without_blobs(&self.columns)?);
        let offset = self.offset.unwrap_or(0);
        let limit = self.limit.map_or("None".to_owned(), |limit| limit.to_string());
        let expression = if context.is_reference {
            format!("pa.concat_tables([{ds}.to_table({columns})] * 2).slice({offset}, {limit})")
        } else {
            format!(
                "{ds}.scanner({columns}, offset={offset}, limit={limit}, fragments={ds}.get_fragments() * 2).to_table()"
            )
        };
        Some(ReadPlan::new(expression, RowRelation::SameOrder))
    }

    fn render_columns(&self, context: &PlanContext) -> Option<String> {
        if let Some(column) = &self.order_by {
            let name = context.render_column(column)?;
            let direction = if self.descending { ", False, True" } else { "" };
            return Some(format!("columns=[{name}], order_by=[ColumnOrdering({name}{direction})]"));
        }
        let columns = context.render_projection(&self.columns)?;
        let has_offset = self.with_row_offset && !self.columns.is_empty();
        Some(format!("columns={columns}{}", if has_offset { " + [\"_rowoffset\"]" } else { "" }))
    }

    fn render_call(&self, context: &PlanContext, arguments: &str) -> String {
        let (ds, options) = (context.handle, context.options);
        let batched = format!("{arguments}{}", options.render(BATCH_OPTIONS));
        let (whole, callback) =
            (batched.clone() + &options.render(DATASET_OPTIONS), options.render(SCANNER_OPTIONS));
        let concatenate =
            |call: String| format!("pa.concat_tables(it.{call} for it in {ds}.get_fragments())");
        match self.method {
            ScanMethod::ToBatches => format!(
                "pa.Table.from_batches({ds}.to_batches({whole}), {ds}.scanner({whole}).projected_schema)"
            ),
            ScanMethod::Scanner => format!("{ds}.scanner({whole}{callback}).to_table()"),
            ScanMethod::FragmentList => {
                format!("{ds}.scanner({whole}, fragments={ds}.get_fragments()).to_table()")
            }
            ScanMethod::FragmentToTable => concatenate(format!("to_table({arguments})")),
            ScanMethod::FragmentScanner => {
                concatenate(format!("scanner({batched}{callback}).to_table()"))
            }
            ScanMethod::FragmentToBatches => format!(
                "pa.concat_tables(pa.Table.from_batches(it.to_batches({batched}), it.scanner({batched}).projected_schema) for it in {ds}.get_fragments())"
            ),
            _ => format!("{ds}.to_table({whole})"),
        }
    }
}
