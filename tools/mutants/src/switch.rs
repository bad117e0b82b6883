//! Compiles many mutants into one file. The block around each mutant is duplicated with the mutant
//! applied, and an environment variable selects one of the copies at run time.

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use itertools::Itertools;
use syn::visit::{self, Visit};

/// The environment variable that holds the id of the active mutant.
pub const MUTANT_VARIABLE: &str = "ACTIVE_MUTANT";

/// The replacement of a byte range of a file.
pub struct SourceEdit<'a> {
    pub mutant_id: usize,
    pub byte_range: Range<usize>,
    pub replacement: &'a str,
}

impl SourceEdit<'_> {
    /// Returns the text of `source[range]` with this edit applied.
    pub fn apply(&self, source: &str, range: Range<usize>) -> String {
        let prefix = &source[range.start..self.byte_range.start];
        let suffix = &source[self.byte_range.end..range.end];
        [prefix, self.replacement, suffix].concat()
    }
}

/// A source file with switches inserted.
#[derive(Default)]
pub struct SwitchedSource {
    pub text: String,
    pub mutated_blocks: Vec<MutatedBlock>,
}

/// The position in [`SwitchedSource::text`] of the copy of a block that has a mutant.
pub struct MutatedBlock {
    pub mutant_id: usize,
    pub byte_range: Range<usize>,
}

/// A block of the original source, and the edits for which it is the innermost block.
struct SwitchSite<'a> {
    block: Range<usize>,
    edits: Vec<&'a SourceEdit<'a>>,
}

/// The byte ranges of the blocks of a file, in pre-order.
pub struct BlockIndex<'a> {
    source: &'a str,
    blocks: Vec<Range<usize>>,
}

impl Visit<'_> for BlockIndex<'_> {
    fn visit_block(&mut self, block: &syn::Block) {
        self.blocks.push(block.brace_token.span.join().byte_range());
        visit::visit_block(self, block);
    }

    /// Skips a closure's body block, because its copies could return different iterator types.
    fn visit_expr_closure(&mut self, closure: &syn::ExprClosure) {
        match &*closure.body {
            syn::Expr::Block(body) => visit::visit_block(self, &body.block),
            body => self.visit_expr(body),
        }
    }
}

impl<'a> BlockIndex<'a> {
    pub fn parse(source: &'a str) -> Result<Self> {
        let mut index = Self { source, blocks: Vec::new() };
        index.visit_file(&syn::parse_file(source)?);
        Ok(index)
    }

    /// Returns the innermost block around `range`. A constant has none, and cannot be switched.
    pub fn find_enclosing_block(&self, range: &Range<usize>) -> Option<&Range<usize>> {
        self.blocks.iter().rfind(|block| block.start < range.start && range.end < block.end)
    }

    /// Returns the file with each of `edits` behind a switch.
    pub fn insert_switches(&self, edits: &[SourceEdit]) -> SwitchedSource {
        let mut sites_by_start = BTreeMap::new();
        for edit in edits {
            if let Some(block) = self.find_enclosing_block(&edit.byte_range) {
                let new_site = || SwitchSite { block: block.clone(), edits: Vec::new() };
                sites_by_start.entry(block.start).or_insert_with(new_site).edits.push(edit);
            }
        }
        let sites = sites_by_start.into_values().collect_vec();

        let mut output = SwitchedSource::default();
        // A mutant that divides by a literal zero must still compile.
        output.text += "#![allow(warnings, unconditional_panic, arithmetic_overflow)] ";
        self.write_range(0..self.source.len(), &sites, &mut output);
        output.text += &format!(
            "\n#[inline]\nfn active_mutant() -> usize {{\n    \
             static ID: std::sync::LazyLock<usize> = std::sync::LazyLock::new(|| {{\n        \
             std::env::var({MUTANT_VARIABLE:?}).map_or(usize::MAX, |id| id.parse().unwrap())\n    \
             }});\n    *ID\n}}\n"
        );
        output
    }

    /// Appends `self.source[range]` to `output`, with a switch at each of `sites` inside `range`.
    fn write_range(&self, range: Range<usize>, sites: &[SwitchSite], output: &mut SwitchedSource) {
        let mut cursor = range.start;
        for (index, SwitchSite { block, edits }) in sites.iter().enumerate() {
            if !(cursor..range.end).contains(&block.start) {
                continue;
            }
            let ids = edits.iter().map(|edit| edit.mutant_id).join(" | ");
            output.text += &self.source[cursor..block.start];
            // The original comes first, so that the compiler reports a type error in a copy.
            output.text += &format!("{{ if !matches!(active_mutant(), {ids}) ");
            self.write_range(block.clone(), &sites[index + 1..], output);
            for edit in edits {
                let mutant_id = edit.mutant_id;
                output.text += &format!(" else if active_mutant() == {mutant_id} ");
                let start = output.text.len();
                output.text += &edit.apply(self.source, block.clone());
                let byte_range = start..output.text.len();
                output.mutated_blocks.push(MutatedBlock { mutant_id, byte_range });
            }
            output.text += " else { unreachable!() } }";
            cursor = block.end;
        }
        output.text += &self.source[cursor..range.end];
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn each_id_activates_only_its_mutant() {
        let source = "fn main() { let a = 1; if a > 0 { print!(\"{}\", a + 2) } print!(\"!\") }";
        let create_edit = |mutant_id, original: &str, replacement| {
            let start = source.find(original).unwrap();
            SourceEdit { mutant_id, byte_range: start..start + original.len(), replacement }
        };
        let edits = [create_edit(0, "1", "5"), create_edit(1, "+", "*"), create_edit(2, ">", "<")];
        let directory = tempfile::tempdir().unwrap();
        let text = BlockIndex::parse(source).unwrap().insert_switches(&edits).text;
        std::fs::write(directory.path().join("main.rs"), text).unwrap();
        let status = Command::new("rustc").arg("main.rs").current_dir(&directory).status().unwrap();
        assert!(status.success());
        for (id, expected) in [("0", "7!"), ("1", "2!"), ("2", "!"), ("3", "3!")] {
            let mut program = Command::new(directory.path().join("main"));
            let output = program.env(MUTANT_VARIABLE, id).output().unwrap();
            assert_eq!(output.stdout, expected.as_bytes());
        }
    }
}
