//! The audit's reads of a user's table, through the linked crates.

use std::sync::{Arc, LazyLock};

use arrow_array::{ArrayRef, RecordBatch, UInt64Array};
use futures::TryStreamExt;
use lance::table::format::pb;
use lance::{
    Dataset, Error,
    dataset::{
        ProjectionRequest, WriteParams, builder::DatasetBuilder, index::LanceIndexStoreExt,
        scanner::Scanner,
    },
    index::DatasetIndexExt,
};
use lance_index::{
    IndexType,
    scalar::{IndexReader, IndexStore, InvertedIndexParams, lance_format::LanceIndexStore},
};
use prost::Message;
use table::{
    Scan,
    backend::{
        Failure,
        inspect::*,
        manifest::{Manifest, decode_index_names},
    },
    scan::{RowNumbering, VALUE},
};
use tokio::runtime::Runtime;

use crate::{
    convert::{export_batch, import_column},
    encode::create_reader,
    failure::catch_failure,
    scan::{build_scanner, read_blob_contents},
};

type Result<T, E = Error> = std::result::Result<T, E>;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

#[derive(Default)]
pub struct LinkedInspector {
    dataset: Option<Dataset>,
    cached_reader: Option<CachedReader>,
}

/// The reader of the index file that was opened last.
struct CachedReader {
    /// The segment's UUID and the file name.
    path: String,
    reader: Arc<dyn IndexReader>,
}

/// Runs `call` to completion, and catches the panics that some corrupt files cause.
pub fn run_blocking<T>(call: impl Future<Output = Result<T>>) -> Result<T, Failure> {
    catch_failure(|| RUNTIME.block_on(Box::pin(call)))
}

pub async fn open_dataset(uri: &str, revision: &Revision, cache_bytes: usize) -> Result<Dataset> {
    let builder = DatasetBuilder::from_uri(uri)
        .with_index_cache_size_bytes(cache_bytes)
        .with_metadata_cache_size_bytes(READ_AHEAD_BYTES as usize);
    match (&revision.branch, &revision.tag, revision.version) {
        (Some(branch), _, version) => {
            builder.load().await?.checkout_version((&**branch, version)).await
        }
        (None, Some(tag), _) => builder.load().await?.checkout_version(&**tag).await,
        (None, None, Some(version)) => builder.with_version(version).load().await,
        (None, None, None) => builder.load().await,
    }
}

async fn describe_version(dataset: &Dataset) -> Result<Overview> {
    let mut fragments = Vec::new();
    for fragment in dataset.get_fragments() {
        let metadata = fragment.metadata();
        let mut overlay_offsets = Vec::new();
        for overlay in &metadata.overlays {
            overlay_offsets.extend(overlay.coverage_for_field(0)?.iter().take(OFFSETS_PER_OVERLAY));
        }
        fragments.push(FragmentInfo {
            id: metadata.id as u32,
            live_rows: fragment.count_rows(None).await? as u64,
            has_deletions: metadata.deletion_file.is_some(),
            data_files: metadata.files.len(),
            overlay_offsets,
            has_overlays: !metadata.overlays.is_empty(),
        });
    }
    let mut indexes = Vec::new();
    for index in dataset.describe_indices(None).await? {
        let segments = index.segments().iter().map(|segment| SegmentInfo {
            uuid: segment.uuid.to_string(),
            fragments: segment.fragment_bitmap.iter().flatten().collect(),
            version: segment.dataset_version,
            base_id: segment.base_id,
        });
        let details = index.details().ok().and_then(|json| serde_json::from_str(&json).ok());
        indexes.push(IndexInfo {
            name: index.name().to_owned(),
            type_url: index.type_url().to_owned(),
            field_ids: index.field_ids().iter().map(|&id| id as i32).collect(),
            details: details.unwrap_or_default(),
            segments: segments.collect(),
        });
    }
    Ok(Overview {
        version: dataset.version().version,
        branches: dataset.list_branches().await?.into_keys().collect(),
        fragments,
        indexes,
        manifest: Manifest::decode(&*pb::Manifest::from(dataset.manifest()).encode_to_vec())?,
    })
}

async fn build_audit_scanner(dataset: &Dataset, scan: &Scan) -> Result<Scanner> {
    let mut scanner = build_scanner(dataset, &scan.for_inspection()).await?;
    scanner.batch_readahead(2).io_buffer_size(READ_AHEAD_BYTES);
    Ok(scanner)
}

fn stream_scans(dataset: &Dataset, scans: &[Scan], visit: BatchVisitor) {
    for (index, scan) in scans.iter().enumerate() {
        let result = run_blocking(async {
            build_audit_scanner(dataset, scan).await?.try_into_stream().await
        })
        .and_then(|mut batches| {
            while let Some(batch) = run_blocking(batches.try_next())? {
                visit(index, Ok(catch_failure(|| export_batch(&batch))?));
            }
            Ok(())
        });
        if let Err(failure) = result {
            visit(index, Err(failure));
        }
    }
}

async fn index_texts(texts: ArrayRef, options: &IndexOptions) -> Result<Dataset> {
    let params = WriteParams { max_rows_per_file: texts.len(), ..WriteParams::default() };
    let rows = create_reader(import_column(VALUE, texts)?);
    let mut dataset = Dataset::write(rows, "memory://", Some(params)).await?;
    let options: InvertedIndexParams = serde_json::from_value(options.clone().into())?;
    dataset.create_index(&[VALUE], IndexType::Inverted, Some(VALUE.into()), &options, true).await?;
    dataset.prewarm_index(VALUE).await?;
    Ok(dataset)
}

