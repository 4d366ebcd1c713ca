//! A host's handlers, and which of them a notification reaches.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::play::Task;
use super::template::{Template, Var};
use super::{Scope, suggest, to_text, unknown};
use crate::model::Error;

/// Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Handlers {
    /// By key, in the order in which they run.
    all: Arc<IndexMap<String, Handler>>,
    /// The keys by name and by topic. Those whose name is a template, and so may be any, are also under None.
    keys: Arc<HashMap<Option<String>, HashSet<String>>>,
}

#[derive(Clone, Debug)]
pub struct Handler {
    pub task: Arc<Task>,
    /// The items of the loops over the includes that brought it.
    pub bound: Vec<(String, Var)>,
}

impl Handler {
    /// A role brings its handlers each time that it is used. The copies are one, unless their names may differ.
    fn key(&self) -> String {
        let Task { location, name, title, .. } = &*self.task;
        let variant = title.as_ref().map(|(_, params)| format!("{params} {:?}", self.bound));
        format!("{location} {name} {}", variant.unwrap_or_default())
    }
}

impl Handlers {
    pub fn extend(&mut self, tasks: impl IntoIterator<Item = Arc<Task>>, bound: &[(String, Var)]) {
        for task in tasks {
            let (all, handler) = (Arc::make_mut(&mut self.all), Handler { task, bound: bound.to_vec() });
            let key = handler.key();
            let Task { name, listen, title, .. } = &*handler.task;
            for word in listen.iter().chain([name]).cloned().map(Some).chain(title.as_ref().map(|_| None)) {
                Arc::make_mut(&mut self.keys).entry(word).or_default().insert(key.clone());
            }
            all.shift_remove(&key);
            all.insert(key, handler);
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&String, &Handler)> {
        self.all.iter()
    }

    /// Those that are under any of `words`, in order.
    fn under(&self, words: &[Option<&str>]) -> Vec<(&String, &Handler)> {
        let keys = words.iter().filter_map(|word| self.keys.get(&word.map(String::from))).flatten();
        let places: BTreeSet<usize> = keys.filter_map(|key| self.all.get_index_of(key)).collect();
        places.into_iter().filter_map(|place| self.all.get_index(place)).collect()
    }

    /// The name of a handler, if a notification is spelt like it.
    pub fn spelt_like<'a>(&self, notified: &'a Template) -> Option<&'a str> {
        notified
            .as_written()
            .filter(|name| self.under(&[Some(name)]).iter().any(|(_, handler)| handler.task.name == *name))
    }

    /// The keys of one handler of that name, and of all that listen to it. `scope` is for names that are templates.
    pub fn answering(&self, notified: &str, scope: impl Fn(&Task) -> Option<Scope>) -> Result<Vec<String>, Error> {
        let with_role = notified.split_once(" : ");
        let is_named = |(_, handler): &(_, &Handler)| {
            let is_it = |name: &str| {
                name == notified || with_role.is_some_and(|it| Some(it) == handler.task.role_name().zip(Some(name)))
            };
            let render = |(title, _): &(Template, _)| {
                scope(&handler.task)?.with_all(handler.bound.clone()).render(title).ok()?
            };
            let rendered = || handler.task.title.as_ref().and_then(render);
            is_it(&handler.task.name) || rendered().is_some_and(|name| is_it(&to_text(&name)))
        };
        let candidates = self.under(&[Some(notified), with_role.map(|(_, name)| name), None]);
        // The file loaded last wins, and within it the first of that name.
        let named = candidates.iter().copied().rev().filter(is_named).reduce(|best, earlier| {
            let (at, before) = (&best.1.task.location, &earlier.1.task.location);
            if before.file == at.file && before.line < at.line { earlier } else { best }
        });
        let listening =
            candidates.into_iter().filter(|(_, handler)| handler.task.listen.iter().any(|topic| topic == notified));
        let keys: Vec<_> = named.into_iter().chain(listening).map(|(key, _)| key.clone()).collect();
        if keys.is_empty() {
            let names = self.all.values().flat_map(|Handler { task, .. }| task.listen.iter().chain([&task.name]));
            return Err(suggest(unknown("handler", notified, []), notified, names.map(String::as_str)));
        }
        Ok(keys)
    }
}
