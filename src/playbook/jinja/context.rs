//! One render's view of the variables. A value is only evaluated when a template reaches it.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use minijinja::value::{Enumerator, Object, ObjectRepr};
use minijinja::{ErrorKind, State, Value};

use super::compile::{Dialect, program};
use super::library::ENVIRONMENT;
use super::missing::{Missing, Omit};
use super::{Result, describe, invalid, line, mutable, raise};
use crate::formats::vaulted;
use crate::model::{Error, Location};
use crate::playbook::files::{Place, SourceFile};
use crate::playbook::limits::{MAX_EVALUATIONS, MAX_VARIABLE_DEPTH};
use crate::playbook::scope::{RenderError, Scope};
use crate::playbook::template::{Shape, Template, Var};

/// The name under which filters find the context. No template can spell it.
const OWN_NAME: &str = " context";

#[derive(Clone)]
pub struct Context {
    pub(super) scope: Scope,
    /// How many variables led here.
    depth: usize,
    /// Of the template file that is being rendered.
    pub(super) folder: Option<Arc<str>>,
    render: Arc<Render>,
    /// Weak, since the values in it may hold this context.
    memo: Weak<Memo>,
}

/// What the variables of one scope have rendered to, so that a loop does not render them in each round. The depth is
/// part of the key, or a list that holds itself would never reach the limit. Each template is kept for its address.
type Memo = Mutex<HashMap<(usize, usize), (Template, Value)>>;

#[derive(Default)]
struct Render {
    /// Kept apart from minijinja's errors, so that no filter or `default` can swallow it.
    aborted: OnceLock<RenderError>,
    evaluations: AtomicUsize,
}

impl Context {
    pub fn run<T>(
        scope: &Scope,
        location: Option<&Location>,
        work: impl FnOnce(&Self) -> Result<T>,
    ) -> std::result::Result<T, RenderError> {
        let (scope, memo) = (scope.clone(), Arc::default());
        let context = Self { scope, depth: 0, folder: None, render: Arc::default(), memo: Arc::downgrade(&memo) };
        let result = work(&context).map_err(|error| describe(&error).into());
        match (context.render.aborted.get().cloned().map_or(result, Err), location) {
            (Err(RenderError::Failed(error)), Some(location)) => Err(error.at(location).into()),
            (result, _) => result,
        }
    }

    pub(super) fn of(state: &State) -> Result<Arc<Self>> {
        state.lookup(OWN_NAME).and_then(|value| value.downcast_object()).ok_or_else(|| invalid("no variables"))
    }

    /// The same render with other variables, which it remembers for as long as the caller keeps the memo.
    fn in_scope(&self, scope: Scope) -> (Self, Arc<Memo>) {
        let memo = Arc::default();
        (Self { scope, memo: Arc::downgrade(&memo), ..self.clone() }, memo)
    }

    /// For the `template` lookup, which takes the stack of several variables.
    pub(super) fn print_looked_up(&self, file: &SourceFile, scope: Scope) -> Result<String> {
        const DEPTH: usize = 4;
        if self.depth >= MAX_VARIABLE_DEPTH {
            return Err(invalid(format!("`template` lookups nest more than {} deep", MAX_VARIABLE_DEPTH / DEPTH)));
        }
        self.count_evaluation().map_err(raise)?;
        let (inner, _memo) = self.in_scope(scope);
        Self { depth: self.depth + DEPTH, ..inner }.print_file(file)
    }

    fn count_evaluation(&self) -> crate::model::Result<()> {
        match self.render.evaluations.fetch_add(1, Ordering::Relaxed) < MAX_EVALUATIONS {
            true => Ok(()),
            false => Err(Error::input(format!("the value takes more than {MAX_EVALUATIONS} templates to render"))),
        }
    }

    pub fn print_file(&self, file: &SourceFile) -> Result<String> {
        let inner =
            Self { folder: Some(Place::Disk((*file.name).into()).parent().absolute_name().into()), ..self.clone() };
        let rendered = program(file.text().map_err(raise)?, Dialect::File).and_then(|program| program.print(&inner));
        let text = rendered.map_err(|error| raise(describe(&error).at(&file.location(line(&error)))))?;
        if file.is_vaulted {
            vaulted::remember_file(text.as_bytes());
        }
        Ok(text)
    }

    /// Ends the render. The value that it returns stops minijinja too.
    pub(super) fn abort(&self, error: impl Into<RenderError>) -> Value {
        self.render.aborted.get_or_init(|| error.into());
        Value::from(invalid("the render was abandoned"))
    }

