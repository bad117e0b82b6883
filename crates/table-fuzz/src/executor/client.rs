//! Sends the requests of a case, and records them for reproducers.

use serde::Deserialize;
use table::{
    Scan,
    backend::{
        AllowedError, Argument, Assertion, Backend, Call, Capabilities, Failure, FailureKind,
        Handle, Reply, Request, Statement, Storage, Transcript, TranscriptEntry, Variable,
    },
    index::Row,
};

use crate::{
    model::{Layout, TableRef},
    queries::{Read, metadata},
};

pub struct RecordingClient<'a> {
    backend: &'a mut dyn Backend,
    storage: Storage,
    /// The multiple of `--timeout` that each request gets.
    timeout_factor: f64,
    /// Every request through an actor's handle. Even a read there fills caches.
    actor_entries: Vec<TranscriptEntry>,
    /// The requests through the reader since it was opened. They affect no other handle.
    reader_entries: Vec<TranscriptEntry>,
    /// After this failure, no request is sent.
    fatal_failure: Option<Failure>,
}

/// A read of one version through a newly opened reader.
pub struct VersionedRead<'a> {
    pub table_ref: &'a TableRef,
    /// `None` is the latest version.
    pub version: Option<u64>,
    pub read: Read,
}

/// Creates the request that opens `handle`, in the session of `session_owner` or else in a new one.
pub fn create_open_request(
    handle: Handle,
    table_ref: &TableRef,
    version: Option<u64>,
    session_owner: Option<Handle>,
) -> Request {
    let call = Call::global("lance.dataset")
        .with_argument(Argument::Uri(table_ref.table))
        .with_option("session", session_owner.map(|owner| Call::on(owner, "session")));
    let call = match &table_ref.branch {
        None => call.with_option("version", version),
        Some(branch) => call
            .chain("checkout_version")
            .with_argument(Argument::Tuple(vec![branch.into(), version.into()])),
    };
    Request { handle, statements: vec![Statement::Assign(Variable::Handle(handle), call)] }
}

impl<'a> RecordingClient<'a> {
    pub fn new(backend: &'a mut dyn Backend, storage: Storage, timeout_factor: f64) -> Self {
        let fatal_failure = backend.reset(storage).err();
        backend.scale_timeout(timeout_factor);
        Self {
            backend,
            storage,
            timeout_factor,
            actor_entries: Vec::new(),
            reader_entries: Vec::new(),
            fatal_failure,
        }
    }

    pub fn get_capabilities(&self) -> &Capabilities {
        self.backend.get_capabilities()
    }

    pub fn get_major_version(&self) -> u64 {
        self.backend.get_release().major
    }

    pub fn get_fatal_failure(&self) -> Option<&Failure> {
        self.fatal_failure.as_ref()
    }

    pub fn send(
        &mut self,
        request: Request,
        allowed_errors: &[AllowedError],
    ) -> Result<Reply, Failure> {
        if let Some(failure) = &self.fatal_failure {
            return Err(failure.clone());
        }
        engine::worker::restart_timer(self.timeout_factor);
        let result = self.backend.execute(&request);
        let is_fatal = |failure: &&Failure| {
            failure.kind.is_fatal() || failure.kind == FailureKind::Environment
        };
        self.fatal_failure = result.as_ref().err().filter(is_fatal).cloned();
        let entries = if request.handle == Handle::Reader {
            &mut self.reader_entries
        } else {
            &mut self.actor_entries
        };
        entries.push(TranscriptEntry {
            request,
            has_failed: result.is_err(),
            allowed_errors: allowed_errors.to_vec(),
        });
        result
    }

    /// Opens the reader with empty caches, and returns its version.
    pub fn open_reader(
        &mut self,
        table_ref: &TableRef,
        version: Option<u64>,
    ) -> Result<u64, Failure> {
        if self.fatal_failure.is_none() {
            self.reader_entries.clear();
        }
        Ok(self.send(create_open_request(Handle::Reader, table_ref, version, None), &[])?.version)
    }

    pub fn read_rows(&mut self, handle: Handle, read: Read) -> Result<Vec<Row>, Failure> {
        Ok(self.send(read.into_request(handle), &[])?.rows)
    }

    pub fn read_layout(&mut self) -> Result<Layout, Failure> {
        let rows = self.read_rows(Handle::Reader, metadata::describe_layout())?;
        // It affects no later read, so reproducers omit it.
        self.reader_entries.pop();
        serde_json::to_value(&rows[0][0]).and_then(Layout::deserialize).map_err(|error| Failure {
            kind: FailureKind::Error,
            message: format!("the layout is malformed: {error}"),
        })
    }

    pub fn explain_plan(&mut self, scan: Scan) -> Result<String, Failure> {
        let rows = self.read_rows(Handle::Reader, metadata::explain_plan(scan))?;
        Ok(rows[0][0].as_text().unwrap_or_default().to_owned())
    }

    /// Returns the requests that bear on the last one, which went through `handle`.
    pub fn get_transcript(&self, handle: Handle, assertion: Option<Assertion>) -> Transcript {
        let reader_entries = self.reader_entries.iter().filter(|_| handle == Handle::Reader);
        let entries = self.actor_entries.iter().chain(reader_entries).cloned().collect();
        Transcript { storage: self.storage, entries, assertion }
    }

    /// Returns the requests of the actors, followed by `reads`.
    pub fn get_transcript_with_reads(
        &self,
        reads: Vec<VersionedRead>,
        assertion: Assertion,
    ) -> Transcript {
        let mut entries = self.actor_entries.clone();
        for VersionedRead { table_ref, version, read } in reads {
            for request in [
                create_open_request(Handle::Reader, table_ref, version, None),
                read.into_request(Handle::Reader),
            ] {
                entries.push(TranscriptEntry {
                    request,
                    has_failed: false,
                    allowed_errors: Vec::new(),
                });
            }
        }
        Transcript { storage: self.storage, entries, assertion: Some(assertion) }
    }
}
