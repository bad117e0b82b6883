//! A call that changes nothing, with the shape of its result.

use table::{
    Scan,
    backend::{Call, Handle, Request, ResultShape, Statement},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub call: Call,
    pub shape: ResultShape,
}

impl Read {
    pub fn from_scan(handle: Handle, scan: Scan) -> Self {
        let shape = ResultShape::Table(scan.columns.clone());
        // `to_table` is shorter, but has no parameter for fragments.
        let call = match scan.fragment {
            None => Call::on(handle, "to_table").with_argument(scan),
            Some(_) => Call::on(handle, "scanner").with_argument(scan).chain("to_table"),
        };
        Self { call, shape }
    }

    pub fn into_request(self, handle: Handle) -> Request {
        Request { handle, statements: vec![Statement::Return(self.call, self.shape)] }
    }
}
