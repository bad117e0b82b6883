//! Every call that the target makes into Lance. Reproducers copy these items, so this file must not
//! import from this crate.

use std::sync::{Arc, LazyLock, Mutex};
use std::{collections::HashMap, ops::Range};

use arrow_array::{RecordBatch, UInt16Array};
use arrow_schema::{DataType, Field};
use bytes::Bytes;
use lance_core::cache::{LanceCache, WeakLanceCache};
use lance_core::utils::{fragment_reuse::MappingReader, stable_partition::CountsMatrixBuilder};
use lance_core::{Result, datatypes::Schema};
use lance_file::{reader::FileReader, version::ConcreteFileVersion, versions::create_writer};
use lance_io::object_store::ObjectStore;
use lance_io::scheduler::{ScanScheduler, SchedulerConfig};
use lance_io::utils::CachedFileSize;
use lance_table::format::pb::fragment_reuse_index_details::FragmentDigest;
use lance_table::system_index::frag_reuse::{row_map::*, stable_partition::*};

/// The stored row map of a stable partition.
#[derive(Clone, Debug)]
pub struct RowMapSetup {
    /// The index of each source row's destination, or `None` if it is deleted.
    pub labels: Vec<Option<u16>>,
    pub block_rows: u32,
    /// The id, physical row count and deleted row count of each fragment.
    pub sources: Vec<(u64, u64, u64)>,
    pub destinations: Vec<(u64, u64, u64)>,
    /// The capacity in bytes of the cache of labels, if there is one.
    pub cache_capacity: Option<usize>,
    /// Whether the map is a Lance file, and not an implementation of `RowMapFile`.
    pub is_lance_file: bool,
}

/// A defect of the stored row map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileDefect {
    ExtraColumn,
    WrongColumnName,
    WrongColumnType,
    NonNullableColumn,
    MissingCounts,
    WrongRowCount,
}

/// Each variant describes its result. A destination is a label and an offset.
#[derive(Clone, Debug)]
pub enum Query {
    /// The destination of each source row, from `translate`.
    Translate(Vec<u64>),
    /// The same, from `translate_many`.
    TranslateMany(Vec<u64>),
    /// Each source row, with its destination.
    Sweep(Range<u64>),
    /// The new address of each old one, from `remap_row_ids`, and then that of the first one from
    /// `remap_row_id`.
    Remap(Vec<u64>),
    /// The start and end row of each read of labels that `remap_row_ids` makes.
    ListReads(Vec<u64>),
    /// Nothing, after opening a row map with the defect.
    Open(FileDefect),
    /// The addresses, from a mapping that has these fragments instead.
    RemapWith {
        sources: Vec<(u64, u64, u64)>,
        destinations: Vec<(u64, u64, u64)>,
        addresses: Vec<u64>,
    },
}

struct MemoryFile {
    schema: Schema,
    labels: UInt16Array,
    counts: Bytes,
    row_count: u64,
    reads: Mutex<Vec<Range<usize>>>,
}

#[async_trait::async_trait]
impl RowMapFile for MemoryFile {
    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn num_rows(&self) -> u64 {
        self.row_count
    }

    async fn read_global_buffer(&self, _: u32) -> Result<Bytes> {
        Ok(self.counts.clone())
    }

    async fn read_range(&self, range: Range<usize>) -> Result<RecordBatch> {
        self.read_ranges(&[range]).await
    }

    async fn read_ranges(&self, ranges: &[Range<usize>]) -> Result<RecordBatch> {
        self.reads.lock().unwrap().extend_from_slice(ranges);
        let slices = Vec::from_iter(ranges.iter().map(|it| self.labels.slice(it.start, it.len())));
        create_batch(slices.iter().flatten().collect())
    }
}

fn create_batch(labels: UInt16Array) -> Result<RecordBatch> {
    Ok(RecordBatch::try_from_iter_with_nullable([(LABEL_COLUMN, Arc::new(labels) as _, true)])?)
}

