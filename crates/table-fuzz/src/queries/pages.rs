//! Pagination through `limit` and `offset`. The pages together must hold each row once.

use table::backend::{Call, ResultShape};

use super::{PlannedQuery, Read, selection::Selection};

/// Each page is a query, so a large result gets larger pages.
const MAX_FULL_PAGES: usize = 4;

const READ_PAGES: &str = "\
def read_pages(ds, size, count, *args, **kwargs):
    return pa.concat_tables(ds.scanner(*args, limit=size, offset=page * size, **kwargs).to_table() for page in range(count))";

pub fn plan_pages(selection: Selection, min_page_size: usize) -> PlannedQuery {
    let page_size = selection.rows.len().div_ceil(MAX_FULL_PAGES).max(min_page_size);
    // The last page is partial or empty.
    let page_count = selection.rows.len() / page_size + 1;
    let call = Call::function("read_pages", READ_PAGES)
        .with_argument(selection.handle)
        .with_argument(page_size)
        .with_argument(page_count)
        .with_argument(selection.scan.clone());
    let shape = ResultShape::Table(selection.scan.columns.clone());
    selection.into_plan(Read { call, shape })
}
