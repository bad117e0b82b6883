//! The dependency rules between crates, and between the modules of each crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use syn::{UseTree, visit::Visit};
use walkdir::WalkDir;

/// Lists every crate that `cargo test --package PACKAGE` builds.
fn list_dependencies(package: &str) -> BTreeSet<String> {
    let mut command = Command::new(env!("CARGO"));
    command.args(["tree", "--locked", "--prefix=none", "--package", package]);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

fn find_dependencies_with_prefix(package: &str, prefixes: &[&str]) -> Vec<String> {
    let has_prefix = |name: &String| prefixes.iter().any(|prefix| name.starts_with(prefix));
    list_dependencies(package).into_iter().filter(has_prefix).collect()
}

#[test]
fn table_crates_depend_on_no_lance_crate() {
    assert!(!find_dependencies_with_prefix("remap-fuzz-remap", &["lance"]).is_empty());
    for name in ["table", "pylance", "table-fuzz", "api-fuzz", "audit"] {
        let found = find_dependencies_with_prefix(&format!("remap-fuzz-{name}"), &["lance"]);
        assert!(found.is_empty(), "{name} depends on {found:?}");
    }
}

#[test]
fn engine_depends_on_no_lance_arrow_or_workspace_crate() {
    let prefixes = ["lance", "arrow", "remap-fuzz"];
    assert_eq!(
        find_dependencies_with_prefix("remap-fuzz-engine", &prefixes),
        ["remap-fuzz-engine"]
    );
}

/// The segments of a Rust path. The path of a module is relative to the crate root.
type Segments = Vec<String>;

/// The paths that one source file mentions outside its inline modules, which are its tests.
#[derive(Default)]
struct SourceModule {
    file: PathBuf,
    /// The path that each `use` binds to a name.
    bindings: BTreeMap<String, Segments>,
    /// The paths that the file depends on. A named re-export is followed from its user instead.
    references: Vec<Segments>,
}

impl SourceModule {
    fn add_use_tree(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let (name, binding) = match tree {
            UseTree::Path(parent) => {
                path.push(parent.ident.to_string());
                return self.add_use_tree(path, &parent.tree, is_reexport);
            }
            UseTree::Group(group) => {
                group
                    .items
                    .iter()
                    .for_each(|item| self.add_use_tree(path.clone(), item, is_reexport));
                return;
            }
            UseTree::Glob(_) => return self.references.push(path),
            UseTree::Name(leaf) => (&leaf.ident, &leaf.ident),
            UseTree::Rename(leaf) => (&leaf.ident, &leaf.rename),
        };
        if name != "self" {
            path.push(name.to_string());
        }
        let binding =
            if binding == "self" { path.last().unwrap().clone() } else { binding.to_string() };
        self.bindings.insert(binding, path.clone());
        if !is_reexport {
            self.references.push(path);
        }
    }
}

impl Visit<'_> for SourceModule {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(Vec::new(), &item.tree, !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        // A single segment may be a local variable that has the name of a module.
        if path.segments.len() > 1 {
            self.references
                .push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }
}

fn parse_modules(source_directory: &Path) -> BTreeMap<Segments, SourceModule> {
    let mut modules = BTreeMap::new();
    for entry in WalkDir::new(source_directory) {
        let file = entry.unwrap().into_path();
        let stem = file.strip_prefix(source_directory).unwrap().with_extension("");
        let mut path: Segments = stem.iter().map(|part| part.to_string_lossy().into()).collect();
        if file.extension() != Some("rs".as_ref()) || path.iter().any(|segment| segment == "tests")
        {
            continue;
        }
        path.pop_if(|name| name == "mod" || name == "lib");
        let syntax = syn::parse_file(&fs::read_to_string(&file).unwrap()).unwrap();
        let mut module = SourceModule { file, ..SourceModule::default() };
        module.visit_file(&syntax);
        modules.insert(path, module);
    }
    modules
}

/// Returns the module that defines `path`, as seen from `module`. A path into another crate stays
/// in the module that imports it.
fn resolve_path(
    modules: &BTreeMap<Segments, SourceModule>,
    module: &Segments,
    path: &[String],
) -> Segments {
    let Some((first, rest)) = path.split_first() else { return module.clone() };
    let child = [module.as_slice(), std::slice::from_ref(first)].concat();
    match first.as_str() {
        "crate" => resolve_path(modules, &Vec::new(), rest),
        "self" => resolve_path(modules, module, rest),
        "super" => resolve_path(modules, &module[..module.len() - 1].to_vec(), rest),
        _ if modules.contains_key(&child) => resolve_path(modules, &child, rest),
        _ => match modules.get(module).and_then(|source| source.bindings.get(first)) {
            Some(bound) if bound[0] != *first => {
                resolve_path(modules, module, &[bound, rest].concat())
            }
            _ => module.clone(),
        },
    }
}

/// Returns each import that crosses directories and is part of a cycle of files.
fn find_cyclic_imports(source_directory: &Path) -> Vec<String> {
    let modules = parse_modules(source_directory);
    let mut imports = BTreeMap::<&Path, BTreeSet<&Path>>::new();
    for (path, module) in &modules {
        let targets =
            module.references.iter().map(|reference| resolve_path(&modules, path, reference));
        let files = targets.filter_map(|target| Some(modules.get(&target)?.file.as_path()));
        imports.insert(&module.file, files.collect());
    }
    let is_reachable = |start: &Path, goal: &Path| {
        let mut visited = BTreeSet::new();
        let mut pending = vec![start];
        while let Some(file) = pending.pop() {
            pending.extend(imports[file].iter().filter(|&&next| visited.insert(next)));
        }
        visited.contains(goal)
    };
    let mut cyclic_imports = Vec::new();
    for (&importer, files) in &imports {
        for &imported in files {
            if importer.parent() != imported.parent() && is_reachable(imported, importer) {
                cyclic_imports.push(format!("{} -> {}", importer.display(), imported.display()));
            }
        }
    }
    cyclic_imports
}

#[test]
fn no_import_cycle_crosses_directories() {
    let crates = fs::read_dir("crates").unwrap().map(|entry| entry.unwrap().path().join("src"));
    let cyclic_imports: Vec<_> =
        crates.chain(["src".into()]).flat_map(|source| find_cyclic_imports(&source)).collect();
    assert!(cyclic_imports.is_empty(), "{cyclic_imports:#?}");
}

#[test]
fn cycle_through_a_reexport_is_detected() {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("model")).unwrap();
    let write_file = |name: &str, source: &str| fs::write(root.path().join(name), source).unwrap();
    write_file("lib.rs", "mod case; mod model; pub use case::Case;");
    write_file("model/mod.rs", "mod row; pub use row::Row;");
    write_file("model/row.rs", "pub struct Row(crate::Case);");
    write_file("case.rs", "pub struct Case;");
    assert_eq!(find_cyclic_imports(root.path()).len(), 0);
    write_file("case.rs", "use crate::model::{self, Row}; pub struct Case(Box<Row>);");
    assert_eq!(find_cyclic_imports(root.path()).len(), 2);
}
