//! Parses the commands of a POSIX or bash script.

use super::syntax::{Command, Part, Word};

const MOST_NESTING: usize = 60;
const CLOSING_WORDS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];
/// Longest first.
const REDIRECTIONS: [&str; 12] = ["<<<", "<<-", "&>>", "<<", ">>", "<&", ">&", "<>", ">|", "&>", "<", ">"];

pub struct Parser<'a> {
    pub bytes: &'a [u8],
    pub at: usize,
    pub line: usize,
    depth: usize,
    /// The words that end the here-documents which start after this line.
    documents: Vec<String>,
}

/// Fails with the line that cannot be read.
pub fn parse(bytes: &[u8]) -> Result<Command, usize> {
    let mut parser = Parser { bytes, at: 0, line: 1, depth: 0, documents: Vec::new() };
    parser.list().filter(|_| parser.peek().is_none()).ok_or(parser.line)
}

pub fn ends_word(byte: u8) -> bool {
    b" \t\n;&|()<>".contains(&byte)
}

impl Parser<'_> {
    pub fn rest(&self) -> &[u8] {
        self.bytes.get(self.at..).unwrap_or_default()
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    pub fn take(&mut self) -> Option<u8> {
        let byte = self.peek()?;
        self.at += 1;
        self.line += usize::from(byte == b'\n');
        Some(byte)
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_there = self.rest().starts_with(text.as_bytes());
        if is_there {
            self.at += text.len();
            self.line += usize::from(text.ends_with('\n'));
        }
        is_there
    }

    pub fn take_while(&mut self, accept: impl Fn(u8) -> bool) -> &[u8] {
        let start = self.at;
        while self.peek().is_some_and(&accept) {
            self.take();
        }
        &self.bytes[start..self.at]
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let parsed = if self.depth > MOST_NESTING { None } else { parse(self) };
        self.depth -= 1;
        parsed
    }

    /// The commands of text that stood between backquotes.
    pub fn backquoted(&self, bytes: &[u8]) -> Option<Command> {
        Parser { bytes, at: 0, documents: Vec::new(), ..*self }.nested(Parser::list)
    }

    fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.peek() == Some(b'#') {
            self.take_while(|byte| byte != b'\n');
        }
    }

    fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            for end in std::mem::take(&mut self.documents) {
                while self.take_while(|byte| byte != b'\n').trim_ascii() != end.as_bytes() && self.eat("\n") {}
                self.eat("\n");
            }
            self.skip_blanks();
        }
    }

    fn is_at(&self, keyword: &str) -> bool {
        self.rest().strip_prefix(keyword.as_bytes()).is_some_and(|rest| rest.first().is_none_or(|&it| ends_word(it)))
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.skip_blanks();
        self.is_at(keyword) && self.eat(keyword)
    }

    pub fn list(&mut self) -> Option<Command> {
        let mut commands = Vec::new();
        loop {
            self.skip_lines();
            if matches!(self.peek(), None | Some(b')' | b';')) || CLOSING_WORDS.iter().any(|word| self.is_at(word)) {
                return Some(Command::List(commands));
            }
            let command = self.chain()?;
            commands.push(if self.eat("&") { Command::Subshell(command.into()) } else { command });
            if !self.rest().starts_with(b";;") && !self.rest().starts_with(b";&") {
                self.eat(";");
            }
        }
    }

    fn list_until(&mut self, keyword: &str) -> Option<Box<Command>> {
        self.list().filter(|_| self.keyword(keyword)).map(Box::new)
    }

    fn chain(&mut self) -> Option<Command> {
        let (first, mut rest) = (self.pipeline()?, Vec::new());
        while let Some(operator) = ["&&", "||"].into_iter().find(|operator| self.eat(operator)) {
            self.skip_lines();
            rest.push((operator == "&&", self.pipeline()?));
        }
        Some(if rest.is_empty() { first } else { Command::Chain(first.into(), rest) })
    }

    fn pipeline(&mut self) -> Option<Command> {
        let is_negated = self.keyword("!");
        let mut stages = vec![self.nested(Self::command)?];
        while !self.rest().starts_with(b"||") && (self.eat("|&") || self.eat("|")) {
            self.skip_lines();
            stages.push(self.nested(Self::command)?);
        }
        let pipeline = match stages.len() {
            1 => stages.pop()?,
            _ => Command::List(stages.into_iter().map(|stage| Command::Subshell(stage.into())).collect()),
        };
        Some(if is_negated { Command::Not(pipeline.into()) } else { pipeline })
    }

    fn command(&mut self) -> Option<Command> {
        self.skip_blanks();
        let line = self.line;
        let opening = ["if", "while", "until", "for", "case", "{", "function"].into_iter().find(|it| self.keyword(it));
        let command = match opening {
            Some("if") => self.conditional()?,
            Some("while") => Command::While { condition: self.list_until("do")?, body: self.list_until("done")? },
            Some("until") => {
                let condition = Command::Not(self.list_until("do")?).into();
                Command::While { condition, body: self.list_until("done")? }
            }
            Some("for") => self.for_loop()?,
            Some("case") => self.case()?,
            Some("{") => *self.list_until("}")?,
            Some(_) => {
                self.skip_blanks();
                let name = self.word()?;
                self.function(&name)?
            }
            None if self.rest().starts_with(b"((") => Command::Simple { line, words: vec![self.parenthesised()?] },
            None if self.eat("(") => Command::Subshell(self.list().filter(|_| self.eat(")"))?.into()),
            None if self.is_at("[[") => Command::Simple { line, words: self.extended_test()? },
            None => return self.simple(),
        };
        while self.redirection()? {}
        Some(command)
    }

    fn conditional(&mut self) -> Option<Command> {
        let (condition, then) = (self.list_until("then")?, self.list()?.into());
        let otherwise = if self.keyword("elif") {
            self.nested(Self::conditional)?.into()
        } else {
            self.keyword("else");
            self.list_until("fi")?
        };
        Some(Command::If { condition, then, otherwise })
    }

    fn for_loop(&mut self) -> Option<Command> {
        self.skip_blanks();
        let variable = if self.peek() == Some(b'(') { self.parenthesised()? } else { self.word()? };
        // `in` and its words read as a command.
        self.eat(";");
        self.list_until("do")?;
        Some(Command::For { variable: variable.bare().unwrap_or_default().to_owned(), body: self.list_until("done")? })
    }

    fn case(&mut self) -> Option<Command> {
        self.skip_blanks();
        let (subject, mut arms) = (self.word()?, Vec::new());
        self.skip_lines();
        self.keyword("in").then_some(())?;
        loop {
            self.skip_lines();
            if self.keyword("esac") {
                return Some(Command::Case { subject, arms });
            }
            self.eat("(");
            let mut patterns = Vec::new();
            while patterns.is_empty() || self.eat("|") {
                self.skip_blanks();
                patterns.push(self.word()?);
                self.skip_blanks();
            }
            self.eat(")").then_some(())?;
            arms.push((patterns, self.list()?));
            self.eat(";;");
        }
    }

    fn function(&mut self, name: &Word) -> Option<Command> {
        self.skip_blanks();
        if self.eat("(") {
            self.skip_blanks();
            self.eat(")").then_some(())?;
        }
        self.skip_lines();
        Some(Command::Function { name: name.bare()?.to_owned(), body: self.nested(Self::command)?.into() })
    }

    /// Within `[[ ]]` the shell's operators are words, and make the test one whose result is not known.
    fn extended_test(&mut self) -> Option<Vec<Word>> {
        let mut words: Vec<Word> = Vec::new();
        while words.last().is_none_or(|word| word.bare() != Some("]]")) {
            self.skip_lines();
            words.push(match ends_word(self.peek()?) {
                true => self.take().map(|_| Word(vec![Part::Unknown]))?,
                false => self.word()?,
            });
        }
        Some(words)
    }

    fn simple(&mut self) -> Option<Command> {
        let (start, line, mut words) = (self.at, self.line, Vec::new());
        loop {
            while self.redirection()? {}
            match (self.peek(), words.as_slice()) {
                (Some(b'('), [name]) => return self.function(name),
                (Some(b'<' | b'>'), _) => words.push(self.process_substitution()?),
                (Some(byte), _) if !ends_word(byte) => words.push(self.word()?),
                _ => return (self.at > start).then_some(Command::Simple { line, words }),
            }
        }
    }

    fn process_substitution(&mut self) -> Option<Word> {
        self.take();
        self.parenthesised()
    }

    /// Passes over a redirection, and says whether there was one.
    fn redirection(&mut self) -> Option<bool> {
        self.skip_blanks();
        let digits = self.rest().iter().take(2).take_while(|byte| byte.is_ascii_digit()).count();
        let rest = &self.rest()[digits..];
        let operator = REDIRECTIONS.into_iter().find(|operator| rest.starts_with(operator.as_bytes()));
        let Some(operator) = operator.filter(|_| rest.get(1) != Some(&b'(')) else { return Some(false) };
        self.at += digits + operator.len();
        self.skip_blanks();
        let target = if matches!(self.peek()?, b'<' | b'>') { self.process_substitution()? } else { self.word()? };
        if matches!(operator, "<<" | "<<-") {
            let texts = target.0.iter().map(|part| if let Part::Literal(it) = part { it.text.as_str() } else { "" });
            self.documents.push(texts.collect());
        }
        Some(true)
    }
}
