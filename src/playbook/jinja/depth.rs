//! Refuses a template that would overflow the stack of minijinja's parser or compiler, which both recurse.

use minijinja::machinery::{Token, tokenize};
use minijinja::syntax::SyntaxConfig;

use super::{Result, raise_on_line};
use crate::model::Error;
use crate::playbook::limits::{MAX_BRANCHES, MAX_OPERATORS, MAX_TEMPLATE_NESTING};

pub fn check(source: &str, is_expression: bool, syntax: &SyntaxConfig) -> Result<()> {
    use Token::*;
    let (mut operators, mut brackets, mut starts_statement) = (0, 0usize, false);
    // For each open statement, its `elif` branches so far.
    let mut open: Vec<usize> = Vec::new();
    for (token, span) in tokenize(source, is_expression, syntax.clone()).map_while(Result::ok) {
        match token {
            VariableStart | BlockStart => operators = 0,
            Ident("if" | "for" | "with" | "macro" | "call" | "filter" | "block") if starts_statement => open.push(0),
            Ident("endif" | "endfor" | "endwith" | "endmacro" | "endcall" | "endfilter" | "endblock") => _ = open.pop(),
            Ident("elif") => open.iter_mut().rev().take(1).for_each(|branches| *branches += 1),
            Ident("and" | "or" | "if" | "is" | "in" | "not") => operators += 1,
            Plus | Minus | Mul | Div | FloorDiv | Pow | Mod | Dot | Tilde | Pipe => operators += 1,
            BracketOpen | ParenOpen | BraceOpen => (operators, brackets) = (operators + 1, brackets + 1),
            BracketClose | ParenClose | BraceClose => brackets = brackets.saturating_sub(1),
            _ => {}
        }
        starts_statement = matches!(token, BlockStart);
        let counts = [
            (operators, MAX_OPERATORS, "operators in one expression"),
            (brackets + open.len(), MAX_TEMPLATE_NESTING, "levels of nesting"),
            (open.iter().sum(), MAX_BRANCHES, "`elif` branches"),
        ];
        if let Some((_, limit, what)) = counts.into_iter().find(|(count, limit, _)| count > limit) {
            let error = Error::input(format!("the template has more than {limit} {what}"));
            return Err(raise_on_line(error.hint("move parts of it into variables"), span.start_line.into()));
        }
    }
    Ok(())
}
