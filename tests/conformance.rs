//! The linked backend and the wheel of the same release return the same replies for the corpus.
//!
//! Each case runs once, and any difference fails the test. [`normalize_reply`] and
//! [`ComparingBackend::compare`] list what Lance leaves unspecified.

use std::{any::Any, cell::RefCell, env, fs, rc::Rc};

use engine::{
    case::{AnyCase, Case},
    check::CheckContext,
};
use itertools::Itertools;
use linked::Linked;
use pylance::{Wheel, capabilities::get_expected_capabilities, install::install_release};
use semver::Version;
use table::{
    Scan,
    backend::{
        Argument, Backend, Call, Capabilities, DISTANCE, Failure, FailureKind, Handle, ROW_ADDRESS,
        ROW_ID, Receiver, Reply, Request, ResultShape, Statement, Storage, Transcript,
    },
    index::{IndexKind, Value},
    scan::ScanSearch,
};
use table_fuzz::{Dataset, SharedBackend};

/// Guards against a change that ends most comparisons early.
const MIN_COMPARED_REQUESTS: usize = 1000;

/// Sends each request to both backends, and returns the reply of the linked one.
struct ComparingBackend {
    linked: Linked,
    wheel: Wheel,
    capabilities: Capabilities,
    compared_count: usize,
    has_merged: bool,
    has_rabitq_index: bool,
    /// Set once the two tables differ, after which the case's requests fit only the linked one.
    has_diverged: bool,
    differences: Vec<String>,
}

/// Finds the scan in `call` or in the chain before it.
fn find_scan(call: &Call) -> Option<&Scan> {
    let receiver = match &call.receiver {
        Receiver::Object(object) => Some(&**object),
        _ => None,
    };
    call.positional.iter().chain(receiver).find_map(|argument| match argument {
        Argument::Scan(scan) => Some(&**scan),
        Argument::Call(call) => find_scan(call),
        _ => None,
    })
}

/// Removes what Lance leaves unspecified. All failures are equal, because pylance does not preserve
/// the type or the message of an error.
fn normalize_reply(request: &Request, result: &Result<Reply, Failure>) -> Option<Reply> {
    // The model checks the schema on each backend.
    let mut reply = Reply { schema: None, ..result.clone().ok()? };
    let call = request.statements.last()?.get_call();
    let is_truncated = |scan: &Scan| {
        let is_top_k =
            matches!(scan.search, Some(ScanSearch::Nearest { k, .. }) if k == reply.rows.len());
        is_top_k || scan.limit.is_some() && scan.order_by.is_none()
    };
    match call.method {
        // A plan contains the table's path and the number of cores.
        "explain_plan" => reply.rows.clear(),
        // A segment has a random UUID, and a commit lists its segments in any order.
        "describe_layout" => {
            if let Value::Struct(layout) = &mut reply.rows[0][0]
                && let Some(Value::List(segments)) = layout.get_mut("segments")
            {
                for segment in segments.iter_mut() {
                    if let Value::Struct(fields) = segment {
                        fields.remove("uuid");
                    }
                }
                segments.sort();
            }
        }
        // A limit without an order, or `k` among equal distances, determines only the row count.
        _ if find_scan(call).is_some_and(is_truncated) => {
            reply.rows.iter_mut().for_each(Vec::clear)
        }
        // Batches arrive in completion order.
        _ => reply.rows.sort(),
    }
    Some(reply)
}

/// Sets the values of the columns `names` in `reply` to null.
fn erase_columns(request: &Request, reply: Option<Reply>, names: &[&str]) -> Option<Reply> {
    let mut reply = reply?;
    if let Some(ResultShape::Table(columns)) = request.get_result_shape() {
        for row in &mut reply.rows {
            for (value, column) in row.iter_mut().zip(columns) {
                if names.contains(&column.as_str()) {
                    *value = Value::Null;
                }
            }
        }
    }
    Some(reply)
}

