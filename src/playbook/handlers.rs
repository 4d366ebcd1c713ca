//! A host's handlers, and which of them a notification reaches.

use std::sync::Arc;

use indexmap::IndexMap;

use super::play::{Step, Steps, Task};
use super::template::Template;
use super::{Scope, suggest, to_text, unknown};
use crate::model::Error;

/// By key, in the order in which they run. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Handlers(Arc<IndexMap<String, Arc<Task>>>);

impl Task {
    /// The same for the copies that a role brings each time that it is used, which are one handler.
    pub fn handler_key(&self) -> String {
        format!("{} {}", self.location, self.name)
    }

    fn is_called(&self, notified: &str, name: &str) -> bool {
        name == notified || self.role_name().is_some_and(|role| notified.split_once(" : ") == Some((role, name)))
    }
}

impl Handlers {
    pub fn extend(&mut self, handlers: impl IntoIterator<Item = Arc<Task>>) {
        for handler in handlers {
            let (all, key) = (Arc::make_mut(&mut self.0), handler.handler_key());
            all.shift_remove(&key);
            all.insert(key, handler);
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Task>> {
        self.0.values()
    }

    pub fn steps(&self) -> Steps {
        self.iter().cloned().map(Step::Task).collect()
    }

    /// Whether a notification is spelt like a handler's name, and so reaches it whatever the two render to.
    pub fn spelt_like<'a>(&self, notified: &'a Template) -> Option<&'a str> {
        notified.as_written().filter(|name| self.iter().any(|handler| handler.name == *name))
    }

    /// One handler of that name, and all that listen to it. `scope` is for names that are templates.
    pub fn answering(&self, notified: &str, scope: impl Fn(&Task) -> Option<Scope>) -> Result<Vec<&Arc<Task>>, Error> {
        let is_named = |handler: &&Arc<Task>| {
            let rendered = || handler.title.as_ref().and_then(|title| scope(handler)?.render(title).ok()?);
            handler.is_called(notified, &handler.name)
                || rendered().is_some_and(|name| handler.is_called(notified, &to_text(&name)))
        };
        // The file loaded last wins, and within it the first of that name.
        let named = self.iter().rev().filter(is_named).reduce(|best, earlier| {
            let (at, before) = (&best.location, &earlier.location);
            if before.file == at.file && before.line < at.line { earlier } else { best }
        });
        let listening = self.iter().filter(|handler| handler.listen.iter().any(|topic| topic == notified));
        let all: Vec<_> = named.into_iter().chain(listening).collect();
        if all.is_empty() {
            let names = self.iter().flat_map(|handler| handler.listen.iter().chain([&handler.name]));
            return Err(suggest(unknown("handler", notified, []), notified, names.map(String::as_str)));
        }
        Ok(all)
    }
}
