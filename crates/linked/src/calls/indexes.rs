//! Builds and maintains indexes.

use std::sync::Arc;

use lance::deps::arrow_array::{FixedSizeListArray, Float32Array, types::Float32Type};
use lance::table::format::IndexMetadata;
use lance::{
    Dataset, Result,
    index::{DatasetIndexExt, IndexParams, vector::VectorIndexParams},
};
use lance_index::{
    IndexType,
    optimize::OptimizeOptions,
    scalar::{InvertedIndexParams, ScalarIndexParams},
    vector::{ivf::IvfBuildParams, pq::PQBuildParams},
};
use lance_linalg::distance::DistanceType::L2;
use serde_json::json;
use strum::VariantArray;
use table::{
    backend::Argument,
    index::{IndexFamily, IndexKind},
};

use super::{arguments::CallArguments, namespace::Object};

pub const INDEX_KEYWORDS: &[&str] = &[
    "replace",
    "with_position",
    "num_partitions",
    "ivf_centroids",
    "num_sub_vectors",
    "pq_codebook",
];
pub const OPTIMIZE_KEYWORDS: &[&str] = &[
    "num_indices_to_merge",
    "index_names",
    "retrain",
    "max_rows_per_segment",
    "max_rows_per_task",
];
const PQ_CODE_BITS: usize = 8;

/// The arguments of `create_index`, `create_scalar_index` and `create_index_uncommitted`.
struct IndexArguments {
    path: String,
    name: String,
    index_type: IndexType,
    params: Box<dyn IndexParams>,
}

impl IndexArguments {
    fn parse(arguments: CallArguments) -> Result<Self> {
        let (type_name, parameters): (String, serde_json::Value) =
            match arguments.get_nested_call(arguments.get_raw(1)?) {
                Some(config) => (config.get(0)?, config.get(1)?),
                None => (arguments.get(1)?, json!({})),
            };
        let has_name = |kind: &&IndexKind| {
            kind.get_lance_name() == type_name || kind.get_built_in_name() == Some(&type_name)
        };
        let kind =
            *IndexKind::VARIANTS.iter().find(has_name).ok_or_else(|| arguments.create_error())?;
        let (index_type, params): (_, Box<dyn IndexParams>) = match kind.get_family() {
            IndexFamily::Vector => {
                (IndexType::Vector, Box::new(parse_vector_params(kind, arguments)?))
            }
            IndexFamily::FullText => {
                let with_position = arguments.get_flag("with_position")?;
                let params = InvertedIndexParams::default().with_position(with_position);
                (IndexType::Inverted, Box::new(params))
            }
            _ => {
                let params = ScalarIndexParams {
                    index_type: kind.get_lance_name().into(),
                    params: Some(parameters.to_string()),
                };
                // Under `IndexType::Scalar`, a staged bitmap is a shard instead of a whole segment.
                let is_bitmap = kind == IndexKind::Bitmap;
                (if is_bitmap { IndexType::Bitmap } else { IndexType::Scalar }, Box::new(params))
            }
        };
        Ok(Self { path: arguments.get(0)?, name: arguments.get(2)?, index_type, params })
    }
}

