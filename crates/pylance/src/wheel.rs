//! The fuzzer's backend on a pylance wheel, in a long-lived child process.

use std::{collections::HashSet, mem, path::Path};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use semver::Version;
use serde::de::DeserializeOwned;
use table::{
    backend::{
        Backend, Capabilities, Failure, FailureKind, Reply, Request, ResourceLimits, ResultShape,
        Statement, Storage, Transcript,
    },
    index::Value,
    python::render_string,
};
use tempfile::TempDir;

use crate::{
    Interpreter,
    child::{ChildProcess, Workload},
    ipc::decode_batch,
    render::{MEMORY_PREFIX, Renderer, render_handle, render_imports, render_uri},
    reproducer::render_reproducer,
};

/// Between cases, a child is restarted once it uses this fraction of the memory limit.
const RESTART_MEMORY_FRACTION: f64 = 0.4;
/// Drops every handle and table. Each case gets a new path, so that no cache entry matches it.
const RESET: &str = r#"for name in [name for name in globals() if name.startswith(("ds", "reader", "reference"))]:
    del globals()[name]
shutil.rmtree("case", ignore_errors=True)
case_count += 1
uri = os.path.abspath(f"case/{case_count}")"#;

/// Use it only on the thread that created it.
pub struct Wheel {
    child: ChildProcess,
    interpreter: Interpreter,
    release: Version,
    capabilities: Capabilities,
    core_index: usize,
    /// The limits before [`Backend::scale_timeout`].
    limits: ResourceLimits,
    /// The source of each function that the current child has defined.
    definitions: HashSet<&'static str>,
    storage: Storage,
    /// The number of tables that the current case has named.
    table_count: usize,
    /// The CPU time of the children before the current one.
    earlier_cpu_seconds: f64,
    scratch_directory: TempDir,
}

impl Wheel {
    /// Starts a child that runs on the core `core_index`, with its files under `parent_directory`.
    pub fn new(
        interpreter: &Interpreter,
        capabilities: Capabilities,
        parent_directory: &Path,
        core_index: usize,
    ) -> Result<Self> {
        let scratch_directory = tempfile::tempdir_in(parent_directory)?;
        let child = start_child(interpreter, scratch_directory.path(), core_index)?;
        Ok(Self {
            child,
            interpreter: interpreter.clone(),
            release: interpreter.release.clone().context("the interpreter was not probed")?,
            capabilities,
            core_index,
            limits: ResourceLimits::UNLIMITED,
            definitions: HashSet::new(),
            storage: Storage::Files,
            table_count: 0,
            earlier_cpu_seconds: 0.0,
            scratch_directory,
        })
    }

    pub fn get_interpreter(&self) -> &Interpreter {
        &self.interpreter
    }

    /// Sets the limits of each request.
    pub fn set_limits(&mut self, limits: ResourceLimits) {
        (self.limits, self.child.limits) = (limits, limits);
    }

    /// Returns the CPU time of all its children.
    pub fn get_cpu_seconds(&mut self) -> f64 {
        self.earlier_cpu_seconds + self.child.get_cpu_seconds()
    }

    /// Runs Python in the namespace of the current case, and returns what it assigns to `reply`.
    pub fn evaluate<T: DeserializeOwned>(&mut self, source: &str) -> Result<T, Failure> {
        self.child.evaluate(source)
    }

    /// Like [`Self::evaluate`], and also returns the tables that `source` sends.
    pub fn run_source<T: DeserializeOwned>(
        &mut self,
        source: &str,
    ) -> Result<(T, Vec<RecordBatch>), Failure> {
        let mut frames = Vec::new();
        let reply = self.child.run(source, &[], &mut |_, body| frames.push(body))?;
        let batches = frames.into_iter().map(|frame| decode_batch(&frame?));
        Ok((reply, batches.collect::<Result<_, _>>()?))
    }

    /// Runs the imports or functions `definition`, unless the current child has.
    pub fn define(&mut self, definition: &'static str) -> Result<(), Failure> {
        if self.definitions.insert(definition) { self.evaluate(definition) } else { Ok(()) }
    }

