//! Generic calls on a real wheel, and the reproducers that they render.

use std::env;

use pylance::{Wheel, install::install_release};
use semver::Version;
use table::{
    Scan,
    backend::{AllowedError, Assertion, Capabilities, Handle, *},
    index::{Expected, Row, Value},
    python::render_string,
    types::{Batch, ColumnType, Field},
};

const HANDLE: Handle = Handle::Actor(0);

fn start_wheel(storage: Storage) -> Wheel {
    let interpreter = install_release(&Version::new(15, 0, 0)).unwrap();
    let mut wheel = Wheel::new(&interpreter, Capabilities::new(), &env::temp_dir(), 0).unwrap();
    wheel.reset(storage).unwrap();
    wheel
}

fn create_request(statement: Statement) -> Request {
    Request { handle: HANDLE, statements: vec![statement] }
}

/// Has a NaN, a negative zero, a null, and text that would end a Python string.
fn list_rows() -> Vec<Row> {
    let vector = Value::List(
        [f64::NAN, -0.0, 1.5, 2.0, 0.0, 0.0, 0.0, f64::INFINITY].map(Value::from).into(),
    );
    vec![vec![0.into(), "\"\\\n{x}".into(), vector], vec![1.into(), Value::Null, Value::Null]]
}

fn create_table() -> Request {
    let columns = [("id", ColumnType::INT64), ("t", ColumnType::TEXT), ("v", ColumnType::VECTOR)];
    let fields =
        columns.map(|(name, data_type)| Field { name: name.into(), data_type, not_null: false });
    let call = Call::global("lance.write_dataset")
        .with_argument(Batch { fields: fields.into(), rows: list_rows() })
        .with_argument(Argument::Uri(0));
    create_request(Statement::Assign(Variable::Handle(HANDLE), call))
}

fn scan_columns(names: &[&str]) -> Request {
    let columns = Vec::from_iter(names.iter().map(|name| name.to_string()));
    let scan = Scan { columns: columns.clone(), fragment: Some(0), ..Scan::default() };
    let call = Call::on(HANDLE, "to_table").with_argument(scan);
    create_request(Statement::Return(call, ResultShape::Table(columns)))
}

fn delete_rows(filter: &str) -> Request {
    let call = Call::on(HANDLE, "delete").with_argument(filter);
    create_request(Statement::Return(call, ResultShape::Counts(&["num_deleted_rows", "absent"])))
}

#[test]
fn every_result_shape_becomes_rows() {
    let mut wheel = start_wheel(Storage::Files);
    assert_eq!(wheel.execute(&create_table()).unwrap().version, 1);
    let scanned = wheel.execute(&scan_columns(&["id", "t", "v"])).unwrap();
    assert_eq!(scanned.rows, list_rows());
    assert_eq!(scanned.schema.unwrap().field(2).data_type(), &ColumnType::VECTOR.to_arrow_type());

    let deleted = wheel.execute(&delete_rows("id = 0")).unwrap();
    assert_eq!(
        (deleted.version, deleted.rows),
        (2, vec![vec!["num_deleted_rows".into(), 1.into()]])
    );

    let call = Call::function("list_pairs", "def list_pairs():\n    return [(1, b'\\xff')]");
    let pair = vec![1.into(), Value::Bytes(vec![0xff])];
    for (shape, expected) in [
        (ResultShape::Tuples, pair.clone()),
        (ResultShape::Values, vec![Value::List(pair.clone())]),
        (ResultShape::Scalar, vec![Value::List(vec![Value::List(pair.clone())])]),
    ] {
        let reply = wheel.execute(&create_request(Statement::Return(call.clone(), shape))).unwrap();
        assert_eq!(reply.rows, [expected]);
    }
}

#[test]
fn a_reset_drops_the_tables_in_memory() {
    let mut wheel = start_wheel(Storage::Memory);
    wheel.execute(&create_table()).unwrap();
    let uri: String = wheel.evaluate("reply = uri").unwrap();
    let open = format!("lance.dataset({})", render_string(&uri));
    assert_eq!(wheel.evaluate(&open), Ok(()));
    wheel.reset(Storage::Files).unwrap();
    assert!(wheel.evaluate::<()>(&open).is_err());
}

/// Runs the reproducer of `last` in an empty namespace, and returns its exit message if it fails.
fn run_reproducer(
    wheel: &mut Wheel,
    last: Request,
    assertion: Option<Assertion>,
    allowed_errors: &[AllowedError],
) -> Option<String> {
    let entries = vec![
        TranscriptEntry { request: create_table(), has_failed: false, allowed_errors: Vec::new() },
        TranscriptEntry { request: last, has_failed: false, allowed_errors: allowed_errors.into() },
    ];
    let program =
        wheel.render_reproducer(&Transcript { storage: Storage::Files, entries, assertion });
    let source = format!(
        "try:\n    exec({}, {{}})\nexcept SystemExit as status:\n    reply = status.code or None",
        render_string(&program)
    );
    wheel.evaluate(&source).unwrap()
}

#[test]
fn a_reproducer_fails_exactly_when_its_assertion_does() {
    let wheel = &mut start_wheel(Storage::Files);
    let mut check_rows = |request: Request, expected| {
        run_reproducer(wheel, request, Some(Assertion::Rows(expected)), &[])
    };
    for (names, range) in
        [(&["id", "t", "v"][..], 0..3), (&["id", "t"], 0..2), (&["t"], 1..2), (&["id"], 0..1)]
    {
        let rows = Vec::from_iter(list_rows().iter().map(|row| row[range.clone()].to_vec()));
        let mut fails = |expected| check_rows(scan_columns(names), expected).is_some();
        assert!(!fails(Expected::exactly(rows.clone())), "{names:?}");
        assert!(!fails(Expected::OneOf(vec![Vec::new(), rows.clone()])), "{names:?}");
        assert!(!fails(Expected::Including(rows[0].clone())), "{names:?}");
        assert!(fails(Expected::Excluding(rows[0].clone())), "{names:?}");
        assert!(fails(Expected::exactly(rows[..1].to_vec())), "{names:?}");
    }
    let message = check_rows(scan_columns(&["id", "v"]), Expected::exactly(Vec::new())).unwrap();
    assert!(message.contains("[nan, -0.0, 1.5, 2.0,"), "{message}");
    for (count, expected) in [(1, false), (2, true)] {
        let row = Expected::Including(vec!["num_deleted_rows".into(), count.into()]);
        assert_eq!(check_rows(delete_rows("id = 0"), row).is_some(), expected);
    }

    let allowed = [AllowedError::MessageContains("absent")];
    for (filter, assertion, allowed_errors, expected) in [
        ("id = 0", None, &[][..], false),
        ("absent = 0", None, &[], true),
        ("absent = 0", None, &allowed, false),
        ("`absent internal error` = 0", None, &allowed, true),
        ("id = 0", Some(Assertion::Rejection), &[], true),
        ("absent = 0", Some(Assertion::Rejection), &[], false),
    ] {
        let message = run_reproducer(wheel, delete_rows(filter), assertion, allowed_errors);
        assert_eq!(message.is_some(), expected, "{filter}: {message:?}");
    }
}