impl LinkedInspector {
    fn get_dataset(&self) -> &Dataset {
        self.dataset.as_ref().expect("`open` was called")
    }

    async fn open_store(&self, segment: &SegmentInfo) -> Result<LanceIndexStore> {
        let segments = self.get_dataset().load_indices().await?;
        let metadata = segments.iter().find(|each| each.uuid.to_string() == segment.uuid);
        let metadata =
            metadata.ok_or_else(|| Error::invalid_input("this Lance does not use the segment"))?;
        LanceIndexStore::from_dataset_for_existing(self.get_dataset(), metadata).await
    }

    async fn open_file(
        &mut self,
        segment: &SegmentInfo,
        name: &str,
    ) -> Result<Arc<dyn IndexReader>> {
        let path = format!("{}/{name}", segment.uuid);
        let reader = match self.cached_reader.take() {
            Some(cached) if cached.path == path => cached.reader,
            _ => self.open_store(segment).await?.open_index_file(name).await?,
        };
        self.cached_reader = Some(CachedReader { path, reader: reader.clone() });
        Ok(reader)
    }
}

impl Inspector for LinkedInspector {
    fn open(&mut self, uri: &str, revision: &Revision, cache_bytes: usize) -> Result<(), Failure> {
        *self = Self {
            dataset: Some(run_blocking(open_dataset(uri, revision, cache_bytes))?),
            cached_reader: None,
        };
        Ok(())
    }

    fn get_overview(&mut self) -> Result<Overview, Failure> {
        run_blocking(describe_version(self.get_dataset()))
    }

    fn run_scans(&mut self, scans: &[Scan], visit: BatchVisitor) -> Result<(), Failure> {
        stream_scans(self.get_dataset(), scans, visit);
        Ok(())
    }

    fn search_texts(
        &mut self,
        texts: ArrayRef,
        options: &IndexOptions,
        scans: &[Scan],
        visit: BatchVisitor,
    ) -> Result<(), Failure> {
        run_blocking(index_texts(texts, options))
            .map(|dataset| stream_scans(&dataset, scans, visit))
    }

    fn read_index_names(&mut self) -> Result<Vec<String>, Failure> {
        let file = run_blocking(async {
            let store = self.get_dataset().object_store(None).await?;
            store.read_one_all(&self.get_dataset().manifest_location().path).await
        })?;
        decode_index_names(&file)
    }

    fn count_rows(&mut self, filter: Option<&str>) -> Result<u64, Failure> {
        Ok(run_blocking(self.get_dataset().count_rows(filter.map(String::from)))? as u64)
    }

    fn take(
        &mut self,
        numbering: RowNumbering,
        numbers: &[u64],
        columns: &[String],
    ) -> Result<RecordBatch, Failure> {
        let dataset = self.get_dataset();
        run_blocking(async {
            let projection = ProjectionRequest::from_columns(columns, dataset.schema());
            let batch = match numbering {
                RowNumbering::Position => dataset.take(numbers, projection).await,
                RowNumbering::RowId => dataset.take_rows(numbers, projection).await,
                RowNumbering::Address => Err(Error::not_supported("taking rows by address")),
            };
            export_batch(&batch?)
        })
    }

    fn take_blobs(
        &mut self,
        column: &str,
        row_ids: &[u64],
    ) -> Result<Vec<Option<Vec<u8>>>, Failure> {
        run_blocking(async {
            let dataset = Arc::new(self.get_dataset().clone());
            read_blob_contents(dataset.take_blobs(row_ids, column).await?).await
        })
    }

    fn prewarm_index(&mut self, index: &str) -> Result<(), Failure> {
        run_blocking(self.get_dataset().prewarm_index(index))
    }

    fn explain_plan(&mut self, scan: &Scan) -> Result<String, Failure> {
        run_blocking(async {
            build_audit_scanner(self.get_dataset(), scan).await?.explain_plan(false).await
        })
    }

    fn scan_columns(&mut self, columns: &[String]) -> Result<(), Failure> {
        run_blocking(async {
            let mut scanner = self.get_dataset().scan();
            scanner.with_row_id().batch_readahead(2).io_buffer_size(READ_AHEAD_BYTES);
            let mut batches = scanner.project(columns)?.try_into_stream().await?;
            while batches.try_next().await?.is_some() {}
            Ok(())
        })
    }

    fn list_index_files(&mut self, segment: &SegmentInfo) -> Result<Vec<String>, Failure> {
        let files =
            run_blocking(async { self.open_store(segment).await?.list_files_with_sizes().await })?;
        Ok(files.into_iter().map(|file| file.path).collect())
    }

    fn read_footer(&mut self, segment: &SegmentInfo, file: &str) -> Result<Footer, Failure> {
        let reader = run_blocking(self.open_file(segment, file))?;
        Ok(Footer { rows: reader.num_rows(), metadata: reader.schema().metadata.clone() })
    }

    fn read_index_file(
        &mut self,
        segment: &SegmentInfo,
        file: &str,
        start: usize,
        row_count: usize,
    ) -> Result<RecordBatch, Failure> {
        run_blocking(async {
            let reader = self.open_file(segment, file).await?;
            export_batch(&reader.read_range(start..start + row_count, None).await?)
        })
    }

    fn remap_addresses(&mut self, addresses: &[u64]) -> Result<Option<UInt64Array>, Failure> {
        let reuse_index = run_blocking(self.get_dataset().frag_reuse_index())?;
        Ok(reuse_index.map(|reuse_index| {
            addresses.iter().map(|&old| reuse_index.remap_row_id(old)).collect()
        }))
    }
}