    pub fn variable(&self, name: &str) -> Option<Value> {
        match name {
            "omit" => return Some(Value::from_object(Omit)),
            "hostvars" => return Some(Value::from_object(AllHosts(self.clone()))),
            "vars" if !self.scope.layers.sets(name) => {
                return Some(Value::from_object(OneHost { context: self.clone(), _memo: None }));
            }
            _ => {}
        }
        Some(match self.scope.find(name).transpose()? {
            Ok(Var::Unknown) if name == "ansible_facts" => Value::from_object(SomeFacts(self.clone())),
            Ok(Var::Final(value)) => value,
            Ok(Var::Lazy(template)) if self.depth >= MAX_VARIABLE_DEPTH => self.abort(template.error(format!(
                "`{name}` is defined by itself, or through more than {MAX_VARIABLE_DEPTH} other variables"
            ))),
            Ok(Var::Lazy(template)) => Self { depth: self.depth + 1, ..self.clone() }.resolve(&template),
            Ok(Var::Unknown) => self.abort(RenderError::Unknown),
            Err(error) => self.abort(error),
        })
    }

    pub(super) fn variable_or_missing(&self, name: &str) -> Value {
        self.variable(name).unwrap_or_else(|| Missing::variable(self, name))
    }

    pub fn resolve(&self, template: &Template) -> Value {
        if let Some(constant) = template.constant() {
            return constant.clone();
        }
        if let Some(error) = self.render.aborted.get() {
            return self.abort(error.clone());
        }
        if let Shape::Locked(error) = template.shape() {
            return self.abort(error.clone());
        }
        let Shape::Source(source) = template.shape() else {
            return Value::from_object(Unrendered { template: template.clone(), context: self.clone() });
        };
        if let Err(error) = self.count_evaluation() {
            return self.abort(error);
        }
        let Some(memo) = self.memo.upgrade().filter(|_| self.depth > 0) else { return self.evaluate(template, source) };
        let (key, memo) = ((template.address(), self.depth), || memo.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some((_, value)) = memo().get(&key) {
            return value.clone();
        }
        let (value, may_change) = mutable::watching(|| self.evaluate(template, source));
        if !may_change || value.as_object().is_none() {
            memo().insert(key, (template.clone(), value.clone()));
        }
        value
    }

    fn evaluate(&self, template: &Template, source: &str) -> Value {
        match program(source, Dialect::Value).and_then(|program| program.evaluate(self)) {
            Ok(value) if template.is_secret() && value.as_str().is_some() => {
                vaulted::remember(value.as_str().unwrap_or_default());
                value
            }
            Ok(value) => Missing::locate(value, template.location()),
            // What refers to something undefined is itself undefined, so `default` still applies to it.
            Err(error) if error.kind() == ErrorKind::UndefinedError => {
                Missing::locate(Missing::behind(self, &error), template.location())
            }
            Err(error) => self.abort(describe(&error).at(template.location())),
        }
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Context")
    }
}

impl Object for Context {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.get_value_by_str(key.as_str()?)
    }

    fn get_value_by_str(self: &Arc<Self>, name: &str) -> Option<Value> {
        if name == OWN_NAME {
            return Some(Value::from_dyn_object(self.clone()));
        }
        let global = || ENVIRONMENT.globals().find(|(global, _)| *global == name).map(|(_, value)| value);
        Some(self.variable(name).or_else(global).unwrap_or_else(|| Missing::variable(self, name)))
    }
}

/// A list or map with templates in it.
#[derive(Debug)]
struct Unrendered {
    template: Template,
    context: Context,
}

impl Object for Unrendered {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if matches!(self.template.shape(), Shape::Map(_)) { ObjectRepr::Map } else { ObjectRepr::Seq }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(self.context.resolve(match self.template.shape() {
            Shape::Map(entries) => &entries.get(key)?.value,
            _ => self.template.one_or_many().get(key.as_usize()?)?,
        }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        match self.template.shape() {
            Shape::Map(entries) => Enumerator::Values(entries.keys().cloned().collect()),
            _ => Enumerator::Seq(self.template.one_or_many().len()),
        }
    }
}

/// `hostvars`.
#[derive(Debug)]
struct AllHosts(Context);

impl Object for AllHosts {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let (context, memo) = self.0.in_scope(Scope::new(self.0.scope.layers.of_host(key.as_str()?)?));
        Some(Value::from_object(OneHost { context, _memo: Some(memo) }))
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.0.scope.layers.host_names().map(Value::from).collect())
    }
}

/// `ansible_facts`, while only an apply will know them all.
#[derive(Debug)]
struct SomeFacts(Context);

impl Object for SomeFacts {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match self.0.scope.layers.facts().part(key.as_str()?)? {
            Var::Final(value) => value,
            _ => self.0.abort(RenderError::Unknown),
        })
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.0.abort(RenderError::Unknown);
        Enumerator::Empty
    }
}

/// `hostvars[host]`, and `vars`.
#[derive(Debug)]
struct OneHost {
    context: Context,
    _memo: Option<Arc<Memo>>,
}

impl Object for OneHost {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        // Templates ask `hostvars[host].ansible_host is defined` to learn whether the inventory sets it.
        let is_implied = |name: &&str| *name == "ansible_host" && !self.context.scope.layers.sets(name);
        self.context.variable(key.as_str().filter(|name| !is_implied(name))?)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.context.scope.names().into_iter().map(Value::from).collect())
    }
}