fn parse_vector_params(kind: IndexKind, arguments: CallArguments) -> Result<VectorIndexParams> {
    let centroids: Vec<Vec<Option<f32>>> =
        arguments.get_keyword("ivf_centroids")?.unwrap_or_default();
    let width = centroids.first().ok_or_else(|| arguments.create_error())?.len();
    let partition_count = centroids.len();
    let centroids = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(
        centroids.into_iter().map(Some),
        width as i32,
    );
    let ivf = IvfBuildParams::try_with_centroids(partition_count, Arc::new(centroids))?;
    let codebook: Vec<Vec<f32>> = arguments.get_keyword("pq_codebook")?.unwrap_or_default();
    let pq = PQBuildParams::with_codebook(
        arguments.get_keyword("num_sub_vectors")?.unwrap_or_default(),
        PQ_CODE_BITS,
        Arc::new(Float32Array::from(codebook.concat())),
    );
    let hnsw = Default::default();
    Ok(match kind {
        IndexKind::IvfFlat => VectorIndexParams::with_ivf_flat_params(L2, ivf),
        IndexKind::IvfPq => VectorIndexParams::with_ivf_pq_params(L2, ivf, pq),
        IndexKind::IvfSq => VectorIndexParams::with_ivf_sq_params(L2, ivf, Default::default()),
        IndexKind::IvfRq => VectorIndexParams::with_ivf_rq_params(L2, ivf, Default::default()),
        IndexKind::IvfHnswFlat => VectorIndexParams::ivf_hnsw(L2, ivf, hnsw),
        IndexKind::IvfHnswPq => VectorIndexParams::with_ivf_hnsw_pq_params(L2, ivf, hnsw, pq),
        IndexKind::IvfHnswSq => {
            VectorIndexParams::with_ivf_hnsw_sq_params(L2, ivf, hnsw, Default::default())
        }
        _ => return Err(arguments.create_error()),
    })
}

pub async fn create_index(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let IndexArguments { path, name, index_type, params } = IndexArguments::parse(arguments)?;
    // In pylance, only a scalar index is replaced by default.
    let replace = arguments.get_keyword("replace")?.unwrap_or(index_type != IndexType::Vector);
    dataset.create_index(&[&path], index_type, Some(name), &*params, replace).await?;
    Ok(Object::NONE)
}

pub async fn stage_segments(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    let index = IndexArguments::parse(arguments.skip(1))?;
    let (columns, mut segments) = ([index.path.as_str()], Vec::new());
    for id in arguments.get::<Vec<u32>>(0)? {
        let builder = dataset.create_index_builder(&columns, index.index_type, &*index.params);
        let mut builder = builder.name(index.name.clone()).replace(true).fragments(vec![id]);
        segments.push(builder.execute_uncommitted().await?);
    }
    Ok(Object::Segments(segments))
}

fn get_segments(arguments: CallArguments, index: usize) -> Result<Vec<IndexMetadata>> {
    match arguments.get_object(index)? {
        Object::Segments(segments) => Ok(segments.clone()),
        _ => Err(arguments.create_error()),
    }
}

pub async fn commit_segments(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let segments = match arguments.get_raw(2)? {
        Argument::List(items)
            if let [item] = &items[..]
                && let Some(merge) = arguments.get_nested_call(item)
                && merge.call.method == "merge_existing_index_segments" =>
        {
            vec![dataset.merge_existing_index_segments(get_segments(merge, 0)?).await?]
        }
        _ => get_segments(arguments, 2)?,
    };
    let (name, path): (String, String) = (arguments.get(0)?, arguments.get(1)?);
    dataset.commit_existing_index_segments(&name, &path, segments).await?;
    Ok(Object::NONE)
}

pub async fn optimize_indices(
    dataset: &mut Dataset,
    arguments: CallArguments<'_>,
) -> Result<Object> {
    let mut options = OptimizeOptions::new();
    options.num_indices_to_merge = arguments.get_keyword("num_indices_to_merge")?;
    options.index_names = arguments.get_keyword("index_names")?;
    options.retrain = arguments.get_flag("retrain")?;
    if let Some(row_count) = arguments.get_keyword("max_rows_per_segment")? {
        options.max_rows_per_segment = Some(row_count);
    }
    if let Some(row_count) = arguments.get_keyword("max_rows_per_task")? {
        options.max_rows_per_task = Some(row_count);
    }
    dataset.optimize_indices(&options).await?;
    Ok(Object::NONE)
}

pub async fn drop_index(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    dataset.drop_index(&arguments.get::<String>(0)?).await?;
    Ok(Object::NONE)
}

/// Returns whether the session's caches grew.
pub async fn prewarm_index(dataset: &mut Dataset, arguments: CallArguments<'_>) -> Result<Object> {
    dataset.describe_indices(None).await?;
    let initial_bytes = dataset.session().size_bytes();
    dataset.prewarm_index(&arguments.get::<String>(0)?).await?;
    Object::from_serializable(dataset.session().size_bytes() > initial_bytes)
}
