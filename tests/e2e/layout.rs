//! Imports point down: no two folders import each other, even by way of a third.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// The top-level modules of a crate, each with those that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    // A folder of tests may drive its module through the ones above it.
    let entries = entries.filter(|path| !path.ends_with("tests"));
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "rs")).collect()
}

/// The words that follow a path to the crate's root, in a module that is `depth` below it.
fn named_from_root(source: &str, depth: usize) -> BTreeSet<String> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let mut named = BTreeSet::new();
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for rest in source.split(&root).skip(1) {
            let paths = match rest.strip_prefix('{') {
                Some(group) => group.split(';').next().unwrap().split(',').collect(),
                None => vec![rest],
            };
            named.extend(paths.iter().map(|path| path.trim_start().chars().take_while(|c| is_in_word(*c)).collect()));
        }
    }
    named
}

fn imports(source_folder: &Path) -> Imports {
    let mut imports = Imports::new();
    for file in rust_files(source_folder) {
        let path = file.strip_prefix(source_folder).unwrap().with_extension("");
        let parts: Vec<&str> = path.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod").collect();
        let named = named_from_root(&fs::read_to_string(&file).unwrap(), parts.len());
        imports.entry(parts[0].to_owned()).or_default().extend(named.into_iter().filter(|name| name != parts[0]));
    }
    imports
}

/// Takes away each module that imports none of those that are left, until only cycles and their importers remain.
fn entangled(mut imports: Imports) -> Imports {
    loop {
        let left: BTreeSet<String> = imports.keys().cloned().collect();
        imports.values_mut().for_each(|named| named.retain(|name| left.contains(name)));
        imports.retain(|_, named| !named.is_empty());
        if imports.len() == left.len() {
            return imports;
        }
    }
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[test]
fn no_folders_import_each_other() {
    for (folder, importer, imported) in [("src", "probe", "follow"), ("core/src", "gates", "pool")] {
        let imports = imports(&repository(folder));
        assert!(imports[importer].contains(imported), "{imports:?}");
        assert_eq!(entangled(imports), Imports::new(), "in {folder}");
    }
}

#[test]
fn no_command_imports_anothers_folder() {
    let commands = ["drill", "explain", "init", "serve", "size", "watch"];
    let imports = imports(&repository("src"));
    for command in commands {
        assert!(
            !imports[command].iter().any(|other| commands.contains(&other.as_str())),
            "{command}: {:?}",
            imports[command]
        );
    }
}

#[test]
fn a_cycle_by_way_of_a_third_is_found_however_it_is_spelt() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, source: &str| {
        fs::create_dir_all(folder.path().join(file).parent().unwrap()).unwrap();
        fs::write(folder.path().join(file), source).unwrap();
    };
    write("a/mod.rs", "use crate::{d, b::Thing};");
    write("b/inner.rs", "fn f() { super::super::c::g() }");
    write("d.rs", "");
    write("c.rs", "use crate::d;");
    assert_eq!(entangled(imports(folder.path())), Imports::new());
    write("c.rs", "use super::a;");
    assert_eq!(Vec::from_iter(entangled(imports(folder.path())).into_keys()), ["a", "b", "c"]);
}

#[test]
fn the_core_depends_on_no_runtime_and_no_client() {
    let tree =
        ["tree", "--locked", "--offline", "--package", "spaces-canary-core", "--edges", "normal", "--prefix", "none"];
    let output = std::process::Command::new(env!("CARGO")).args(tree).current_dir(repository("")).output().unwrap();
    let crates = String::from_utf8(output.stdout).unwrap();
    assert!(crates.contains("serde_json"), "{}", String::from_utf8_lossy(&output.stderr));
    for banned in ["tokio", "kube", "aws-", "hyper"] {
        assert!(!crates.lines().any(|line| line.starts_with(banned)), "the core depends on {banned}");
    }
}
