//! The user's files on disk, and the ones built into the binary.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use include_dir::{Dir, DirEntry, include_dir};

use super::limits::{MAX_NESTING, MAX_TEXT_BYTES};
use super::merge::Overlay;
use super::template::{Template, Vars};
use super::{vault, yaml};
use crate::model::{Error, Gap, Location, Result};

static PLAYBOOKS: Dir = include_dir!("$CARGO_MANIFEST_DIR/playbooks");
static ROLES: Dir = include_dir!("$CARGO_MANIFEST_DIR/roles");

const YAML_ENDINGS: [&str; 4] = [".yml", ".yaml", ".json", ""];

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub name: Arc<str>,
    pub bytes: Arc<[u8]>,
    /// Whether `bytes` came out of a vault.
    pub(super) is_vaulted: bool,
}

impl SourceFile {
    pub(super) fn location(&self, line: usize) -> Location {
        Location { file: self.name.clone(), line }
    }

    pub(super) fn text(&self) -> Result<&str> {
        if self.bytes.len() > MAX_TEXT_BYTES {
            return Err(too_large(MAX_TEXT_BYTES).at(&self.location(0)));
        }
        str::from_utf8(&self.bytes).map_err(|error| {
            let line = 1 + self.bytes.iter().take(error.valid_up_to()).filter(|byte| **byte == b'\n').count();
            Error::input("the file is not UTF-8 text").at(&self.location(line)).hint("save it as UTF-8")
        })
    }

    pub(super) fn yaml(&self) -> Result<Template> {
        let document = yaml::parse(&self.name, self.text_without_bom()?)?;
        if document.as_written().is_some_and(|text| vault::is_vault(text.as_bytes())) {
            return Err(document
                .error("a vaulted file must start with its `$ANSIBLE_VAULT` line")
                .hint("remove what is above it"));
        }
        if self.is_vaulted {
            document.keep_secret();
        }
        Ok(document)
    }

    pub(super) fn text_without_bom(&self) -> Result<&str> {
        Ok(self.text()?.trim_start_matches('\u{feff}'))
    }
}

fn too_large(limit: usize) -> Error {
    Error::input(format!("the file is larger than {} MiB", limit >> 20))
}

/// A file or folder, which need not exist.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Disk(PathBuf),
    /// A path that starts with `playbooks` or `roles`.
    BuiltIn(PathBuf),
}

impl Place {
    pub fn join(&self, path: &str) -> Self {
        match self {
            Self::BuiltIn(base) if Path::new(path).is_relative() => Self::BuiltIn(base.join(path)),
            Self::BuiltIn(base) | Self::Disk(base) => Self::Disk(base.join(path)),
        }
    }

    pub fn parent(&self) -> Self {
        let parent = |path: &Path| path.parent().unwrap_or(path).to_owned();
        match self {
            Self::Disk(path) => Self::Disk(parent(path)),
            Self::BuiltIn(path) => Self::BuiltIn(parent(path)),
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Disk(path) => path.display().to_string(),
            Self::BuiltIn(path) => format!("<built-in>/{}", path.display()),
        }
    }

    pub fn absolute_name(&self) -> String {
        match self {
            Self::Disk(path) => std::path::absolute(Path::new(".").join(path))
                .map_or_else(|_| self.name(), |path| path.components().as_path().display().to_string()),
            Self::BuiltIn(_) => self.name(),
        }
    }

    pub fn location(&self) -> Location {
        Location { file: self.name().into(), line: 0 }
    }

    pub fn is_file(&self) -> bool {
        match self {
            Self::Disk(path) => path.is_file(),
            Self::BuiltIn(path) => built_in_file(path).is_some(),
        }
    }

    pub fn is_folder(&self) -> bool {
        match self {
            Self::Disk(path) => path.is_dir(),
            Self::BuiltIn(path) => built_in_folder(path).is_some(),
        }
    }

    /// The names in this folder, sorted, without hidden files and editors' backups. None if it is no folder.
    pub fn list(&self) -> Result<Vec<String>> {
        let paths: Vec<PathBuf> = match self {
            Self::Disk(path) if path.is_dir() => fs::read_dir(path)
                .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
                .map_err(|error| Error::input(format!("cannot list the folder: {error}")).at(&self.location()))?,
            Self::Disk(_) => Vec::new(),
            Self::BuiltIn(path) => {
                built_in_folder(path).into_iter().flat_map(Dir::entries).map(DirEntry::path).map(Into::into).collect()
            }
        };
        let mut names: Vec<String> =
            paths.iter().filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect();
        names.retain(|name| !name.starts_with('.') && !name.ends_with('~'));
        names.sort();
        Ok(names)
    }

