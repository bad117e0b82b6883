//! Searches for nearest neighbors. The reference table lists every candidate with its exact distance.

use table::index::{IndexFamily, IndexKind};

use super::scan::{FAST_SEARCH_OPTION, SCAN_OPTIONS};
use crate::{
    data::{
        NullPolicy, create_value, get_only_metric, list_children,
        python::{render_type, render_value},
    },
    model::{PageBounds, prelude::*},
};

const SEARCH_OPTIONS: OptionTable = &[
    ("refine_factor", "[1, 3, 1000]"),
    ("nprobes", "[1, 1000]"),
    ("minimum_nprobes", "[1, 2]"),
    ("maximum_nprobes", "[2, 1000]"),
    ("ef", "[200]"),
    ("use_index", "[false]"),
    ("query_parallelism", "[1, 2]"),
    ("approx_mode", r#"["fast", "accurate"]"#),
];
/// The vectors have small integer elements, so no distance is near one of these bounds.
const RANGE_OPTION: OptionTable = &[(
    "distance_range",
    r#"[{"$tuple": [null, 0.21371]}, {"$tuple": [null, 70.5]}, {"$tuple": [0.17193, null]}, {"$tuple": [40.5, 99.5]}, {"$tuple": [-99.5, 0.5]}]"#,
)];
const METRIC_OPTION: OptionTable = &[("metric", r#"["l2", "cosine", "dot"]"#)];
/// More than any table has rows, and any index partitions.
const UNLIMITED: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VectorSearchRead {
    pub column: FieldPath,
    /// Selects the query vector.
    pub class: u16,
    /// Whether the query is the zero vector instead.
    pub zero_query: bool,
    pub limit: usize,
    pub columns: Vec<FieldPath>,
    pub filter: Option<SqlFilter>,
    pub postfilters: bool,
}

impl CallDefinition for VectorSearchRead {
    const WEIGHT: u32 = 16;
    const OPTIONS: &'static [OptionTable] =
        &[SEARCH_OPTIONS, RANGE_OPTION, METRIC_OPTION, FAST_SEARCH_OPTION, SCAN_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[SCAN_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, options: &mut KeywordOptions) -> Option<Self> {
        if generator.draw_percent(30) {
            options.insert("nprobes", UNLIMITED);
            options.insert("refine_factor", UNLIMITED);
        }
        // `ef` must be at least `k` times the refine factor.
        if options.get("refine_factor").is_some_and(|factor| factor == UNLIMITED) {
            options.remove("ef");
        }
        if options.contains("nprobes") {
            options.remove("minimum_nprobes");
            options.remove("maximum_nprobes");
        }
        options.extend(KeywordOptions::generate(generator, &[RANGE_OPTION]));
        Some(Self {
            column: generator.choose_column(|it| it.family.is_vector() && !it.is_repeated)?.path,
            class: generator.draw_in(0..=9) as u16,
            zero_query: generator.draw_percent(5),
            limit: generator.choose(&[1, 3, 10, 40]),
            columns: generator.choose_projection(),
            filter: generator.draw_optional(50, SqlFilter::generate),
            postfilters: generator.draw_percent(15),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (state, options) = (context.state, context.options);
        let field = find_field(context.get_fields(), &self.column)
            .filter(|it| Family::of(it).is_vector())?;
        // A renamed column keeps its index, so every vector index of the table may serve the search.
        let mut indexes: Vec<_> = state
            .indexes
            .values()
            .filter(|it| it.kind.get_family() == IndexFamily::Vector)
            .collect();
        if indexes.iter().any(|index| index.column == self.column) && indexes.len() > 1 {
            indexes.sort_by_key(|index| index.column != self.column);
        }
        let own_metric = options.get("metric").and_then(|metric| metric.as_str());
        let metric = indexes
            .first()
            .and_then(|index| index.metric.as_deref())
            .or(get_only_metric(&field))
            .or(own_metric)
            .unwrap_or("l2");
        if options.get("use_index").is_some_and(|it| it == false) {
            indexes.clear();
        }
        let has_kind =
            |is_match: fn(IndexKind) -> bool| indexes.iter().any(|index| is_match(index.kind));
        let get_number = |name| options.get(name).and_then(|it| it.as_u64()).map(|it| it as usize);
        let is_quantized = has_kind(|kind| kind.get_accuracy().is_quantized);
        let has_exact_distances = (!is_quantized || options.contains("refine_factor"))
            && (indexes.is_empty() || Family::of(&field) == Family::Vector);
        let probes_all = indexes.is_empty() || get_number("nprobes") == Some(UNLIMITED);
        let limits_probes =
            !probes_all && (options.contains("nprobes") || options.contains("maximum_nprobes"));
        let ranks_exactly = !is_quantized || get_number("refine_factor") == Some(UNLIMITED);
        let has_range = options.contains("distance_range");
        let may_miss = has_kind(|kind| kind.get_accuracy().may_miss)
            || options.is_true("fast_search")
            || self.postfilters && self.filter.is_some()
            || limits_probes
            || has_range && !(ranks_exactly && has_exact_distances)
            || !indexes.is_empty() && Family::of(&field) == Family::Multivector;

        let class = if self.zero_query { 0 } else { self.class.saturating_add(1) };
        let mut query = render_value(&create_value(&field, class, NullPolicy::All), &field);
        if let Some(element) =
            list_children(&field).first().filter(|it| it.data_type().is_integer())
        {
            query = format!("pa.array({query}, {})", render_type(element.data_type()));
        }
        let mut nearest = format!(
            "column={}, q={query}, metric={}",
            context.render_column(&self.column)?,
            render_string(metric)
        );
        let mut arguments = context.render_projection_without_blobs(&self.columns)?;
        arguments += &render_optional_filter("filter", self.filter.as_ref(), context.get_fields())?;
        arguments += &options.render(SCAN_OPTIONS);
        if context.is_reference {
            nearest += &format!(", k={UNLIMITED}");
        } else {
            nearest += &format!(", k={}{}", self.limit, options.render(SEARCH_OPTIONS));
            arguments += &options.render(FAST_SEARCH_OPTION);
        }
        if has_exact_distances || !context.is_reference {
            nearest += &options.render(RANGE_OPTION);
        }
        if self.filter.is_some() && (context.is_reference || !self.postfilters) {
            arguments += ", prefilter=True";
        }
        let expression =
            format!("{}.to_table({arguments}, nearest=dict({nearest}))", context.handle);
        let mut plan = ReadPlan::new(expression, RowRelation::Subset);
        plan.comparison.page = (!may_miss).then_some(PageBounds { offset: 0, limit: self.limit });
        plan.comparison.has_exact_distances =
            !may_miss && probes_all && ranks_exactly && has_exact_distances;
        plan.into_step()
    }
}
