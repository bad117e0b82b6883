//! The report for a terminal.

use std::fmt;

use comfy_table::{CellAlignment, Table, presets};
use itertools::Itertools;

use super::{BaselineResult, Flakiness, Report, ReportedFinding};
use crate::{explanation::Explanation, finding::Finding};

const MAX_LIST_ITEMS: usize = 40;

/// Formats a finding as its title and one line for each field.
pub fn format_finding(finding: &Finding, explanation: &Explanation) -> String {
    let mut text = format!("{}\n", finding.format_title());
    let mut add_field = |name: &str, value: &dyn fmt::Display| text += &format_field(name, value);
    add_field("invariant", &finding.cause.property.get_invariant());
    add_field("target", &finding.target);
    finding.address.inspect(|address| add_field("address", address));
    add_field("expected", &finding.expected);
    add_field("got", &finding.got);
    if !finding.batch.is_empty() {
        let entries =
            finding.batch.iter().map(|entry| entry.map_or("deleted".to_owned(), |a| a.to_string()));
        add_field("batch", &join_truncated(entries, ", "));
    }
    if !explanation.trace.is_empty() {
        add_field("trace", &join_truncated(explanation.trace.iter().cloned(), "\n"));
    }
    match &explanation.non_default_writer_input {
        None => add_field("input", &"Lance's default writer can produce it"),
        Some(shape) => {
            add_field("input", &format!("only a direct caller of the API can produce it: {shape}"))
        }
    }
    text
}

fn format_field(name: &str, value: &dyn fmt::Display) -> String {
    format!("  {name:<11}{}\n", value.to_string().replace('\n', "\n             "))
}

fn join_truncated(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let omitted_count = items.len().checked_sub(MAX_LIST_ITEMS).filter(|&count| count > 0);
    items
        .take(MAX_LIST_ITEMS)
        .chain(omitted_count.map(|count| format!("and {count} more")))
        .join(separator)
}

impl fmt::Display for ReportedFinding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format_finding(&self.finding, &self.explanation))?;
        self.related_titles
            .iter()
            .try_for_each(|title| f.write_str(&format_field("also", title)))?;
        if let Some(Flakiness { reproduced_count, run_count }) = self.flaky {
            f.write_str(&format_field(
                "flaky",
                &format!("reproduced in {reproduced_count} of {run_count} replays"),
            ))?;
        }
        if let Some(BaselineResult { lance, result }) = &self.baseline {
            f.write_str(&format_field("baseline", &format!("Lance {lance} {result}")))?;
        }
        for (name, value) in
            [("repeats", &self.repeats), ("reproducer", &self.reproducer), ("replay", &self.replay)]
        {
            value.iter().try_for_each(|value| f.write_str(&format_field(name, value)))?;
        }
        for (name, text) in [("case", &self.unsaved_case), ("reproducer", &self.unsaved_reproducer)]
        {
            text.iter()
                .try_for_each(|text| write!(f, "\nIts {name} could not be saved:\n{text}"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (number, reported) in (1..).zip(&self.findings) {
            writeln!(f, "{}: {reported}", reported.format_heading(number))?;
        }
        for summary in self.build_tables() {
            let mut table = Table::new();
            table.load_style(presets::NOTHING).set_header(summary.header).add_rows(summary.rows);
            for (index, column) in table.column_iter_mut().enumerate() {
                if summary.numeric_columns.contains(&index) {
                    column.set_cell_alignment(CellAlignment::Right);
                }
            }
            writeln!(f, "{}\n", table.trim_fmt())?;
        }
        for note in self.list_notes() {
            writeln!(f, "{note}")?;
        }
        writeln!(f, "{}", self.format_last_line())
    }
}