fn create_memory_file(setup: &RowMapSetup, defect: Option<FileDefect>) -> Result<Arc<MemoryFile>> {
    let mut counts =
        CountsMatrixBuilder::try_new(setup.destinations.len() as u32, setup.block_rows)?;
    setup.labels.iter().try_for_each(|&label| counts.push(label))?;
    let mut fields = vec![Field::new(LABEL_COLUMN, DataType::UInt16, true)];
    let mut metadata = HashMap::from([(COUNTS_BUFFER_INDEX_KEY.to_owned(), "1".to_owned())]);
    let mut row_count = setup.labels.len() as u64;
    match defect {
        Some(FileDefect::ExtraColumn) => fields.push(Field::new("extra", DataType::UInt16, true)),
        Some(FileDefect::WrongColumnName) => fields[0] = fields[0].clone().with_name("other"),
        Some(FileDefect::WrongColumnType) => fields[0].set_data_type(DataType::UInt32),
        Some(FileDefect::NonNullableColumn) => fields[0].set_nullable(false),
        Some(FileDefect::MissingCounts) => metadata.clear(),
        Some(FileDefect::WrongRowCount) => row_count += 1,
        None => {}
    }
    Ok(Arc::new(MemoryFile {
        schema: Schema::try_from(&arrow_schema::Schema::new_with_metadata(fields, metadata))?,
        labels: setup.labels.iter().collect(),
        counts: counts.finish().encode().into(),
        row_count,
        reads: Mutex::default(),
    }))
}

/// Writes the row map of `setup` to `path`, and returns the file's size.
async fn write_lance_file(setup: &RowMapSetup, store: &ObjectStore, path: &str) -> Result<u64> {
    let content = create_memory_file(setup, None)?;
    let batch = create_batch(content.labels.clone())?;
    let (output, schema) = (store.create(&path.into()).await?, Schema::try_from(&*batch.schema())?);
    let mut writer = create_writer(ConcreteFileVersion::V2_0, output, schema, Default::default())?;
    writer.write_batch(&batch).await?;
    let buffer_index = writer.add_global_buffer(content.counts.clone()).await?;
    writer.add_schema_metadata(COUNTS_BUFFER_INDEX_KEY, buffer_index.to_string());
    Ok(writer.finish().await?.size_bytes)
}

/// The storage and the caches that the row maps of one table share.
struct RowMapSession {
    store: Option<Arc<ObjectStore>>,
    cache: LanceCache,
}

fn get_block_cache(
    setup: &RowMapSetup,
    session: &RowMapSession,
    map_id: u8,
) -> Option<RowMapBlockCache> {
    setup
        .cache_capacity
        .map(|_| RowMapBlockCache::new(WeakLanceCache::from(&session.cache), [map_id; 32]))
}

async fn open_reader(setup: &RowMapSetup, session: &RowMapSession) -> Result<RowMapReader> {
    let mut file: Arc<dyn RowMapFile> = create_memory_file(setup, None)?;
    if let Some(store) = &session.store {
        let size = CachedFileSize::new(write_lance_file(setup, store, "0").await?);
        let scheduler = ScanScheduler::new(store.clone(), SchedulerConfig::max_bandwidth(store));
        let opened = scheduler.open_file(&"0".into(), &size).await?;
        let (plugins, options) = Default::default();
        file =
            Arc::new(FileReader::try_open(opened, None, plugins, &session.cache, options).await?);
    }
    match get_block_cache(setup, session, 0) {
        None => RowMapReader::open(file).await,
        cache => RowMapReader::open_with_cache(file, cache).await,
    }
}

