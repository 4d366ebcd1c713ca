//! `include`, `import` and `extends`. minijinja would compile those files in its own dialect, so ours are spliced in.
//!
//! A file's name is an expression. A render that reaches one that is not spliced in yet stops, and starts again with it.

use std::collections::HashMap;
use std::fmt;

use minijinja::machinery::{Instruction, Instructions};
use minijinja::{Environment, ErrorKind, Value};

use super::compile::{Dialect, Program, UNCACHED, jump_target, program};
use super::context::Context;
use super::missing::{required, text};
use super::{Result, carried, describe, invalid, line, raise, raise_on_line};
use crate::playbook::limits::{MAX_EVALUATIONS, MAX_IMPORT_DEPTH, MAX_INCLUDES};
use crate::playbook::python::spread;

const WANT: &str = "<want>";

/// The positions of the statements that lead to an instruction, and which of its files each chose.
type Site = Vec<u32>;

#[derive(Debug)]
struct Wanted {
    site: Site,
    name: Value,
    is_optional: bool,
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the template {}", self.name)
    }
}

impl std::error::Error for Wanted {}

pub fn register(environment: &mut Environment) {
    environment.add_filter(WANT, |name: Value, site: Site, is_optional: bool| -> Result {
        let wanted = Wanted { site, name: required(&name)?, is_optional };
        Err(minijinja::Error::from(ErrorKind::TemplateNotFound).with_source(wanted))
    });
}

pub fn is_link(instruction: &Instruction) -> bool {
    matches!(instruction, Instruction::Include(_) | Instruction::LoadBlocks | Instruction::CallBlock(_))
}

/// By site, each name that it has asked for, with its template unless that is missing.
type Files = HashMap<Site, Vec<(Value, Option<&'static Program>)>>;

pub fn run<T>(top: &Program, context: &Context, execute: impl Fn(&Instructions<'static>) -> Result<T>) -> Result<T> {
    let mut files = Files::new();
    for _ in 0..=MAX_INCLUDES {
        let mut linker = Linker { files: &files, out: Instructions::new("", ""), length: 0, line: 1 };
        linker.splice(&top.instructions, &[top], None, &[])?;
        let error = match execute(&linker.out) {
            Ok(result) => return Ok(result),
            Err(error) => error,
        };
        let Some(wanted) = carried::<Wanted>(&error) else { return Err(error) };
        let found = load(context, wanted).map_err(|failure| raise_on_line(describe(&failure), line(&error)))?;
        files.entry(wanted.site.clone()).or_default().push((wanted.name.clone(), found));
    }
    Err(invalid(format!("the template includes more than {MAX_INCLUDES} files")))
}

/// A list stands for the first of its files that exists.
fn load(context: &Context, wanted: &Wanted) -> Result<Option<&'static Program>> {
    let layers = &context.scope.layers;
    let names = spread(wanted.name.clone()).iter().map(text).collect::<Result<Vec<_>>>()?;
    let beside = |name: &String| context.folder.as_ref().map(|folder| format!("{folder}/{name}"));
    let mut names = names.iter().flat_map(|name| [name.clone()].into_iter().chain(beside(name)));
    let name = match names.find(|name| layers.candidates("templates", name).iter().any(|place| place.is_file())) {
        Some(name) => name,
        None if wanted.is_optional => return Ok(None),
        None => return Err(invalid(format!("there is no template `{}`", wanted.name))),
    };
    let file = layers.read_file("templates", &name).map_err(raise)?;
    if file.is_vaulted {
        return Err(invalid(format!("`{name}` is vaulted, so it cannot be included; use the `template` lookup")));
    }
    let compiled = program(file.text().map_err(raise)?, Dialect::File);
    compiled.map(Some).map_err(|error| raise(describe(&error).at(&file.location(line(&error)))))
}

struct Linker<'a> {
    files: &'a Files,
    out: Instructions<'static>,
    length: u32,
    /// Of the outermost template, which is the one that errors name.
    line: u16,
}

