//! The functions that templates may call, other than lookups.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use minijinja::value::{Object, ObjectRepr, Rest, ValueOrKwargs};
use minijinja::{Environment, ErrorKind, State, Value, functions};

use super::arguments::{bind, text_or};
use super::context::Context;
use super::missing::Missing;
use super::{Result, collections, invalid, time};
use crate::model::Error;

pub fn register(environment: &mut Environment) {
    environment.add_function("joiner", minijinja_contrib::globals::joiner);
    environment.add_function("namespace", functions::namespace);
    environment.add_function("now", time::now);
    environment.add_function("dict", |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        collections::dict(state, &arguments.into_values())
    });
    environment.add_function("undef", |state: &mut State, arguments: Rest<ValueOrKwargs>| -> Result {
        let [hint] = bind(&arguments.into_values(), ["hint"])?;
        let cause = text_or(hint, "this variable has no default, and must be set")?;
        Ok(Missing::because(&*Context::of(state)?, Error::input(cause)))
    });
    environment.add_function("cycler", |items: Rest<Value>| match items.is_empty() {
        true => Err(invalid("`cycler` needs at least one item")),
        false => Ok(Value::from_object(Cycler { items: items.0, turns: 0.into() })),
    });
}

#[derive(Debug)]
struct Cycler {
    items: Vec<Value>,
    turns: AtomicUsize,
}

impl Cycler {
    fn at(&self, turn: usize) -> Value {
        self.items[turn % self.items.len()].clone()
    }
}

impl Object for Cycler {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        (key.as_str()? == "current").then(|| self.at(self.turns.load(Ordering::Relaxed)))
    }

    fn call_method(self: &Arc<Self>, _: &mut State<'_, '_>, method: &str, _: &[Value]) -> Result {
        match method {
            "next" => Ok(self.at(self.turns.fetch_add(1, Ordering::Relaxed))),
            "reset" => {
                self.turns.store(0, Ordering::Relaxed);
                Ok(().into())
            }
            _ => Err(ErrorKind::UnknownMethod.into()),
        }
    }
}
