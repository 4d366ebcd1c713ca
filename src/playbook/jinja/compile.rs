//! Compiles each distinct template once, and swaps minijinja's instructions for Ansible's where the two differ.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, PoisonError, RwLock};

use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions, Token, ast};
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Value};

use super::context::Context;
use super::library::{self, ENVIRONMENT, Printed};
use super::{Result, budget, depth, derived, describe, invalid, line, link, mutable, operators, raise_on_line};
use crate::model::{self, Location};

pub const UNCACHED: u8 = !0;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// A string in YAML, which keeps the type of a lone expression.
    Value,
    /// A condition, without braces.
    Expression,
    File,
}

pub struct Program {
    pub(super) instructions: Instructions<'static>,
    pub(super) blocks: BTreeMap<&'static str, Instructions<'static>>,
    /// Whether it has blocks or names other templates.
    has_links: bool,
    /// The name, if the whole template is `{{ name }}`.
    bare_name: Option<&'static str>,
    trailing_newlines: usize,
}

pub fn compile(source: &str, dialect: Dialect, location: &Location) -> model::Result<&'static Program> {
    program(source, dialect).map_err(|error| describe(&error).at(location))
}

/// Programs are never freed: their number is bounded by the user's files.
pub fn program(source: &str, dialect: Dialect) -> Result<&'static Program> {
    type Compiled = std::result::Result<&'static Program, (model::Error, usize)>;
    static CACHES: LazyLock<[RwLock<HashMap<String, Compiled>>; 3]> = LazyLock::new(Default::default);
    let cache = &CACHES[dialect as usize];
    let known = cache.read().unwrap_or_else(PoisonError::into_inner).get(source).cloned();
    let compiled = known.unwrap_or_else(|| {
        let compile = || match Program::new(source, dialect) {
            Ok(program) => Ok(&*Box::leak(Box::new(program))),
            Err(error) => Err((describe(&error), line(&error))),
        };
        cache.write().unwrap_or_else(PoisonError::into_inner).entry(source.to_owned()).or_insert_with(compile).clone()
    });
    compiled.map_err(|(error, line)| raise_on_line(error, line))
}

impl Program {
    fn new(source: &str, dialect: Dialect) -> Result<Self> {
        let (source, syntax) = apply_header(source.replace("\r\n", "\n"))?;
        let source = if dialect == Dialect::Value { keep_backslashes(&source, &syntax) } else { source };
        depth::check(&source, dialect == Dialect::Expression, &syntax)?;
        let source: &'static str = source.leak();
        let mut generator = CodeGenerator::new("", source);
        if dialect == Dialect::Expression {
            generator.compile_expr(&machinery::parse_expr(source)?);
        } else {
            let tree = machinery::parse(source, "", syntax)?;
            match lone_expression(&tree).filter(|_| dialect == Dialect::Value) {
                Some(expression) => generator.compile_expr(expression),
                None => generator.compile_stmt(&tree),
            }
        }
        let (original, blocks) = generator.finish();
        let bare_name = match (original.get(0), original.get(1)) {
            (Some(Instruction::Lookup(name)), None) => Some(*name),
            _ => None,
        };
        let blocks = blocks.iter().map(|(name, block)| Ok((*name, adapt(block)?))).collect::<Result<_>>()?;
        let has_links = (0..).map_while(|position| original.get(position)).any(link::is_link);
        Ok(Self {
            instructions: adapt(&original)?,
            blocks,
            has_links,
            bare_name,
            trailing_newlines: trailing_newlines(source),
        })
    }

    /// Keeps the type of a value that is all that the template prints.
    pub fn evaluate(&self, context: &Context) -> Result {
        let value = match self.bare_name {
            Some(name) => context.variable_or_missing(name),
            None => match self.execute(context)? {
                (Some(value), _) => value,
                (None, text) if text.is_empty() => Value::from(()),
                (None, text) => Value::from(text),
            },
        };
        Ok(match value.as_str() {
            Some(text) if self.trailing_newlines > 0 => self.restore_newlines(text.to_owned()).into(),
            _ => value,
        })
    }

    pub fn print(&self, context: &Context) -> Result<String> {
        Ok(self.restore_newlines(self.execute(context)?.1))
    }

    fn execute(&self, context: &Context) -> Result<(Option<Value>, String)> {
        match self.has_links {
            true => link::run(self, context, |linked| Self::run(linked, context)),
            false => Self::run(&self.instructions, context),
        }
    }

