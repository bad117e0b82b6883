//! The report for a CI job summary.

use std::collections::HashMap;

use itertools::Itertools;

use super::{Report, summary::SummaryTable};
use crate::finding::FragmentRewrite;

/// A larger diagram is unreadable, and GitHub does not render it.
const MAX_DIAGRAM_EDGES: usize = 80;

impl Report {
    /// Renders the report as GitHub-flavoured Markdown.
    pub fn render_markdown(&self) -> String {
        let mut text = format!("# remap-fuzz\n\n{}\n\n", escape_markdown(&self.format_last_line()));
        text.extend(self.build_tables().iter().map(render_table));
        text.extend(self.list_notes().iter().map(|note| format!("- {}\n", escape_markdown(note))));
        text.extend(self.errors.iter().map(|error| {
            format!("\n## Error\n\n{}", render_code_block("text", &format!("{error}\n")))
        }));
        for (number, reported) in (1..).zip(&self.findings) {
            text += &format!(
                "\n## {}: {}\n\n",
                reported.format_heading(number),
                escape_markdown(&reported.title)
            );
            text += &render_code_block("text", &reported.to_string());
            text.extend(
                render_diagram(&reported.explanation.lineage)
                    .map(|diagram| render_code_block("mermaid", &diagram)),
            );
        }
        text
    }
}

fn render_table(table: &SummaryTable) -> String {
    let render_row = |cells: &Vec<String>| {
        format!("| {} |\n", cells.iter().map(|cell| escape_markdown(cell)).join(" | "))
    };
    let mut alignments = (0..table.header.len())
        .map(|index| if table.numeric_columns.contains(&index) { "--:" } else { ":--" });
    let rows: String = table.rows.iter().map(render_row).collect();
    format!("{}|{}|\n{rows}\n", render_row(&table.header), alignments.join("|"))
}

/// Escapes the characters of `text` that Markdown or HTML would interpret.
fn escape_markdown(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' | '\r' => " ".to_owned(),
        c if "\\`*_[]<>|#&~$@".contains(c) => format!("\\{c}"),
        c => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// Wraps `text` in a fence that is longer than any run of backticks in it.
fn render_code_block(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{text}{fence}\n\n")
}

/// Renders a Mermaid flowchart of fragments and the rewrites between them.
fn render_diagram(lineage: &[FragmentRewrite]) -> Option<String> {
    let mut lines = Vec::new();
    // A reused id is a new node, so each id maps to its latest node.
    let mut nodes = HashMap::new();
    for (number, rewrite) in lineage.iter().enumerate().take(MAX_DIAGRAM_EDGES) {
        for (index, (id, detail)) in rewrite.from.iter().enumerate() {
            let node = nodes.entry(id).or_insert_with(|| format!("old{number}_{index}"));
            lines.push(format!(
                "{node}[\"fragment {id}\"] -->|\"{detail}\"| rewrite{number}([\"{}\"])",
                rewrite.label
            ));
        }
        for (index, (id, detail)) in rewrite.to.iter().enumerate() {
            let node = format!("new{number}_{index}");
            lines.push(format!(
                "rewrite{number}([\"{}\"]) -->|\"{detail}\"| {node}[\"fragment {id}\"]",
                rewrite.label
            ));
            nodes.insert(id, node);
        }
    }
    if lines.len() > MAX_DIAGRAM_EDGES {
        lines.truncate(MAX_DIAGRAM_EDGES);
        lines.push("more[\"and more: see the saved case\"]".to_owned());
    }
    (!lines.is_empty()).then(|| format!("flowchart LR\n  {}\n", lines.iter().join("\n  ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn message_is_not_interpreted_as_markdown() {
        assert_eq!(escape_markdown("a|<b>\n`c`"), r"a\|\<b\> \`c\`");
        assert_eq!(render_code_block("text", "x ```` y\n"), "`````text\nx ```` y\n`````\n\n");
    }
}
