//! Runs cases on a wheel whose requests and replies a test can change.

use std::{cell::RefCell, env, rc::Rc};

use engine::{case::AnyCase, check::CheckContext};
use pylance::{Wheel, capabilities::get_expected_capabilities, install::install_release};
use semver::Version;
use serde_json::{Value as Json, json};
use table::{
    Scan,
    backend::{
        Argument, Backend, Call, Capabilities, Capability, Failure, FailureKind, Receiver, Reply,
        Request, Statement, Storage, Transcript,
    },
    index::Row,
};
use table_fuzz::{Dataset, SharedBackend};

pub type Response = Result<Reply, Failure>;

/// A request that a mutation intercepts.
pub struct InterceptedRequest<'a> {
    pub request: &'a Request,
    /// The earlier requests of the case.
    pub history: &'a [Request],
    pub wheel: &'a mut Wheel,
}

type Mutation = Box<dyn Fn(InterceptedRequest) -> Response>;

struct MutantBackend {
    wheel: Wheel,
    release: Version,
    capabilities: Capabilities,
    mutation: Mutation,
    history: Vec<Request>,
}

impl Backend for MutantBackend {
    fn get_capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn get_release(&self) -> &Version {
        &self.release
    }

    fn reset(&mut self, storage: Storage) -> Result<(), Failure> {
        self.history.clear();
        self.wheel.reset(storage)
    }

    fn execute(&mut self, request: &Request) -> Response {
        let response = (self.mutation)(InterceptedRequest {
            request,
            history: &self.history,
            wheel: &mut self.wheel,
        });
        self.history.push(request.clone());
        response
    }

    fn render_reproducer(&self, transcript: &Transcript) -> String {
        self.wheel.render_reproducer(transcript)
    }
}

pub struct Fixture(Rc<RefCell<MutantBackend>>);

impl Fixture {
    pub fn new() -> Self {
        let release = Version::new(15, 0, 0);
        let mut capabilities = get_expected_capabilities(&release);
        let wheel = Wheel::new(
            &install_release(&release).unwrap(),
            capabilities.clone(),
            &env::temp_dir(),
            0,
        )
        .unwrap();
        // The test of draining answers those calls itself.
        capabilities.extend([Capability::RemapIndex, Capability::ReuseIndexCleanup]);
        let mutation = Box::new(|intercepted: InterceptedRequest| intercepted.forward());
        Self(Rc::new(RefCell::new(MutantBackend {
            wheel,
            release,
            capabilities,
            mutation,
            history: Vec::new(),
        })))
    }

    /// Makes the backend report another release.
    pub fn set_major_version(&self, major_version: u64) {
        self.0.borrow_mut().release.major = major_version;
    }

    /// Returns the symptom id of each finding.
    pub fn list_symptoms(
        &self,
        case: &Dataset,
        mutation: impl Fn(InterceptedRequest) -> Response + 'static,
    ) -> Vec<String> {
        self.0.borrow_mut().mutation = Box::new(mutation);
        let backend: SharedBackend = self.0.clone();
        let verdict = case.run(CheckContext::new(&[&backend], &[]));
        assert_eq!((verdict.not_run, verdict.skipped_steps), (None, Vec::new()));
        verdict.findings.into_iter().map(|finding| finding.cause.symptom_key.unwrap().id).collect()
    }

    #[track_caller]
    pub fn assert_detects(
        &self,
        case: &Dataset,
        symptom: &str,
        mutation: impl Fn(InterceptedRequest) -> Response + 'static,
    ) {
        assert_eq!(
            self.list_symptoms(case, |intercepted| intercepted.forward()),
            [""; 0],
            "{case:?}"
        );
        let symptoms = self.list_symptoms(case, mutation);
        assert!(
            symptoms.iter().any(|actual| actual == symptom),
            "expected {symptom}, got {symptoms:?} for {case:?}"
        );
    }
}

impl InterceptedRequest<'_> {
    pub fn forward(self) -> Response {
        self.wheel.execute(self.request)
    }

    pub fn has_call(&self, method: &str) -> bool {
        has_call(self.request, method)
    }

    pub fn has_earlier_call(&self, method: &str) -> bool {
        self.history.iter().any(|request| has_call(request, method))
    }

    /// Runs the request with its first call changed.
    pub fn forward_changed(self, change: impl FnOnce(&mut Call)) -> Response {
        let mut request = self.request.clone();
        let (Statement::Run(call) | Statement::Assign(_, call) | Statement::Return(call, _)) =
            &mut request.statements[0];
        change(call);
        self.wheel.execute(&request)
    }

    /// Runs the request, and changes the rows of the reply if `is_selected`.
    pub fn change_rows(self, is_selected: bool, change: impl FnOnce(&mut Vec<Row>)) -> Response {
        let mut reply = self.forward()?;
        if is_selected {
            change(&mut reply.rows);
        }
        Ok(reply)
    }

    /// Succeeds without running the request.
    pub fn skip(self) -> Response {
        let handle = self.request.handle;
        self.wheel.execute(&Request {
            handle,
            statements: vec![Statement::Run(Call::on(handle, "count_rows"))],
        })
    }

    /// Returns the scan of a plain `to_table`.
    pub fn get_scan(&self) -> Option<&Scan> {
        let call = self.request.statements[0].get_call();
        match (&call.receiver, call.method, call.positional.last()) {
            (Receiver::Object(_), "to_table", Some(Argument::Scan(scan))) => Some(scan),
            _ => None,
        }
    }

    pub fn may_use_index(&self) -> bool {
        self.get_scan().is_some_and(|scan| {
            scan.search.is_some() || scan.filter.is_some() && !scan.options.unindexed
        })
    }
}

pub fn has_call(request: &Request, method: &str) -> bool {
    request.statements.iter().any(|statement| statement.get_call().method == method)
}

pub fn create_failure(kind: FailureKind, message: &str) -> Response {
    Err(Failure { kind, message: message.into() })
}

/// Creates six rows in two fragments, with an integer `n` and a vector `v`. A step without an actor
/// belongs to the primary one.
pub fn create_case(stable_row_ids: bool, steps: Json) -> Dataset {
    let to_step = |step: &Json| {
        if step.get("actor").is_some() { step.clone() } else { json!({ "do": step }) }
    };
    let case = json!({
        "table": { "stable_row_ids": stable_row_ids },
        "columns": [{ "name": "n", "type": "int64" }, { "name": "v", "type": "vector" }],
        "rows": create_rows(0, 6),
        "steps": steps.as_array().unwrap().iter().map(to_step).collect::<Vec<_>>(),
    });
    serde_json::from_value(case).unwrap()
}

pub fn create_rows(start: i64, end: i64) -> Json {
    json!({ "ids": { "start": start, "end": end }, "rows_per_fragment": 3, "fill": "unique" })
}

pub fn create_index(column: &str, kind: &str) -> Json {
    json!({ "create_index": { "name": column, "column": column, "kind": kind } })
}

pub fn select_first_row() -> Json {
    json!({ "condition": { "column": { "name": "id", "op": { "in": [0] } } } })
}

pub fn append_row() -> Json {
    json!({ "append": { "rows": create_rows(6, 7) } })
}

pub fn update_first_row() -> Json {
    json!({ "update": { "filter": select_first_row(), "columns": ["n"], "class": 7 } })
}

pub fn open_second_actor() -> Json {
    as_second_actor(json!({ "open": {} }))
}

pub fn as_second_actor(operation: Json) -> Json {
    json!({ "actor": 1, "do": operation })
}
