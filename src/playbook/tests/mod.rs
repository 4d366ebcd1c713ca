//! Tests through the public interface. Expected values are ansible-core 2.19's, unless a test is about an error's words.

mod inventory;
mod loading;
mod rendering;
mod surroundings;

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::*;
use crate::formats::seeded;
use crate::model::Result;

fn fixture(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("src/playbook/tests").join(name)
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn parse(text: &str) -> Result<Template> {
    yaml::parse(&"test.yml".into(), text)
}

fn template(text: &str) -> Template {
    Template::text(text, parse("").unwrap().location())
}

fn load_inventory(path: PathBuf) -> Result<Arc<Inventory>> {
    Inventory::load(&[path.display().to_string()]).map(Arc::new)
}

fn print(scope: &Scope, text: &str) -> String {
    to_text(&scope.render(&template(text)).unwrap().unwrap())
}

/// The same text as editors on other systems save it.
fn as_saved(text: &str) -> [String; 6] {
    let windows = text.replace('\n', "\r\n");
    [
        text.to_owned(),
        format!("\u{feff}{windows}"),
        windows,
        text.replace('\n', "\r"),
        text.trim_end().to_owned(),
        text.replace('\n', "  \n\n"),
    ]
}

/// Text made of `pieces` in any order.
fn soup(pieces: &'static [&'static str]) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::prelude::*;
    prop::collection::vec(prop::sample::select(pieces), 0..12).prop_map(|pieces| pieces.concat())
}