    /// As `list`, for a walk that has come `depth` folders down.
    pub fn list_at(&self, depth: usize) -> Result<Vec<String>> {
        match depth > MAX_NESTING {
            true => Err(Error::input(format!("folders nest more than {MAX_NESTING} deep")).at(&self.location())),
            false => self.list(),
        }
    }

    pub fn read(&self, limit: usize) -> Result<SourceFile> {
        let mut bytes = Vec::new();
        match self {
            Self::Disk(path) => File::open(path).and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes)),
            Self::BuiltIn(path) => built_in_file(path)
                .ok_or_else(|| std::io::ErrorKind::NotFound.into())
                .and_then(|mut contents| contents.read_to_end(&mut bytes)),
        }
        .map_err(|error| Error::input(format!("cannot read the file: {error}")).at(&self.location()))?;
        if bytes.len() > limit {
            return Err(too_large(limit).at(&self.location()));
        }
        let is_vaulted = vault::is_vault(&bytes);
        if is_vaulted {
            bytes = vault::decrypt(&bytes).map_err(|error| error.at(&self.location()))?;
        }
        Ok(SourceFile { name: self.name().into(), bytes: bytes.into(), is_vaulted })
    }

    pub fn read_yaml(&self) -> Result<Template> {
        self.read(MAX_TEXT_BYTES)?.yaml()
    }

    /// The YAML file called `stem` in this folder, under any of its usual endings.
    pub fn find_yaml(&self, stem: &str) -> Option<Self> {
        YAML_ENDINGS.iter().map(|ending| self.join(&format!("{stem}{ending}"))).find(Self::is_file)
    }

    /// The variables of the folder or else the YAML file called `stem` in this folder; none if there is neither.
    pub fn read_vars(&self, stem: &str) -> Result<Vars> {
        match self.join(stem) {
            folder if folder.is_folder() => folder.read_folder_of_vars(0),
            _ => self.find_yaml(stem).map_or(Ok(Vars::new()), |file| file.read_yaml()?.to_vars()),
        }
    }

    fn read_folder_of_vars(&self, depth: usize) -> Result<Vars> {
        let mut vars = Vars::new();
        for name in self.list_at(depth)? {
            let entry = self.join(&name);
            let ending = name.rfind('.').and_then(|dot| name.get(dot..)).unwrap_or_default();
            if ending.is_empty() && entry.is_folder() {
                vars.overlay(entry.read_folder_of_vars(depth + 1)?);
            } else if YAML_ENDINGS.contains(&ending) {
                vars.overlay(entry.read_yaml()?.to_vars()?);
            }
        }
        Ok(vars)
    }
}

/// A `group_vars` or `host_vars` folder. It is listed once, since most of a large inventory has no file in it.
#[derive(Debug)]
pub struct VarsByName {
    folder: Place,
    /// Each entry, with and without its ending. In lower case, which is all one to some file systems.
    names: HashSet<String>,
}

impl VarsByName {
    pub fn open(folder: Place) -> Result<Self> {
        let entries = folder.list()?;
        let stems = entries.iter().filter_map(|entry| Some(entry.rsplit_once('.')?.0));
        Ok(Self { folder, names: stems.chain(entries.iter().map(String::as_str)).map(str::to_lowercase).collect() })
    }

    pub fn read(&self, name: &str) -> Result<Vars> {
        let first_step = name.split('/').next().unwrap_or(name);
        if self.names.contains(&first_step.to_lowercase()) { self.folder.read_vars(name) } else { Ok(Vars::new()) }
    }
}

/// The first of `candidates` that is a file.
pub fn first_file(wanted: &str, mut candidates: Vec<Place>) -> Result<Place> {
    candidates.dedup();
    candidates.iter().find(|place| place.is_file()).cloned().ok_or_else(|| {
        let tried: Vec<String> = candidates.iter().map(Place::name).collect();
        Error::input(format!("there is no file `{wanted}`"))
            .hint(format!("looked for {}", tried.join(", ")))
            .lacking(Gap::LocalFile)
    })
}

fn built_in_root(path: &Path) -> Option<(&'static Dir<'static>, &Path)> {
    [("playbooks", &PLAYBOOKS), ("roles", &ROLES)]
        .into_iter()
        .find_map(|(name, root)| Some((root, path.strip_prefix(name).ok()?)))
}

fn built_in_file(path: &Path) -> Option<&'static [u8]> {
    let (root, rest) = built_in_root(path)?;
    Some(root.get_file(rest)?.contents())
}

fn built_in_folder(path: &Path) -> Option<&'static Dir<'static>> {
    let (root, rest) = built_in_root(path)?;
    if rest.as_os_str().is_empty() { Some(root) } else { root.get_dir(rest) }
}
