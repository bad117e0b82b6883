//! The audit's reads of a user's table, through pylance.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt64Array, cast::AsArray};
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use table::{
    Scan,
    backend::{Failure, FailureKind, ResourceLimits, inspect::*, manifest::*},
    python::{render_list, render_string},
    scan::RowNumbering,
};

use crate::{
    Interpreter,
    child::{ChildProcess, Workload},
    failure::create_decoding_failure,
    ipc::{decode_batch, encode_column},
    scan::{ClassNames, render_scan},
};

const INSPECTION: &str = include_str!("inspection.py");
/// The Python expression for the open table.
const DATASET: &str = "inspector.dataset";

/// Use it only on the thread that started it.
pub struct WheelInspector {
    interpreter: Interpreter,
    child: ChildProcess,
    uri: String,
    manifest: Option<Manifest>,
}

/// Returns a Python expression that evaluates to `value`.
fn render_json(value: impl Serialize) -> String {
    format!("json.loads({})", render_string(&json!(value).to_string()))
}

/// Returns a call to `method` of the Python class `Inspector`, with `keywords` as a JSON object.
fn render_method_call(method: &str, keywords: serde_json::Value) -> String {
    format!("reply = inspector.{method}(**{})", render_json(keywords))
}

fn render_scanner(dataset: &str, scan: &Scan) -> String {
    let (receiver, arguments) = render_scan(dataset, scan, ClassNames::Qualified);
    format!("{receiver}.scanner({arguments}, batch_readahead=2, io_buffer_size={READ_AHEAD_BYTES})")
}

impl WheelInspector {
    /// The CPU limit applies to each call, and restarts with each batch of a scan.
    pub fn start(interpreter: &Interpreter, limits: ResourceLimits) -> Result<Self, Failure> {
        let mut child = ChildProcess::start(interpreter, Workload::Inspection)?;
        child.evaluate::<()>(&format!(
            "{INSPECTION}\nimport json\ninspector = Inspector(channel)"
        ))?;
        child.limits = limits;
        Ok(Self { interpreter: interpreter.clone(), child, uri: String::new(), manifest: None })
    }

    fn call_method<T: DeserializeOwned>(
        &mut self,
        method: &str,
        keywords: serde_json::Value,
    ) -> Result<T, Failure> {
        self.child.evaluate(&render_method_call(method, keywords))
    }

    /// Runs `source`, and returns the one data frame that it sends. Without one, the result is empty.
    fn fetch_bytes(&mut self, source: &str, payload: &[u8]) -> Result<Vec<u8>, Failure> {
        let mut result = Ok(Vec::new());
        self.child.run::<()>(source, payload, &mut |_, body| result = body)?;
        result
    }

    fn fetch_batch(&mut self, source: &str) -> Result<RecordBatch, Failure> {
        decode_batch(&self.fetch_bytes(source, &[])?)
    }

    /// Runs `scans` on the table that the Python expression `dataset` yields.
    fn stream_scans(
        &mut self,
        dataset: &str,
        payload: &[u8],
        scans: &[Scan],
        visit: BatchVisitor,
    ) -> Result<(), Failure> {
        let render_factory =
            |scan: &Scan| format!("lambda ds: {}", render_scanner("ds", &scan.for_inspection()));
        let factories = render_list(scans.iter().map(render_factory));
        let source = format!("inspector.run_scans({dataset}, {factories})");
        self.child.run(&source, payload, &mut |index, body| {
            visit(index, body.and_then(|bytes| decode_batch(&bytes)));
        })
    }

    fn load_manifest(&mut self) -> Result<&Manifest, Failure> {
        let manifest = match self.manifest.take() {
            Some(manifest) => manifest,
            None => Manifest::decode(&*self.fetch_bytes("inspector.send_manifest()", &[])?)
                .map_err(create_decoding_failure)?,
        };
        Ok(self.manifest.insert(manifest))
    }

    /// Returns the directory of the open branch.
    fn get_branch_directory(&mut self) -> Result<String, Failure> {
        let mut directory = self.uri.trim_end_matches('/').to_owned();
        let suffix = self.load_manifest()?.branch.as_ref().map(|name| format!("/tree/{name}"));
        directory.extend(suffix.filter(|suffix| !directory.ends_with(suffix)));
        Ok(directory)
    }

    fn get_segment_directory(&mut self, segment: &SegmentInfo) -> Result<String, Failure> {
        let uuid = &segment.uuid;
        let Some(id) = segment.base_id else {
            return Ok(format!("{}/_indices/{uuid}", self.get_branch_directory()?));
        };
        let base = self.load_manifest()?.bases.iter().find(|base| base.id == id);
        let base = base.ok_or_else(|| {
            create_decoding_failure(format!("segment {uuid} has the unknown base path {id}"))
        })?;
        let subdirectory = if base.is_table { "/_indices" } else { "" };
        Ok(format!("{}{subdirectory}/{uuid}", base.path.trim_end_matches('/')))
    }
}

