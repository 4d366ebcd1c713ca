//! `loop`, the `with_*` forms and `loop_control`.

use super::Loader;
use super::keywords::Fields;
use crate::model::Result;
use crate::playbook::play::{Loop, LoopKind};
use crate::playbook::template::Template;

const LOOPS: [(&str, LoopKind); 24] = [
    ("loop", LoopKind::Loop),
    ("with_list", LoopKind::List),
    ("with_items", LoopKind::Items),
    ("with_dict", LoopKind::Dict),
    ("with_fileglob", LoopKind::Lookup("fileglob")),
    ("with_first_found", LoopKind::Lookup("first_found")),
    ("with_inventory_hostnames", LoopKind::Lookup("inventory_hostnames")),
    ("with_nested", LoopKind::Lookup("nested")),
    ("with_sequence", LoopKind::Lookup("sequence")),
    ("with_subelements", LoopKind::Lookup("subelements")),
    ("with_together", LoopKind::Lookup("together")),
    ("with_csvfile", LoopKind::Lookup("csvfile")),
    ("with_env", LoopKind::Lookup("env")),
    ("with_file", LoopKind::Lookup("file")),
    ("with_flattened", LoopKind::Lookup("flattened")),
    ("with_indexed_items", LoopKind::Lookup("indexed_items")),
    ("with_ini", LoopKind::Lookup("ini")),
    ("with_lines", LoopKind::Lookup("lines")),
    ("with_pipe", LoopKind::Lookup("pipe")),
    ("with_random_choice", LoopKind::Lookup("random_choice")),
    ("with_template", LoopKind::Lookup("template")),
    ("with_unvault", LoopKind::Lookup("unvault")),
    ("with_varnames", LoopKind::Lookup("varnames")),
    ("with_vars", LoopKind::Lookup("vars")),
];

impl Loader {
    pub(super) fn looping(&mut self, fields: &mut Fields) -> Result<Option<Loop>> {
        let mut loops: Vec<_> =
            LOOPS.iter().filter_map(|(key, kind)| Some((*kind, self.template(fields, key)?))).collect();
        let control = fields.take("loop_control").unwrap_or_else(|| Template::scalar((), &fields.location));
        let mut control = Fields::new(&control, "`loop_control`")?;
        let index_var = control.take_name("index_var");
        let [var, label, pause] = ["loop_var", "label", "pause"].map(|key| self.template(&mut control, key));
        let [extended, has_all_items] = ["extended", "extended_allitems"].map(|key| control.take_bool(key));
        let break_when = self.conditions(&mut control, "break_when");
        self.refuse_rest(control);
        let Some((kind, over)) = loops.pop() else { return Ok(None) };
        if !loops.is_empty() {
            return Err(over.error("the task has more than one loop"));
        }
        Ok(Some(Loop {
            var: var.unwrap_or_else(|| Template::scalar("item", over.location())),
            index_var: index_var?,
            label,
            pause,
            break_when,
            extended: extended?.unwrap_or(false).then_some(has_all_items?.unwrap_or(true)),
            kind,
            over,
            folder: "files",
        }))
    }
}