impl Linker<'_> {
    fn add(&mut self, instructions: impl IntoIterator<Item = Instruction<'static>>) {
        for instruction in instructions {
            self.length = self.out.add_with_line(instruction, self.line) + 1;
        }
    }

    fn aim(&mut self, jump: u32, to: u32) {
        self.out.get_mut(jump).and_then(jump_target).into_iter().for_each(|target| *target = to);
    }

    /// `heirs` is the template and those that extend it, youngest first. `block` is the block that `code` is the body
    /// of, with the index of its template.
    fn splice(
        &mut self,
        code: &Instructions<'static>,
        heirs: &[&Program],
        block: Option<(&str, usize)>,
        site: &[u32],
    ) -> Result<()> {
        use Instruction::*;
        if site.len() > 2 * MAX_IMPORT_DEPTH || self.length as usize > MAX_EVALUATIONS {
            return Err(invalid(format!(
                "included templates are too large, or nest more than {MAX_IMPORT_DEPTH} deep"
            )));
        }
        let (mut positions, mut jumps, mut parent, mut is_opening) = (Vec::new(), Vec::new(), None, block.is_none());
        for (position, instruction) in (0..).map_while(|position| Some((position, code.get(position)?))) {
            positions.push(self.length);
            if site.is_empty() {
                self.line = code.get_line(position).and_then(|line| line.try_into().ok()).unwrap_or(u16::MAX);
            }
            let below = |choice: u32| [site, &[position, choice]].concat();
            let known = self.files.get(&below(0)).map_or(&[][..], Vec::as_slice);
            let want = |is_optional: bool| {
                [LoadConst(below(0).into()), LoadConst(is_optional.into()), ApplyFilter(WANT, Some(3), UNCACHED)]
            };
            match *instruction {
                Include(is_optional) => {
                    let mut exits = Vec::new();
                    for (choice, (name, file)) in (0..).zip(known) {
                        self.add([DupTop, LoadConst(name.clone()), Eq, JumpIfFalse(0), DiscardTop]);
                        let otherwise = self.length - 2;
                        file.map(|file| self.splice(&file.instructions, &[file], None, &below(choice))).transpose()?;
                        exits.push(self.length);
                        self.add([Jump(0)]);
                        self.aim(otherwise, self.length);
                    }
                    self.add(want(is_optional));
                    exits.into_iter().for_each(|exit| self.aim(exit, self.length));
                }
                LoadBlocks if !is_opening || parent.is_some() => {
                    return Err(invalid("`extends` must be the template's first statement"));
                }
                LoadBlocks => match known {
                    [(_, Some(file))] => {
                        parent = Some((*file, below(0)));
                        self.add([DiscardTop].into_iter().chain(begin_capture()?));
                    }
                    _ => {
                        self.add(want(false));
                        break;
                    }
                },
                CallBlock(_) if parent.is_some() => {}
                CallBlock(name) => self.block(name, heirs, 0, &below(0))?,
                FastSuper => {
                    let (name, owner) = block.ok_or_else(|| invalid("`super()` is outside a block"))?;
                    self.block(name, heirs, owner + 1, &below(0))?;
                }
                _ => {
                    let mut instruction = instruction.clone();
                    // Each file numbers its own filters.
                    if let ApplyFilter(.., slot) | PerformTest(.., slot) = &mut instruction {
                        *slot = UNCACHED;
                    }
                    jumps.extend(jump_target(&mut instruction).map(|target| (self.length, *target)));
                    is_opening &= jumps.is_empty() && !matches!(instruction, BeginCapture(_));
                    self.add([instruction]);
                }
            }
        }
        for (jump, target) in jumps {
            self.aim(jump, positions.get(target as usize).copied().unwrap_or(self.length));
        }
        let Some((parent, site)) = parent else { return Ok(()) };
        self.add([EndCapture, DiscardTop]);
        self.splice(&parent.instructions, &[heirs, &[parent]].concat(), None, &site)
    }

    fn block(&mut self, name: &str, heirs: &[&Program], from: usize, site: &[u32]) -> Result<()> {
        let found = heirs.iter().enumerate().skip(from).find_map(|(owner, heir)| Some((owner, heir.blocks.get(name)?)));
        let (owner, code) = found.ok_or_else(|| invalid(format!("no parent template has the block `{name}`")))?;
        self.add([Instruction::PushWith]);
        self.splice(code, heirs, Some((name, owner)), site)?;
        self.add([Instruction::PopFrame]);
        Ok(())
    }
}

/// minijinja does not export the type of this instruction's argument.
fn begin_capture() -> Result<Option<Instruction<'static>>> {
    Ok(program("{% set _ %}{% endset %}", Dialect::File)?.instructions.get(0).cloned())
}