impl Inspector for WheelInspector {
    fn open(&mut self, uri: &str, revision: &Revision, cache_bytes: usize) -> Result<(), Failure> {
        if !self.child.is_running() {
            *self = Self::start(&self.interpreter, self.child.limits)?;
        }
        (self.uri, self.manifest) = (uri.to_owned(), None);
        let cache_sizes = json!({
            "index_cache_size_bytes": cache_bytes,
            "metadata_cache_size_bytes": READ_AHEAD_BYTES,
        });
        self.call_method(
            "open",
            json!({"uri": uri, "revision": revision, "cache_sizes": cache_sizes}),
        )
    }

    fn get_overview(&mut self) -> Result<Overview, Failure> {
        let manifest = self.load_manifest()?.clone();
        Ok(Overview {
            manifest,
            ..self.call_method("get_overview", json!({"offset_count": OFFSETS_PER_OVERLAY}))?
        })
    }

    fn read_index_names(&mut self) -> Result<Vec<String>, Failure> {
        let directory = self.get_branch_directory()? + "/_versions";
        let names = self.load_manifest()?.get_file_names();
        let source =
            render_method_call("send_file", json!({"directory": directory, "names": names}));
        decode_index_names(&self.fetch_bytes(&source, &[])?)
    }

    fn run_scans(&mut self, scans: &[Scan], visit: BatchVisitor) -> Result<(), Failure> {
        self.stream_scans(DATASET, &[], scans, visit)
    }

    fn search_texts(
        &mut self,
        texts: ArrayRef,
        options: &IndexOptions,
        scans: &[Scan],
        visit: BatchVisitor,
    ) -> Result<(), Failure> {
        let dataset = format!("inspector.index_texts(payload, {})", render_json(options));
        self.stream_scans(&dataset, &encode_column(texts)?, scans, visit)
    }

    fn count_rows(&mut self, filter: Option<&str>) -> Result<u64, Failure> {
        self.child.evaluate(&format!("reply = {DATASET}.count_rows({})", render_json(filter)))
    }

    fn take(
        &mut self,
        numbering: RowNumbering,
        numbers: &[u64],
        columns: &[String],
    ) -> Result<RecordBatch, Failure> {
        let method = match numbering {
            RowNumbering::Position => "take",
            RowNumbering::RowId => "_take_rows",
            RowNumbering::Address => {
                let message = "pylance cannot take rows by address".to_owned();
                return Err(Failure { kind: FailureKind::Unsupported, message });
            }
        };
        let table =
            format!("{DATASET}.{method}({}, {})", render_list(numbers), render_json(columns));
        self.fetch_batch(&format!("channel.send_table({table})"))
    }

    fn take_blobs(
        &mut self,
        column: &str,
        row_ids: &[u64],
    ) -> Result<Vec<Option<Vec<u8>>>, Failure> {
        let source =
            render_method_call("send_blobs", json!({"column": column, "row_ids": row_ids}));
        let batch = self.fetch_batch(&source)?;
        Ok(batch.column(0).as_binary::<i64>().iter().map(|blob| blob.map(Vec::from)).collect())
    }

    fn prewarm_index(&mut self, index: &str) -> Result<(), Failure> {
        self.child.evaluate(&format!("{DATASET}.prewarm_index({})", render_string(index)))
    }

    fn explain_plan(&mut self, scan: &Scan) -> Result<String, Failure> {
        let scanner = render_scanner(DATASET, &scan.for_inspection());
        self.child.evaluate(&format!("reply = {scanner}.explain_plan()"))
    }

    fn scan_columns(&mut self, columns: &[String]) -> Result<(), Failure> {
        let scan = Scan { columns: columns.to_vec(), with_row_id: true, ..Scan::default() };
        self.child
            .evaluate(&format!("inspector.discard_batches({})", render_scanner(DATASET, &scan)))
    }

    fn list_index_files(&mut self, segment: &SegmentInfo) -> Result<Vec<String>, Failure> {
        let directory = self.get_segment_directory(segment)?;
        self.call_method("list_files", json!({"directory": directory}))
    }

    fn read_footer(&mut self, segment: &SegmentInfo, file: &str) -> Result<Footer, Failure> {
        let directory = self.get_segment_directory(segment)?;
        self.call_method("read_footer", json!({"directory": directory, "name": file}))
    }

    fn read_index_file(
        &mut self,
        segment: &SegmentInfo,
        file: &str,
        start: usize,
        row_count: usize,
    ) -> Result<RecordBatch, Failure> {
        let directory = self.get_segment_directory(segment)?;
        let keywords =
            json!({"directory": directory, "name": file, "start": start, "row_count": row_count});
        self.fetch_batch(&render_method_call("send_file_rows", keywords))
    }

    fn remap_addresses(&mut self, addresses: &[u64]) -> Result<Option<UInt64Array>, Failure> {
        let payload = encode_column(Arc::new(UInt64Array::from(addresses.to_vec())))?;
        let remapped = self.fetch_bytes("inspector.send_remapped_addresses(payload)", &payload)?;
        if remapped.is_empty() {
            return Ok(None);
        }
        Ok(decode_batch(&remapped)?.column(0).as_primitive_opt().cloned())
    }
}
