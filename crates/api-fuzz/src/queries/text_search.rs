//! Searches text. The reference table gets a fresh index with the same options. Scores depend on the
//! segments, and are not compared.

use table::index::IndexKind;

use super::scan::{FAST_SEARCH_OPTION, SCAN_OPTIONS};
use crate::{
    data::{WORDS, sql::render_path},
    model::{PageBounds, prelude::*},
};

const MATCH_OPTIONS: OptionTable = &[
    ("boost", "[2.0]"),
    ("fuzziness", "[1, null]"),
    ("max_expansions", "[500]"),
    ("prefix_length", "[1]"),
];
const PHRASE_OPTIONS: OptionTable = &[("slop", "[1, 2]")];
const PHRASES: &[&str] =
    &["red green", "green blue", "fox runs", "blue red", "blue blue", "running fox"];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TextSearchRead {
    pub shape: TextQueryShape,
    pub column: FieldPath,
    /// Select the words.
    pub classes: Vec<u16>,
    pub columns: Vec<FieldPath>,
    pub filter: Option<SqlFilter>,
    pub postfilters: bool,
    pub limit: Option<usize>,
}

choice_enum! {
    pub enum TextQueryShape {
        Match,
        MatchAll,
        /// A string, which names no column.
        Plain,
        Phrase,
        Must,
        MustNot,
        Should,
        Boost,
        MultiMatch,
    }
}

impl CallDefinition for TextSearchRead {
    const WEIGHT: u32 = 60;
    const OPTIONS: &'static [OptionTable] =
        &[MATCH_OPTIONS, PHRASE_OPTIONS, FAST_SEARCH_OPTION, SCAN_OPTIONS];
    const NEUTRAL_OPTIONS: &'static [OptionTable] = &[SCAN_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, _: &mut KeywordOptions) -> Option<Self> {
        Some(Self {
            column: generator.text_index_column.clone()?,
            shape: generator.choose_variant(),
            classes: generator.draw_list(2..=2, |generator| Some(generator.draw_class())),
            columns: generator.choose_projection(),
            filter: generator.draw_optional(40, SqlFilter::generate),
            postfilters: generator.draw_percent(30),
            limit: generator.draw_optional(30, |generator| Some(generator.draw_in(1..=6))),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (indexes, options) = (&context.state.indexes, context.options);
        let index = indexes
            .values()
            .find(|index| index.kind == IndexKind::Inverted && index.column == self.column)?;
        let mut arguments = context.render_projection_without_blobs(&self.columns)?;
        arguments += &format!(", full_text_query={}", self.render_query(context)?);
        arguments += &render_optional_filter("filter", self.filter.as_ref(), context.get_fields())?;
        arguments += &options.render(SCAN_OPTIONS);
        if self.filter.is_some() && !self.postfilters {
            arguments += ", prefilter=True";
        }
        if !context.is_reference {
            arguments.extend(self.limit.map(|limit| format!(", limit={limit}")));
            arguments += &options.render(FAST_SEARCH_OPTION);
        }
        // A postfilter runs after the limit.
        let may_miss = options.is_true("fast_search")
            || self.limit.is_some() && self.filter.is_some() && self.postfilters;
        let relation = if may_miss || self.limit.is_some() {
            RowRelation::Subset
        } else {
            RowRelation::SameRows
        };
        let mut plan = ReadPlan::new(format!("{}.to_table({arguments})", context.handle), relation);
        plan.comparison.page =
            self.limit.filter(|_| !may_miss).map(|limit| PageBounds { offset: 0, limit });
        if !index.has_positions {
            // Lance notices this only once it opens a segment.
            plan.allowed_errors = &["position is not found but required for phrase queries"];
        }
        ReadPlan { needs_text_indexes: true, ..plan }.into_step()
    }
}

impl TextSearchRead {
    fn render_query(&self, context: &PlanContext) -> Option<String> {
        let (column, options) =
            (render_string(&render_path(&context.get_index_path(&self.column)?)), context.options);
        let get_class = |index: usize| usize::from(self.classes.get(index).copied().unwrap_or(0));
        let [first, second] =
            [0, 1].map(|index| render_string(WORDS[get_class(index) % WORDS.len()]));
        let phrase = render_string(PHRASES[get_class(0) % PHRASES.len()]);
        let render_match =
            |text: &str| format!("MatchQuery({text}, {column}{})", options.render(MATCH_OPTIONS));
        let render_boolean = |first_occur, second_occur| {
            let (first, second) = (render_match(&first), render_match(&second));
            format!(
                "BooleanQuery([(Occur.{first_occur}, {first}), (Occur.{second_occur}, {second})])"
            )
        };
        Some(match self.shape {
            TextQueryShape::Match => render_match(&first),
            TextQueryShape::MatchAll => {
                format!("MatchQuery({phrase}, {column}, operator=FullTextOperator.AND)")
            }
            TextQueryShape::Plain => first,
            TextQueryShape::Phrase => {
                format!("PhraseQuery({phrase}, {column}{})", options.render(PHRASE_OPTIONS))
            }
            TextQueryShape::Must => render_boolean("MUST", "SHOULD"),
            TextQueryShape::MustNot => render_boolean("MUST", "MUST_NOT"),
            TextQueryShape::Should => render_boolean("SHOULD", "SHOULD"),
            TextQueryShape::Boost => {
                format!("BoostQuery({}, {})", render_match(&first), render_match(&second))
            }
            TextQueryShape::MultiMatch => format!("MultiMatchQuery({phrase}, [{column}])"),
        })
    }
}
