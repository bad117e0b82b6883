//! Renders a finding as a program that depends only on Lance.

use textwrap::indent;

use super::FailingCase;
use crate::finding::Script;

/// A source file that fails as long as Lance has the bug.
pub struct Reproducer {
    /// `rs` for a `#[test]`, or `py` for a program of pylance calls.
    pub extension: &'static str,
    /// The contents of the file.
    pub source: String,
}

/// Renders the reproducer of a failing case. `lance` names the version that was tested.
pub fn render_reproducer(FailingCase { case, finding }: &FailingCase, lance: &str) -> Reproducer {
    let (property, target) = (finding.cause.property, &finding.target);
    let mut heading = vec![property.get_invariant().to_owned()];
    heading.extend(
        property.is_fatal().then(|| "Run it alone, with limits on time and memory.".to_owned()),
    );
    heading.push(format!("Found by remap-fuzz, target `{target}`, with Lance {lance}."));
    let render_heading =
        |prefix: &str| -> String { heading.iter().flat_map(|line| [prefix, line, "\n"]).collect() };
    let body = match &finding.script {
        Some(Script::Python(program)) => {
            return Reproducer { extension: "py", source: render_heading("# ") + program };
        }
        Some(Script::Rust(body)) => indent(body, "    "),
        None => indent(&case.render_test_body(finding), "    "),
    };
    let test = format!("#[test]\n#[allow(unused)]\nfn {target}_{property}() {{\n{body}}}\n");
    Reproducer { extension: "rs", source: render_heading("/// ") + &test }
}