    /// Resets the limits, and restarts the child if it has exited or has grown too large.
    fn prepare_child(&mut self) -> Result<(), Failure> {
        let limits = self.limits;
        let memory_mib = self.child.start_case().memory_mib;
        let exceeds_threshold =
            memory_mib as f64 > limits.memory_mib as f64 * RESTART_MEMORY_FRACTION;
        if exceeds_threshold || !self.child.is_running() {
            let directory = self.scratch_directory.path();
            let child = start_child(&self.interpreter, directory, self.core_index)?;
            self.earlier_cpu_seconds = self.get_cpu_seconds();
            self.child = child;
            self.definitions.clear();
            self.table_count = 0;
            self.child.start_case();
        }
        self.child.limits = limits;
        Ok(())
    }

    /// Renders `request` so that it sends a table as a data frame, and assigns its other result
    /// and the handle's version to `reply`. Defines the functions that it calls.
    fn prepare_source(&mut self, request: &Request) -> Result<String, Failure> {
        let mut renderer = Renderer::default();
        let (mut source, mut result) = (String::new(), "None");
        for statement in &request.statements {
            let line = renderer.render_statement(statement, request.handle);
            source += &match statement {
                Statement::Run(_) | Statement::Assign(..) => line,
                Statement::Return(_, ResultShape::Table(_)) => {
                    format!("channel.send_table({line})")
                }
                Statement::Return(_, ResultShape::Counts(keys)) => {
                    result = "result";
                    format!("result = {}", renderer.render_counts(&line, keys))
                }
                Statement::Return(..) => {
                    result = "result";
                    format!("result = {line}")
                }
            };
            source.push('\n');
        }
        self.table_count = self.table_count.max(renderer.table_count);
        for definition in renderer.definitions {
            self.define(definition)?;
        }
        let version = if request.needs_version() {
            render_handle(request.handle) + ".version"
        } else {
            "0".into()
        };
        Ok(format!("{source}reply = {result}, {version}"))
    }
}

impl Backend for Wheel {
    fn get_capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn get_release(&self) -> &Version {
        &self.release
    }

    fn reset(&mut self, storage: Storage) -> Result<(), Failure> {
        self.prepare_child()?;
        let mut source = String::new();
        let table_count = mem::take(&mut self.table_count);
        if mem::replace(&mut self.storage, storage) == Storage::Memory {
            for uri in (0..table_count).map(render_uri) {
                // The call that should have created the table may have failed.
                source +=
                    &format!("with contextlib.suppress(Exception): LanceDataset.drop({uri})\n");
            }
        }
        source += RESET;
        if storage == Storage::Memory {
            source += &format!("\nuri = \"{MEMORY_PREFIX}\" + uri");
        }
        self.evaluate(&source)
    }

    fn scale_timeout(&mut self, factor: f64) {
        self.child.limits.cpu_seconds = self.limits.cpu_seconds * factor;
    }

    fn execute(&mut self, request: &Request) -> Result<Reply, Failure> {
        let source = self.prepare_source(request)?;
        let mut frame = Ok(Vec::new());
        let (result, version) = self.child.run(&source, &[], &mut |_, body| frame = body)?;
        match request.get_result_shape() {
            Some(ResultShape::Table(columns)) => {
                Reply::from_batch(version, &decode_batch(&frame?)?, columns)
            }
            shape => Reply::from_value(version, restore_bytes(result), shape),
        }
    }

    fn render_reproducer(&self, transcript: &Transcript) -> String {
        render_reproducer(transcript)
    }
}

/// Reverses `encode_bytes` in `driver.py`.
fn restore_bytes(value: Value) -> Value {
    if let Some(Value::List(bytes)) = value.get_field("$bytes") {
        return Value::Bytes(
            bytes.iter().filter_map(Value::as_int).map(|byte| byte as u8).collect(),
        );
    }
    match value {
        Value::List(items) => Value::List(items.into_iter().map(restore_bytes).collect()),
        Value::Struct(fields) => {
            Value::Struct(fields.into_iter().map(|(name, it)| (name, restore_bytes(it))).collect())
        }
        other => other,
    }
}

fn start_child(
    interpreter: &Interpreter,
    scratch_directory: &Path,
    core_index: usize,
) -> Result<ChildProcess, Failure> {
    let workload = Workload::Fuzzing { scratch_directory, core_index };
    let mut child = ChildProcess::start(interpreter, workload)?;
    let imports = render_imports(|_| true);
    let directory = render_string(&scratch_directory.to_string_lossy());
    let prelude = format!("{imports}os.chdir({directory})\ncase_count = 0");
    child.evaluate::<()>(&prelude).map_err(|failure| Failure {
        kind: FailureKind::Environment,
        message: format!("cannot prepare the child process: {failure}"),
    })?;
    Ok(child)
}