    fn run(instructions: &Instructions<'static>, context: &Context) -> Result<(Option<Value>, String)> {
        let (mut text, blocks) = (String::new(), BTreeMap::new());
        let root = Value::from_object(context.clone());
        let mut output = machinery::make_string_output(&mut text);
        let (value, state) = machinery::eval(&ENVIRONMENT, instructions, root, &blocks, &mut output, AutoEscape::None)?;
        budget::check_length(text.len().max(value.as_ref().and_then(Value::as_str).map_or(0, str::len)))?;
        let printed = state.get_extension::<Printed>().filter(|printed| printed.count == 1 && printed.text == text);
        Ok((value.or(printed.map(|printed| printed.value.clone())), text))
    }

    fn restore_newlines(&self, text: String) -> String {
        let lacking = self.trailing_newlines.saturating_sub(trailing_newlines(&text));
        text + &"\n".repeat(lacking)
    }
}

fn trailing_newlines(text: &str) -> usize {
    text.len() - text.trim_end_matches('\n').len()
}

fn lone_expression<'a, 's>(tree: &'a ast::Stmt<'s>) -> Option<&'a ast::Expr<'s>> {
    let ast::Stmt::Template(template) = tree else { return None };
    let [ast::Stmt::EmitExpr(emit)] = template.children.as_slice() else { return None };
    Some(&emit.expr)
}

/// Reads a first line such as `#jinja2: lstrip_blocks: True`.
fn apply_header(source: String) -> Result<(String, SyntaxConfig)> {
    let mut syntax = SyntaxConfig::builder();
    syntax.trim_blocks(true);
    let Some((header, body)) = source.strip_prefix("#jinja2:").and_then(|rest| rest.split_once('\n')) else {
        return Ok((source, syntax.build()?));
    };
    let mut delimiters = ["{%", "%}", "{{", "}}", "{#", "#}"].map(str::to_owned);
    for setting in header.split(',').filter(|setting| !setting.trim().is_empty()) {
        let (name, value) = setting.split_once(':').unwrap_or((setting, ""));
        let (name, value) = (name.trim(), value.trim().trim_matches(['"', '\'']));
        let delimiter = ["block_start", "block_end", "variable_start", "variable_end", "comment_start", "comment_end"]
            .iter()
            .position(|known| name.strip_suffix("_string") == Some(known));
        match (name, value.to_lowercase().parse(), delimiter) {
            ("trim_blocks", Ok(on), _) => _ = syntax.trim_blocks(on),
            ("lstrip_blocks", Ok(on), _) => _ = syntax.lstrip_blocks(on),
            (_, _, Some(index)) => value.clone_into(&mut delimiters[index]),
            _ => return Err(invalid(format!("`{}` in the #jinja2 line is not supported", setting.trim()))),
        }
    }
    let [block_start, block_end, variable_start, variable_end, comment_start, comment_end] = delimiters;
    // A comment of one line stands in for the header, so that errors have the right line.
    let source = match syntax.build()?.trim_blocks() {
        true => format!("{comment_start} {comment_end}\n{body}"),
        false => format!("{comment_start}\n{comment_end}{body}"),
    };
    syntax.block_delimiters(block_start, block_end).variable_delimiters(variable_start, variable_end);
    Ok((source, syntax.comment_delimiters(comment_start, comment_end).build()?))
}

/// In a YAML value, a backslash in a string between `{{` and `}}` stands for itself.
fn keep_backslashes(source: &str, syntax: &SyntaxConfig) -> String {
    // The same tokens at the same offsets, but with no escape that the lexer could refuse.
    let masked = source.replace(r"\\", "__").replace(r"\'", "__").replace("\\\"", "__").replace('\\', "_");
    let (mut out, mut copied, mut in_variable) = (String::new(), 0, false);
    for (token, span) in machinery::tokenize(&masked, false, syntax.clone()).map_while(Result::ok) {
        match token {
            Token::VariableStart => in_variable = true,
            Token::VariableEnd => in_variable = false,
            Token::Str(_) if in_variable => {
                let (start, end) = (span.start_offset as usize + 1, (span.end_offset as usize).saturating_sub(1));
                let (Some(before), Some(body)) = (source.get(copied..start), source.get(start..end)) else { continue };
                out += before;
                out += &body.replace('\\', r"\\").replace('\'', r"\'").replace('"', "\\\"");
                copied = end;
            }
            _ => {}
        }
    }
    out + source.get(copied..).unwrap_or_default()
}

