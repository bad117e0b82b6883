//! Builds an index of any kind, on any field that may take it.

use table::index::{IndexFamily, IndexKind};

use crate::{
    data::{Column, get_only_metric, list_children, sql::render_path},
    model::{IndexRecord, prelude::*},
};

const COMMON_OPTIONS: OptionTable =
    &[("train", "[true, true, false]"), ("progress_callback", r#"["$callback"]"#)];
const TEXT_OPTIONS: OptionTable = &[
    ("with_position", "[true]"),
    ("base_tokenizer", r#"["whitespace", "raw", "ngram", "icu", "code"]"#),
    ("language", r#"["French"]"#),
    ("max_token_length", "[4, null]"),
    ("lower_case", "[false]"),
    ("stem", "[false]"),
    ("remove_stop_words", "[false]"),
    ("custom_stop_words", r#"[["red"]]"#),
    ("ascii_folding", "[false]"),
    ("split_identifiers", "[true]"),
    ("block_size", "[256]"),
    ("format_version", "[1, 2, 3]"),
    ("num_workers", "[2]"),
    ("memory_limit", "[64]"),
];
const VECTOR_OPTIONS: OptionTable = &[
    ("metric", r#"["l2", "cosine", "cosine", "dot"]"#),
    ("num_partitions", "[1]"),
    ("target_partition_size", "[3]"),
    ("num_bits", "[1, 4, 8]"),
    ("index_file_version", r#"["Legacy"]"#),
    ("skip_transpose", "[false]"),
    ("filter_nan", "[true]"),
    ("index_cache_size", "[4]"),
    ("shuffle_partition_batches", "[1]"),
    ("shuffle_partition_concurrency", "[1]"),
    ("storage_options", "[{}]"),
    ("streaming_sample_rate", "[2]"),
    ("streaming_coreset_rate", "[2]"),
    ("streaming_refine_passes", "[1]"),
];
/// The parameters of an `IndexConfig`.
const CONFIG_OPTIONS: OptionTable =
    &[("target_index_type", r#"["btree", "bitmap", "ngram", "zonemap"]"#)];
const SMALL_PAGE_ROW_COUNT: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CreateIndexCall {
    pub kind: IndexKind,
    pub column: FieldPath,
    #[serde(default)]
    pub method: IndexMethod,
    #[serde(default)]
    pub small_pages: bool,
    /// Whether unusual names in the path lack their quotes.
    #[serde(default)]
    pub unquoted: bool,
}

choice_enum! {
    pub enum IndexMethod {
        Direct,
        /// Builds one segment per fragment, and commits them together.
        Segments,
        /// Builds the segments in the same way, and merges them before the commit.
        MergedSegments,
    }
}

/// Lists the kinds that Lance documents for `column`, and some that it may reject.
fn list_index_kinds(column: &Column) -> Vec<IndexKind> {
    use IndexKind::*;
    let comparison_kinds = vec![Btree, Bitmap, ZoneMap, BloomFilter];
    let item_family = list_children(&column.field).first().map(|item| Family::of(item));
    match column.family {
        Family::Text if column.is_repeated => vec![Inverted],
        Family::Text => [comparison_kinds, vec![Ngram, Fm, Inverted, Inverted]].concat(),
        Family::Json => vec![Json, Json, Inverted],
        Family::List if item_family == Some(Family::Text) => vec![LabelList, Inverted],
        Family::List => vec![LabelList, LabelList, LabelList, ZoneMap],
        Family::Vector | Family::Multivector => IndexKind::VARIANTS
            .iter()
            .copied()
            .filter(|kind| kind.get_family() == IndexFamily::Vector)
            .collect(),
        _ => comparison_kinds,
    }
}

impl CallDefinition for CreateIndexCall {
    const WEIGHT: u32 = 12;
    const OPTIONS: &'static [OptionTable] =
        &[COMMON_OPTIONS, TEXT_OPTIONS, VECTOR_OPTIONS, CONFIG_OPTIONS];

    fn generate(generator: &mut SwarmGenerator, options: &mut KeywordOptions) -> Option<Self> {
        let column =
            generator.choose_weighted(&generator.list_columns(), |generator, column| {
                let focus_weight = if generator.focus.contains(&column.path) { 3 } else { 1 };
                focus_weight
                    * match column.family {
                        Family::Text => 12,
                        _ if column.is_repeated => 0,
                        Family::Vector | Family::Multivector => 12,
                        Family::Struct | Family::Map | Family::Blob | Family::Null => 1,
                        Family::Json | Family::List => 8,
                        _ => 4,
                    }
            })?;
        // An index on the key changes how a merge-insert joins.
        let key_percent = if generator.is_favored("index_on_key") { 70 } else { 10 };
        let key = generator
            .draw_optional(key_percent, |it| it.choose_column(|column| column.path == ["id"]));
        let column = key.unwrap_or(column);
        let kind = generator.choose_weighted(&list_index_kinds(&column), |generator, kind| {
            if generator.is_favored(kind.get_lance_name()) { 12 } else { 1 }
        })?;
        let own_options = match kind.get_family() {
            IndexFamily::FullText => TEXT_OPTIONS,
            IndexFamily::Vector => VECTOR_OPTIONS,
            _ => CONFIG_OPTIONS,
        };
        *options = KeywordOptions::generate(generator, &[COMMON_OPTIONS, own_options]);
        match kind.get_family() {
            IndexFamily::FullText if generator.draw_percent(40) => {
                options.insert("with_position", true)
            }
            IndexFamily::Vector => {
                let metric = generator.choose(&["l2", "l2", "cosine", "cosine", "dot"]);
                options.insert("metric", get_only_metric(&column.field).unwrap_or(metric));
                if !options.contains("target_partition_size") {
                    options.insert("num_partitions", generator.choose(&[1, 1, 2, 3, 6]));
                }
            }
            _ => {}
        }
        generator.focus.push(column.path.clone());
        generator.has_index = true;
        if kind == IndexKind::Inverted {
            generator.text_index_column = Some(column.path.clone());
        }
        let method = if generator.draw_percent(80) {
            IndexMethod::Direct
        } else {
            generator.choose_variant()
        };
        Some(Self {
            kind,
            column: column.path,
            method,
            small_pages: generator.draw_percent(40),
            unquoted: generator.draw_percent(40),
        })
    }

    fn create_plan(&self, context: &PlanContext) -> Option<StepPlan> {
        let (ds, path) = (context.handle, context.get_index_path(&self.column)?);
        let column =
            render_string(&if self.unquoted { path.join(".") } else { render_path(&path) });
        // A column has one full-text or vector index, since a search would choose among several.
        let name = match self.kind.get_family() {
            IndexFamily::Vector => format!("{}_vector", render_path(&path)),
            _ => format!("{}_{}", render_path(&path), self.kind),
        };
        let arguments =
            format!("{column}, {}, name={}", self.render_index_type(context), render_string(&name));
        let arguments = arguments + &self.render_options(context);
        let is_vector = self.kind.get_family() == IndexFamily::Vector;
        let method = if is_vector { "create_index" } else { "create_scalar_index" };
        let direct_call = format!(
            "{method}({arguments}, replace=True{})",
            context.options.render(COMMON_OPTIONS)
        );
        let source = match self.method {
            IndexMethod::Direct => format!("{ds}.{direct_call}"),
            _ => format!(
                "segments = [{ds}.create_index_uncommitted({arguments}, replace=True, train=True, fragment_ids=[it.fragment_id]) for it in {ds}.get_fragments()]\n\
                 {ds}.commit_existing_index_segments({}, {column}, {})",
                render_string(&name),
                match self.method {
                    IndexMethod::MergedSegments =>
                        format!("[{ds}.merge_existing_index_segments(segments)]"),
                    _ => "segments".to_owned(),
                }
            ),
        };
        let mut plan = WritePlan::new(source, WriteEffect::Unchanged);
        // Training is random, and a segment may have too few rows or a model of its own.
        if is_vector || self.method != IndexMethod::Direct {
            plan = plan.allow_any_rejection();
        }
        let record = IndexRecord {
            column: self.column.clone(),
            kind: self.kind,
            has_positions: context.options.is_true("with_position"),
            metric: context.options.get("metric").and_then(|it| it.as_str()).map(str::to_owned),
            reference_source: format!("reference.{method}({arguments})"),
        };
        WritePlan { created_index: Some((name, record)), ..plan }.into_step()
    }
}

impl CreateIndexCall {
    fn render_index_type(&self, context: &PlanContext) -> String {
        let name = render_string(self.kind.get_lance_name());
        let parameters = match (self.kind.get_family(), self.kind.get_page_size_parameter()) {
            (IndexFamily::FullText | IndexFamily::Vector, _) => return name,
            _ if self.kind == IndexKind::Json => format!(
                "{{\"path\": \"k\", \"target_index_type\": \"btree\"}} | {}",
                context.options.render_dictionary(CONFIG_OPTIONS)
            ),
            (_, Some(parameter)) if self.small_pages => {
                format!("{{\"{parameter}\": {SMALL_PAGE_ROW_COUNT}}}")
            }
            _ => match self.kind.get_built_in_name() {
                Some(name) => return render_string(name),
                None => "{}".to_owned(),
            },
        };
        format!("IndexConfig({name}, {parameters})")
    }

    fn render_options(&self, context: &PlanContext) -> String {
        match self.kind.get_family() {
            IndexFamily::FullText => context.options.render(TEXT_OPTIONS),
            IndexFamily::Vector if self.kind.uses_product_quantizer() => {
                // Eight bits need 256 rows.
                let bits = if context.options.contains("num_bits") { "" } else { ", num_bits=4" };
                format!(", num_sub_vectors=2{bits}{}", context.options.render(VECTOR_OPTIONS))
            }
            IndexFamily::Vector => context.options.render(VECTOR_OPTIONS),
            _ => String::new(),
        }
    }
}
