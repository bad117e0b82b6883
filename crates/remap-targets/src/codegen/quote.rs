//! Copies the items of a driver into a reproducer, so that it makes exactly the calls that failed.
//!
//! A driver is a source file that imports nothing from this crate.

use std::collections::HashSet;

use itertools::Itertools;
use proc_macro2::{TokenStream, TokenTree};
use syn::{Item, Visibility, spanned::Spanned, visit::Visit};

/// A top-level item of a driver.
struct DriverItem {
    /// `None` for an import, which every reproducer gets.
    name: Option<String>,
    /// The source text, including attributes and comments, without visibility modifiers.
    text: String,
}

/// Collects the byte offsets of the `pub` keywords in an item, in source order.
#[derive(Default)]
struct PubKeywordOffsets(Vec<usize>);

impl Visit<'_> for PubKeywordOffsets {
    fn visit_visibility(&mut self, visibility: &Visibility) {
        if let Visibility::Public(keyword) = visibility {
            self.0.push(keyword.span.byte_range().start);
        }
    }
}

impl DriverItem {
    fn new(item: &Item, source: &str) -> Self {
        let name = match item {
            Item::Const(item) => Some(&item.ident),
            Item::Enum(item) => Some(&item.ident),
            Item::Fn(item) => Some(&item.sig.ident),
            // An `impl` block is copied with its type.
            Item::Impl(item) if let syn::Type::Path(self_type) = &*item.self_ty => {
                self_type.path.get_ident()
            }
            Item::Macro(item) => item.ident.as_ref(),
            Item::Struct(item) => Some(&item.ident),
            Item::Type(item) => Some(&item.ident),
            _ => None,
        };
        let range = item.span().byte_range();
        let mut text = source[range.clone()].to_owned();
        let mut keywords = PubKeywordOffsets::default();
        keywords.visit_item(item);
        for offset in keywords.0.into_iter().rev() {
            let start = offset - range.start;
            text.replace_range(start..start + "pub ".len(), "");
        }
        Self { name: name.map(ToString::to_string), text }
    }
}

/// Returns `statements`, followed by the imports of the `driver` source and by those of its items
/// that `statements` refers to, directly or indirectly.
pub fn append_driver_items(statements: &str, driver: &str) -> String {
    let file = syn::parse_file(driver).expect("a driver is valid Rust");
    let items = file.items.iter().map(|item| DriverItem::new(item, driver)).collect_vec();

    let mut identifiers = HashSet::new();
    collect_identifiers(tokenize(statements), &mut identifiers);
    let mut unused = items.iter().filter(|item| item.name.is_some()).collect_vec();
    let is_used = |item: &DriverItem, identifiers: &HashSet<String>| {
        item.name.as_ref().is_none_or(|name| identifiers.contains(name))
    };
    while let Some(index) = unused.iter().position(|item| is_used(item, &identifiers)) {
        collect_identifiers(tokenize(&unused.swap_remove(index).text), &mut identifiers);
    }

    let mut output = format!("{}\n\n", statements.trim_end());
    for item in items.iter().filter(|item| is_used(item, &identifiers)) {
        if item.name.is_some() {
            output.push('\n');
        }
        output += &item.text;
        output.push('\n');
    }
    output
}

fn tokenize(source: &str) -> TokenStream {
    source.parse().expect("generated code consists of valid Rust tokens")
}

/// Adds every identifier in `tokens` to `identifiers`, including those in macro arguments.
fn collect_identifiers(tokens: TokenStream, identifiers: &mut HashSet<String>) {
    for token in tokens {
        match token {
            TokenTree::Ident(identifier) => _ = identifiers.insert(identifier.to_string()),
            TokenTree::Group(group) => collect_identifiers(group.stream(), identifiers),
            TokenTree::Punct(_) | TokenTree::Literal(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_referenced_items_are_appended() {
        let driver = r#"//! A driver.
use std::fmt::Debug;
pub fn unused() {}
/// Mentions `unused` in a comment…
pub struct Point { pub first: u8, pub second: u8 }
macro_rules! build { () => { Point { first: 1, second: 2 } }; }
pub fn get_text() -> &'static str {
    // A blank line does not end an item.

    build!();
    "pub unused"
}"#;
        insta::assert_snapshot!(append_driver_items("dbg!(get_text());", driver), @r#"
        dbg!(get_text());

        use std::fmt::Debug;

        /// Mentions `unused` in a comment…
        struct Point { first: u8, second: u8 }

        macro_rules! build { () => { Point { first: 1, second: 2 } }; }

        fn get_text() -> &'static str {
            // A blank line does not end an item.

            build!();
            "pub unused"
        }
        "#);
    }
}