/// Opens the row map of `setup` as a mapping between the fragments of `layout`. The memory file is in
/// use unless the map is a Lance file.
async fn open_mapping(
    setup: &RowMapSetup,
    layout: &RowMapSetup,
    session: &RowMapSession,
    map_id: u8,
) -> Result<(StablePartitionMapping, Arc<MemoryFile>)> {
    let [sources, destinations] = [&layout.sources, &layout.destinations].map(|fragments| {
        let to_digest = |&(id, physical_rows, num_deleted_rows): &_| FragmentDigest {
            id,
            physical_rows,
            num_deleted_rows,
        };
        fragments.iter().map(to_digest).collect()
    });
    let (file, block_cache) =
        (create_memory_file(setup, None)?, get_block_cache(setup, session, map_id));
    let mapping = if let Some(store) = session.store.clone() {
        let path = map_id.to_string();
        let size = write_lance_file(setup, &store, &path).await?;
        let cache = session.cache.clone();
        StablePartitionMapping::try_from_file(
            store,
            path.into(),
            size,
            cache,
            sources,
            destinations,
            block_cache,
        )?
    } else {
        let file = file.clone();
        let open = move || RowMapReader::open_with_cache(file.clone(), block_cache.clone());
        StablePartitionMapping::try_new(sources, destinations, open)?
    };
    Ok((mapping, file))
}

/// Reads another row map first, whose cache entries must not be used for this one.
async fn fill_cache(setup: &RowMapSetup, session: &RowMapSession) -> Result<()> {
    let (sources, destinations) = (vec![(0, 2, 1)], vec![(1, 1, 0)]);
    let other = RowMapSetup { labels: vec![None, Some(0)], sources, destinations, ..setup.clone() };
    open_mapping(&other, &other, session, 1).await?.0.remap_row_id(1).await.map(drop)
}

fn flatten_destination(destination: Option<(u16, u32)>) -> [Option<u64>; 2] {
    [destination.map(|(label, _)| label.into()), destination.map(|(_, offset)| offset.into())]
}

async fn run_query_in(
    setup: &RowMapSetup,
    session: &RowMapSession,
    query: &Query,
) -> Result<Vec<Option<u64>>> {
    let mut values = Vec::new();
    match query {
        Query::Translate(rows) => {
            let reader = open_reader(setup, session).await?;
            for &row in rows {
                values.extend(flatten_destination(reader.translate(row).await?));
            }
        }
        Query::TranslateMany(rows) => {
            let destinations = open_reader(setup, session).await?.translate_many(rows).await?;
            values.extend(destinations.into_iter().flat_map(flatten_destination));
        }
        Query::Sweep(rows) => {
            let append_row = |row, destination| {
                values.push(Some(row));
                values.extend(flatten_destination(destination));
                Ok(())
            };
            open_reader(setup, session).await?.sweep(rows.clone(), append_row).await?;
        }
        Query::Remap(addresses) => {
            fill_cache(setup, session).await?;
            let (mapping, _) = open_mapping(setup, setup, session, 0).await?;
            values = mapping.remap_row_ids(addresses).await?;
            if let Some(&first) = addresses.first() {
                values.push(mapping.remap_row_id(first).await?);
            }
        }
        Query::ListReads(addresses) => {
            let (mapping, file) = open_mapping(setup, setup, session, 0).await?;
            mapping.remap_row_ids(addresses).await?;
            for read in file.reads.lock().unwrap().iter() {
                values.extend([Some(read.start as u64), Some(read.end as u64)]);
            }
        }
        Query::Open(defect) => {
            drop(RowMapReader::open(create_memory_file(setup, Some(*defect))?).await?)
        }
        Query::RemapWith { sources, destinations, addresses } => {
            let (sources, destinations) = (sources.clone(), destinations.clone());
            let layout = RowMapSetup { sources, destinations, ..setup.clone() };
            values =
                open_mapping(setup, &layout, session, 0).await?.0.remap_row_ids(addresses).await?;
        }
    }
    Ok(values)
}

pub fn run_query(setup: &RowMapSetup, query: &Query) -> Result<Vec<Option<u64>>> {
    static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| {
        tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap()
    });
    let session = RowMapSession {
        store: setup.is_lance_file.then(|| Arc::new(ObjectStore::memory())),
        cache: match setup.cache_capacity {
            None | Some(0) => LanceCache::no_cache(),
            Some(capacity) => LanceCache::with_capacity(capacity),
        },
    };
    RUNTIME.block_on(Box::pin(run_query_in(setup, &session, query)))
}