fn adapt(original: &Instructions<'static>) -> Result<Instructions<'static>> {
    let mut adapted = Instructions::new("", original.source());
    let (mut new_positions, mut length) = (Vec::new(), 0);
    let mut path = String::new();
    let changes_values = (0..)
        .map_while(|position| original.get(position))
        .any(|it| matches!(it, Instruction::CallMethod(name, _) if mutable::is_changer(name)));
    for (position, instruction) in (0..).map_while(|position| Some((position, original.get(position)?))) {
        path = match instruction {
            Instruction::Lookup(name) => (*name).to_owned(),
            Instruction::GetAttr(name) if !path.is_empty() && path.len() < 200 => format!("{path}.{name}"),
            _ => String::new(),
        };
        let line = original.get_line(position).unwrap_or(1);
        let mut replacement = replace(instruction, &path).map_err(|error| raise_on_line(error, line))?;
        // What an included file sets stays in it, unlike what an imported one sets.
        let statement = || original.source().get(original.get_span(position)?.start_offset as usize..);
        if matches!(instruction, Instruction::Include(_)) && statement().is_some_and(|it| it.starts_with("include")) {
            replacement = vec![Instruction::PushWith, instruction.clone(), Instruction::PopFrame];
        }
        if changes_values {
            thaw(&mut replacement, position.checked_sub(1).and_then(|before| original.get(before)));
        }
        new_positions.push(length);
        for instruction in replacement {
            length = adapted.add_with_line(instruction, u16::try_from(line).unwrap_or(u16::MAX)) + 1;
        }
    }
    for position in 0..length {
        if let Some(target) = adapted.get_mut(position).and_then(jump_target) {
            *target = new_positions.get(*target as usize).copied().unwrap_or(length);
        }
    }
    Ok(adapted)
}

/// Makes each new list or map one that can be changed.
fn thaw(replacement: &mut Vec<Instruction<'static>>, previous: Option<&Instruction>) {
    use Instruction::*;
    let call = |name| ApplyFilter(name, Some(1), UNCACHED);
    let is_new = matches!(previous, Some(ApplyFilter(..) | CallFunction(..) | CallMethod(..) | Add | Slice));
    match replacement.as_slice() {
        [LoadConst(value)] if value.as_object().is_some() && !value.is_kwargs() => {
            replacement.push(call(mutable::THAW))
        }
        [BuildList(Some(_)) | BuildMap(_)] => replacement.push(call(mutable::THAW_TOP)),
        [StoreLocal(_)] if is_new => replacement.insert(0, call(mutable::THAW_TOP)),
        _ => {}
    }
}

pub fn jump_target<'a>(instruction: &'a mut Instruction) -> Option<&'a mut u32> {
    use Instruction::*;
    match instruction {
        Jump(target)
        | JumpIfFalse(target)
        | JumpIfFalseOrPop(target)
        | JumpIfTrueOrPop(target)
        | Iterate(target)
        | BuildMacro(_, target, _) => Some(target),
        _ => None,
    }
}

/// `path` is the `a.b.c` that ends at this instruction, if it is that simple.
fn replace(instruction: &Instruction<'static>, path: &str) -> model::Result<Vec<Instruction<'static>>> {
    use Instruction::*;
    let call = |name, arguments| ApplyFilter(name, Some(arguments), UNCACHED);
    let (require, same) = (|| call(operators::REQUIRE, 1), instruction.clone());
    Ok(match *instruction {
        GetAttr(name) => vec![LoadConst(name.into()), LoadConst(path.into()), call(operators::ITEM, 3)],
        GetItem => vec![LoadConst("".into()), call(operators::ITEM, 3)],
        Slice => vec![
            BuildList(Some(4)),
            call(operators::REQUIRE_SLICED, 1),
            DupTop,
            UnpackList(4),
            same,
            call(derived::SLICED, 2),
        ],
        StringConcat => vec![call("~", 2), call(budget::SIZED, 1)],
        Sub => vec![call("-", 2)],
        Rem => vec![call("%", 2)],
        Lt => vec![call("<", 2)],
        Lte => vec![call("<=", 2)],
        Gt => vec![call(">", 2)],
        Gte => vec![call(">=", 2)],
        Add | Mul => vec![Swap, require(), Swap, require(), same, call(budget::SIZED, 1)],
        Div | IntDiv | Pow | Eq | Ne | In | CompareAndPreserve(_) => {
            vec![Swap, require(), Swap, require(), same]
        }
        PushLoop(_) | FastRecurse => vec![call(budget::LOOP, 1), same],
        EmitRaw(text) if text.len() > budget::SHORT_TEXT => {
            vec![LoadConst(text.len().into()), call(budget::TEXT, 1), DiscardTop, same]
        }
        Not | Neg | JumpIfFalse(_) | JumpIfFalseOrPop(_) | JumpIfTrueOrPop(_) => vec![require(), same],
        ApplyFilter(name, arguments, slot) => vec![ApplyFilter(library::filter_name(name)?, arguments, slot)],
        PerformTest(name, arguments, slot) => vec![PerformTest(library::test_name(name)?, arguments, slot)],
        _ => vec![same],
    })
}