impl ComparingBackend {
    fn compare(&mut self, request: &Request, linked_result: &Result<Reply, Failure>) {
        let wheel_result = self.wheel.execute(request);
        self.compared_count += 1;
        let mut replies =
            [linked_result, &wheel_result].map(|result| normalize_reply(request, result));
        for call in request.statements.iter().map(Statement::get_call) {
            self.has_merged |= call.method == "execute";
            self.has_rabitq_index |=
                call.positional.contains(&IndexKind::IvfRq.get_lance_name().into());
            // Each build of an IVF_RQ index draws a random rotation, on which its estimates depend.
            let search = find_scan(call).and_then(|scan| scan.search.as_ref());
            if self.has_rabitq_index
                && matches!(search, Some(ScanSearch::Nearest { refine: false, .. }))
            {
                replies = replies.map(|reply| erase_columns(request, reply, &[DISTANCE]));
            }
        }
        self.has_diverged = replies[0] != replies[1];
        // `merge_insert` writes its rows in the output order of a parallel hash join. No other
        // operation may put the same rows at other addresses.
        let is_join_order = self.has_merged
            && replies
                .map(|reply| erase_columns(request, reply, &[ROW_ADDRESS, ROW_ID]))
                .iter()
                .all_equal();
        if self.has_diverged && !is_join_order {
            self.differences.push(format!(
                "{request:?}\n linked: {linked_result:?}\n  wheel: {wheel_result:?}"
            ));
        }
    }
}

impl Backend for ComparingBackend {
    fn get_capabilities(&self) -> &Capabilities {
        &self.capabilities
    }

    fn get_release(&self) -> &Version {
        self.linked.get_release()
    }

    fn reset(&mut self, storage: Storage) -> Result<(), Failure> {
        (self.has_merged, self.has_rabitq_index, self.has_diverged) = (false, false, false);
        self.wheel.reset(storage).expect("the wheel resets");
        self.linked.reset(storage)
    }

    fn execute(&mut self, request: &Request) -> Result<Reply, Failure> {
        let result = self.linked.execute(request);
        if !self.has_diverged {
            self.compare(request, &result);
        }
        result
    }

    fn render_reproducer(&self, transcript: &Transcript) -> String {
        self.linked.render_reproducer(transcript)
    }
}

/// Removes the option `deferred` from every compaction in the JSON of a case.
fn remove_deferral(json: &mut serde_json::Value) {
    match json {
        serde_json::Value::Array(items) => items.iter_mut().for_each(remove_deferral),
        serde_json::Value::Object(entries) => {
            entries.remove("deferred");
            entries.values_mut().for_each(remove_deferral);
        }
        _ => {}
    }
}

fn generate_case(bytes: &[u8], capabilities: &Capabilities) -> Dataset {
    let case = Dataset::generate(bytes).restrict_to(capabilities);
    if !case.table.stable_row_ids {
        return case;
    }
    // With debug assertions, Lance accepts a deferred compaction here that a release build rejects.
    let mut json = serde_json::to_value(case).unwrap();
    remove_deferral(&mut json);
    serde_json::from_value(json).unwrap()
}

#[test]
fn both_backends_return_the_same_replies_for_the_corpus() {
    let linked = Linked::new();
    let interpreter = install_release(linked.get_release()).unwrap();
    let capabilities = linked.get_capabilities() & &get_expected_capabilities(linked.get_release());
    let backend = Rc::new(RefCell::new(ComparingBackend {
        linked,
        wheel: Wheel::new(&interpreter, capabilities.clone(), &env::temp_dir(), 0).unwrap(),
        capabilities: capabilities.clone(),
        compared_count: 0,
        has_merged: false,
        has_rabitq_index: false,
        has_diverged: false,
        differences: Vec::new(),
    }));
    let shared_backend: SharedBackend = backend.clone();
    let resources: [&dyn Any; 1] = [&shared_backend];
    let mut differences = Vec::new();
    for path in fs::read_dir("corpus/dataset").unwrap().map(|it| it.unwrap().path()).sorted() {
        generate_case(&fs::read(&path).unwrap(), &capabilities)
            .run(CheckContext::new(&resources, &[]));
        for difference in backend.borrow_mut().differences.drain(..) {
            differences.push(format!("{}: {difference}", path.display()));
        }
    }
    let compared_count = backend.borrow().compared_count;
    println!("compared {compared_count} requests");
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert!(compared_count >= MIN_COMPARED_REQUESTS, "only {compared_count} requests");
}

#[test]
fn the_linked_backend_rejects_unknown_methods_and_keywords() {
    let open = Call::global("lance.dataset").with_argument(Argument::Uri(0));
    for call in [Call::global("lance.unknown"), open.with_keyword("unknown", true)] {
        let request = Request { handle: Handle::Reader, statements: vec![Statement::Run(call)] };
        let failure = Linked::new().execute(&request).unwrap_err();
        assert_eq!(failure.kind, FailureKind::Unsupported, "{failure}");
    }
}
