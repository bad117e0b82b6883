//! The fuzzer's backend on the linked crates.

use std::sync::atomic::{AtomicUsize, Ordering};

use frozen_lance_table::{
    feature_flags::{FLAG_UNSTABLE_DATA_OVERLAY_FILES, can_read_dataset},
    format::WriterVersion,
};
use itertools::Itertools;
use semver::Version;
use table::{
    backend::{
        Backend, Capabilities, Capability, Failure, Reply, Request, ResultShape, Statement,
        Storage, Transcript, Variable,
    },
    index::Value,
};
use tokio::runtime::{Builder, Runtime};

use crate::{
    calls::{Namespace, Object, evaluate_call, remove_directory},
    convert::export_batch,
    failure::catch_failure,
};

/// Each method that pylance lacks, and the function of the `lance` crate that it stands for.
const RUST_ONLY_METHODS: [(&str, &str); 3] = [
    ("remap_column_index", "lance::dataset::optimize::remapping::remap_column_index"),
    ("cleanup_frag_reuse_index", "lance::dataset::index::frag_reuse::cleanup_frag_reuse_index"),
    ("count_frag_reuse_versions", "lance::Dataset::frag_reuse_index"),
];

pub fn get_capabilities() -> Capabilities {
    use Capability::*;
    let mut capabilities = Capabilities::from([
        RemapIndex,
        ReuseIndexCleanup,
        ReadReuseIndex,
        DeferredCommit,
        CompactRemap,
        SourceLimit,
        Fm,
        StagedSegments,
        SegmentLimits,
        WriteMode,
        UpdatedOffsets,
        TaggedReuseIndex,
        InMemory,
    ]);
    // Lance enables overlays with debug assertions, or through an environment variable.
    capabilities.extend(can_read_dataset(FLAG_UNSTABLE_DATA_OVERLAY_FILES).then_some(Overlays));
    capabilities
}

/// Its tables are always in memory, and private to this instance.
pub struct Linked {
    capabilities: Capabilities,
    release: Version,
    namespace: Namespace,
    /// Single-threaded, so that panics in its tasks are caught and runs are repeatable.
    runtime: Runtime,
}

impl Linked {
    pub fn new() -> Self {
        static INSTANCE_COUNT: AtomicUsize = AtomicUsize::new(0);
        // Lance never frees a shared-memory store, so all instances use directories in one store.
        let instance = INSTANCE_COUNT.fetch_add(1, Ordering::Relaxed);
        Self {
            capabilities: get_capabilities(),
            release: WriterVersion::default().lance_lib_version().expect("a semantic version"),
            namespace: Namespace::new(format!("shared-memory://remap-fuzz/{instance}")),
            runtime: Builder::new_current_thread().enable_all().build().expect("a runtime"),
        }
    }
}

impl Default for Linked {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Linked {
    fn drop(&mut self) {
        // The store outlives this backend. A failure only leaks memory.
        let _ = self.reset(Storage::Memory);
    }
}

impl Backend for Linked {
    fn get_capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn get_release(&self) -> &Version {
        &self.release
    }

    fn reset(&mut self, _: Storage) -> Result<(), Failure> {
        self.namespace.variables.clear();
        catch_failure(|| self.runtime.block_on(remove_directory(&self.namespace.root_uri)))
    }

    fn execute(&mut self, request: &Request) -> Result<Reply, Failure> {
        let mut result = Object::NONE;
        for statement in &request.statements {
            let call = evaluate_call(&mut self.namespace, statement.get_call());
            let object = catch_failure(|| self.runtime.block_on(Box::pin(call)))?;
            match statement {
                Statement::Run(_) => {}
                Statement::Assign(variable, _) => {
                    self.namespace.variables.insert(*variable, object);
                }
                Statement::Return(..) => result = object,
            }
        }
        let version = match self.namespace.variables.get(&Variable::Handle(request.handle)) {
            Some(Object::Dataset(dataset)) if request.needs_version() => dataset.version_id(),
            _ => 0,
        };
        match (request.get_result_shape(), result) {
            (Some(ResultShape::Table(columns)), Object::Table(batch)) => {
                Reply::from_batch(version, &catch_failure(|| export_batch(&batch))?, columns)
            }
            (Some(ResultShape::Counts(keys)), Object::Value(counts)) => {
                let get_row = |&key: &&str| Some(vec![key.into(), counts.get_field(key)?.clone()]);
                Ok(Reply { version, rows: keys.iter().filter_map(get_row).collect(), schema: None })
            }
            (shape, Object::Value(value)) => Reply::from_value(version, value, shape),
            (shape, _) => Reply::from_value(version, Value::Null, shape),
        }
    }

    fn render_reproducer(&self, transcript: &Transcript) -> String {
        let statements = transcript.entries.iter().flat_map(|entry| &entry.request.statements);
        let methods = statements.map(|statement| statement.get_call().method).collect_vec();
        let mut header = String::new();
        for (method, function) in RUST_ONLY_METHODS {
            if methods.contains(&method) {
                header += &format!("# pylance has no `{method}`. It stands for `{function}`.\n");
            }
        }
        if !header.is_empty() {
            header += "# This program only lists the calls. Replay the case with `--lance linked`.\n\
                       raise SystemExit(3)\n\n";
        }
        header + &pylance::reproducer::render_reproducer(transcript)
    }
}
