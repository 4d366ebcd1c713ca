//! The pieces of a Markdown or HTML document.
//!
//! `text`, `code` and `block` take raw text, which then stays text. The others take what those have returned.

use minijinja::HtmlEscape;

use super::plain;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Markup {
    /// GitHub's and GitLab's.
    Markdown,
    Html,
}

/// `page.css` gives each its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Bad,
    Warning,
    Quiet,
}

impl Markup {
    pub fn text(self, raw: &str) -> String {
        match self {
            Self::Markdown => escape_markdown(&plain(raw)),
            Self::Html => escape_html(raw).replace('\n', "<br>"),
        }
    }

    pub fn code(self, raw: &str) -> String {
        let line = |line: &str| match self {
            _ if line.trim().is_empty() => String::new(),
            Self::Markdown => {
                let line = plain(line);
                let fence = fence(&line, 1);
                let pad = if fence.len() > 1 { " " } else { "" };
                format!("{fence}{pad}{line}{pad}{fence}")
            }
            Self::Html => format!("<code>{}</code>", escape_html(line)),
        };
        raw.split('\n').map(line).collect::<Vec<_>>().join("<br>")
    }

    /// Lines shown as they are.
    pub fn block(self, language: &'static str, raw: &str) -> String {
        let raw = raw.trim_end_matches('\n');
        match self {
            Self::Markdown => {
                let lines = plain(raw);
                let fence = fence(&lines, 3);
                format!("{fence}{language}\n{lines}\n{fence}\n\n")
            }
            Self::Html => format!("<pre>{}</pre>\n", escape_html(raw)),
        }
    }

    pub fn toned(self, tone: Tone, content: &str) -> String {
        match (self, tone) {
            (Self::Markdown, Tone::Bad | Tone::Warning) => format!("**{content}**"),
            (Self::Markdown, _) => content.to_owned(),
            (Self::Html, _) => format!("<span class=\"{}\">{content}</span>", format!("{tone:?}").to_lowercase()),
        }
    }

    pub fn heading(self, level: usize, content: &str) -> String {
        match self {
            Self::Markdown => format!("{} {content}\n\n", "#".repeat(level)),
            Self::Html => format!("<h{level}>{content}</h{level}>\n"),
        }
    }

    pub fn paragraph(self, content: &str) -> String {
        match self {
            Self::Markdown => format!("{content}\n\n"),
            Self::Html => format!("<p>{content}</p>\n"),
        }
    }

    pub fn list(self, items: impl IntoIterator<Item = String>) -> String {
        let items = items.into_iter();
        match self {
            Self::Markdown => items.map(|item| format!("- {item}\n")).collect::<String>() + "\n",
            Self::Html => format!("<ul>\n{}</ul>\n", items.map(|it| format!("<li>{it}</li>\n")).collect::<String>()),
        }
    }

    pub fn table(self, titles: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
        let row = |tag: &str, cells: Vec<String>| match self {
            // A bar ends a cell even inside a code span.
            Self::Markdown => {
                cells.iter().map(|cell| format!("| {} ", cell.replace('|', "\\|"))).collect::<String>() + "|\n"
            }
            Self::Html => {
                format!("<tr>{}</tr>\n", cells.iter().map(|it| format!("<{tag}>{it}</{tag}>")).collect::<String>())
            }
        };
        let head = row("th", titles.iter().map(|title| self.text(title)).collect());
        let body: String = rows.into_iter().map(|cells| row("td", cells)).collect();
        match self {
            Self::Markdown => format!("{head}{}|\n{body}\n", "|---".repeat(titles.len())),
            Self::Html => format!("<table>\n<thead>{head}</thead>\n<tbody>\n{body}</tbody>\n</table>\n"),
        }
    }

    /// The whole document. As HTML it needs no other file, and its policy lets it load or run nothing.
    pub fn page(self, title: &str, body: &str) -> String {
        let heading = self.heading(1, &self.text(title));
        match self {
            Self::Markdown => format!("{heading}{}\n", body.trim_end()),
            Self::Html => format!(
                "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
                 <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
                 <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
                 <title>{}</title>\n<style>\n{}</style>\n</head>\n<body>\n{heading}{body}</body>\n</html>\n",
                escape_html(title),
                include_str!("page.css")
            ),
        }
    }
}

/// Also fit for a quoted attribute.
pub fn escape_html(raw: &str) -> String {
    HtmlEscape(&plain(raw)).to_string()
}

fn escape_markdown(text: &str) -> String {
    let text = text.trim();
    // A list or a rule may begin only here.
    let opening = text.len() - text.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    let mut escaped = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        let follows_word = text[..at].ends_with(char::is_alphanumeric);
        match c {
            '\n' => escaped += "<br>",
            '<' => escaped += "&lt;",
            '&' => escaped += "&amp;",
            // The word joiner keeps it from summoning a user of that name.
            '@' if !follows_word => escaped += "@&#8288;",
            '_' if follows_word && text[at + 1..].starts_with(char::is_alphanumeric) => escaped.push(c),
            '\\' | '`' | '*' | '_' | '[' | ']' | '~' | '#' | '$' => escaped.extend(['\\', c]),
            '-' | '+' | '=' | '>' if at == 0 => escaped.extend(['\\', c]),
            '.' | ')' if at == opening && !text[at + 1..].starts_with(char::is_alphanumeric) => {
                escaped.extend(['\\', c])
            }
            _ => escaped.push(c),
        }
    }
    escaped
}

/// More backticks than `text` has in a row.
fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).max().unwrap_or(0).max(least))
}

#[cfg(test)]
mod tests {
    use super::Markup::{Html, Markdown};

    #[test]
    fn text_stays_text_in_markdown() {
        assert_eq!(
            Markdown.text("- <b>*a*\n[x](y) @all a@b a_b _c"),
            r"\- &lt;b>\*a\*<br>\[x\](y) @&#8288;all a@b a_b \_c"
        );
        assert_eq!(Markdown.text("1. a"), r"1\. a");
        assert_eq!(Markdown.code("`a`\nb"), "`` `a` ``<br>`b`");
        assert_eq!(Markdown.block("diff", " ```\n+\x1b\n"), "````diff\n ```\n+\\u{1b}\n````\n\n");
        assert_eq!(Markdown.table(&["A"], [vec![Markdown.code("a|b")]]), "| A |\n|---|\n| `a\\|b` |\n\n");
    }

    #[test]
    fn text_stays_text_in_html() {
        let raw = "<script>'\"&";
        let body = [Html.text(raw), Html.code(raw), Html.block("", raw), Html.table(&[raw], [])].concat();
        let page = Html.page(raw, &body);
        assert!(!page.contains("<script"));
        assert_eq!(page.matches("&lt;script&gt;&#x27;&quot;&amp;").count(), 6);
    }
}
