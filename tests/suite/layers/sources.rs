//! Reads the files in `src/`, and works out which of them use each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// The segments of a path. As a module's name it is `["exec", "keeper"]`, and empty for the root.
pub type Segments = Vec<String>;

/// Re-exports can lead in a loop.
const HOPS_MAX: usize = 12;

#[derive(Default)]
pub struct SourceFile {
    pub text: String,
    /// Its structs, enums and traits.
    pub types: Vec<String>,
    defined: BTreeSet<String>,
    imports: Vec<Import>,
    /// Each name and path in its code.
    mentions: BTreeSet<Segments>,
}

struct Import {
    /// `None` for a glob.
    name: Option<String>,
    path: Segments,
    is_reexport: bool,
}

pub struct Sources(pub BTreeMap<Segments, SourceFile>);

impl Sources {
    /// All of `src/` but its tests.
    pub fn of_this_crate() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(&root) {
            let path = entry.unwrap().into_path();
            let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
            let is_test = name.ends_with("tests.rs") || name.contains("tests/");
            if name.ends_with(".rs") && name != "main.rs" && !is_test {
                files.push((name.to_owned(), std::fs::read_to_string(&path).unwrap()));
            }
        }
        Self::parse(files)
    }

    /// Takes each file's path below `src/`, and its text.
    pub fn parse(files: Vec<(String, String)>) -> Self {
        let mut modules = BTreeMap::new();
        for (name, text) in files {
            let parts = name.trim_end_matches(".rs").split('/');
            let module = parts.filter(|part| !["mod", "lib"].contains(part));
            modules.insert(module.map(String::from).collect(), SourceFile::parse(text));
        }
        Self(modules)
    }

    /// The other files that define what this one mentions. A re-export alone is no use.
    pub fn used_by(&self, module: &Segments) -> BTreeSet<Segments> {
        let mut used = BTreeSet::new();
        for path in &self.0[module].mentions {
            used.extend(self.definer(module, path, 0));
        }
        used.remove(module);
        used
    }

    /// The file that defines what `path` means inside `module`. `None` for a module, and for
    /// another crate's item.
    fn definer(&self, module: &[String], path: &[String], hops: usize) -> Option<Segments> {
        let file = self.0.get(module)?;
        let (first, rest) = path.split_first()?;
        if hops > HOPS_MAX {
            return None;
        }
        match first.as_str() {
            "crate" => return self.definer(&[], rest, hops + 1),
            "super" => return self.definer(module.split_last()?.1, rest, hops + 1),
            "self" => return self.definer(module, rest, hops + 1),
            _ => {}
        }
        let child = [module, &path[..1]].concat();
        let has_child = self.0.contains_key(&child);
        if has_child && !rest.is_empty() {
            return self.definer(&child, rest, hops + 1);
        }
        if file.defined.contains(first) {
            return Some(module.to_vec());
        }
        for import in &file.imports {
            if import.name.as_ref() == Some(first) {
                return self.definer(module, &[&import.path, rest].concat(), hops + 1);
            }
        }
        // A lower-case name that no `use` brings in is most often a variable.
        let is_variable = hops == 0 && first.starts_with(char::is_lowercase);
        for import in &file.imports {
            if import.name.is_none()
                && !is_variable
                && (hops == 0 || import.is_reexport)
                && let Some(found) = self.definer(module, &[&import.path, path].concat(), hops + 1)
            {
                return Some(found);
            }
        }
        None
    }
}

impl SourceFile {
    fn parse(text: String) -> Self {
        let items = syn::parse_file(&text).unwrap().items;
        let mut file = Self {
            text,
            ..Self::default()
        };
        for item in items {
            file.add(item);
        }
        file
    }

    fn add(&mut self, item: Item) {
        match &item {
            Item::Mod(_) => return,
            Item::Use(item) => {
                let is_reexport = !matches!(item.vis, Visibility::Inherited);
                self.add_imports(Vec::new(), &item.tree, is_reexport);
                return;
            }
            Item::Struct(syn::ItemStruct { ident, .. })
            | Item::Enum(syn::ItemEnum { ident, .. })
            | Item::Trait(syn::ItemTrait { ident, .. }) => {
                self.types.push(ident.to_string());
                self.defined.insert(ident.to_string());
            }
            Item::Const(syn::ItemConst { ident, .. })
            | Item::Static(syn::ItemStatic { ident, .. })
            | Item::Type(syn::ItemType { ident, .. }) => _ = self.defined.insert(ident.to_string()),
            Item::Fn(function) => _ = self.defined.insert(function.sig.ident.to_string()),
            _ => {}
        }
        self.add_mentions(item.into_token_stream());
    }

    fn add_imports(&mut self, mut path: Segments, tree: &UseTree, is_reexport: bool) {
        let name = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_imports(path, &step.tree, is_reexport);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_imports(path.clone(), tree, is_reexport);
                }
                return;
            }
            UseTree::Glob(_) => None,
            UseTree::Name(last) => {
                if last.ident != "self" {
                    path.push(last.ident.to_string());
                }
                path.last().cloned()
            }
            UseTree::Rename(last) => {
                path.push(last.ident.to_string());
                Some(last.rename.to_string())
            }
        };
        // A trait is used without being mentioned.
        if name.is_some() && !is_reexport {
            self.mentions.insert(path.clone());
        }
        self.imports.push(Import {
            name,
            path,
            is_reexport,
        });
    }

    /// Works on tokens, so that it sees into macros.
    fn add_mentions(&mut self, tokens: TokenStream) {
        let mut path = Vec::new();
        // The punctuation since the last name.
        let mut gap = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => gap.push(mark.as_char()),
                TokenTree::Ident(name) => {
                    if gap != "::" && !path.is_empty() {
                        self.mentions.insert(std::mem::take(&mut path));
                    }
                    let is_member = gap == ".";
                    if !is_member {
                        path.push(name.to_string());
                    }
                    gap.clear();
                }
                TokenTree::Group(group) => {
                    self.add_mentions(group.stream());
                    gap = " ".into();
                }
                TokenTree::Literal(_) => gap = " ".into(),
            }
        }
        if !path.is_empty() {
            self.mentions.insert(path);
        }
    }
}
