//! Filters for HTML and XML, and for taking URLs apart.

use std::sync::LazyLock;

use minijinja::{State, Value};
use regex::{Captures, Regex};

use super::arguments::{Filter, bind, count_or, flag, flag_or, list, map, text_or};
use super::missing::{is_undefined, text};
use super::strings::convert;
use super::{Result, invalid, raise};
use crate::playbook::python::pairs;
use crate::playbook::unknown;

pub const FILTERS: &[(&str, Filter)] = &[
    ("e", escape),
    ("escape", escape),
    ("forceescape", |state, value, arguments| escape(state, &text(value)?.into(), arguments)),
    ("striptags", |_, value, arguments| {
        convert(value, arguments, |it| minijinja_contrib::filters::striptags(it.into()))
    }),
    ("xmlattr", xmlattr),
    ("urlize", urlize),
    ("urlsplit", urlsplit),
];

pub const TESTS: &[(&str, Filter)] = &[
    ("escaped", |_, value, _| Ok(value.is_safe().into())),
    ("uri", |_, value, arguments| has_scheme(&Url::split(&text(value)?), arguments).map(Value::from)),
    ("urn", |_, value, _| Ok((Url::split(&text(value)?).scheme == "urn").into())),
    ("url", |_, value, arguments| {
        let url = Url::split(&text(value)?);
        Ok((has_scheme(&url, arguments)? && (!url.netloc.is_empty() || url.scheme == "file")).into())
    }),
];

fn escaped(value: &Value) -> Result<String> {
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&#39;"), ("\"", "&#34;")];
    Ok(entities.iter().filter(|_| !value.is_safe()).fold(text(value)?, |text, (sign, name)| text.replace(sign, name)))
}

fn escape(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    bind(arguments, []).and(escaped(value).map(Value::from_safe_string))
}

fn xmlattr(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let [leads] = bind(arguments, ["autospace"])?;
    let given = pairs(map(value)?).filter(|(_, value)| !value.is_none() && !is_undefined(value));
    let attributes =
        given.map(|(name, value)| match text(&name)?.contains(|it: char| it.is_whitespace() || "/>=".contains(it)) {
            true => Err(invalid("an attribute's name has a blank, `/`, `>` or `=`")),
            false => Ok(format!(" {}=\"{}\"", escaped(&name)?, escaped(&value)?)),
        });
    let attributes = attributes.collect::<Result<String>>()?;
    Ok(if flag_or(&leads, true) { &attributes } else { attributes.trim_start() }.into())
}

fn urlize(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    /// A word, as its opening brackets, its core, and the punctuation that follows.
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"((?:\(|&lt;)*)(\S+?)((?:[).,]|&gt;)*(?:\s|\z))").expect("a fixed pattern"));
    static SITE: LazyLock<Regex> = LazyLock::new(|| {
        let host = r"https?://[\w%.\[\]:-]+|www\.[\w%.-]*[a-z]{2,}|([\w%-]{2,}\.)+(com|net|int|edu|gov|org|info|mil)";
        Regex::new(&format!(r"(?i)^({host})(:\d+)?([/?#]\S*)?$")).expect("a fixed pattern")
    });
    static MAIL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(?:mailto:)?([^:@]+@\w[\w.-]*\.\w+)$").expect("a fixed pattern"));
    let [limit, nofollow, target, rel] = bind(arguments, ["trim_url_limit", "nofollow", "target", "rel"])?;
    let limit = limit.filter(|limit| !limit.is_none()).map(|limit| count_or(Some(limit), 0)).transpose()?;
    let rel = escaped(&text_or(rel, "")?.into())?;
    let rel: std::collections::BTreeSet<&str> =
        rel.split_whitespace().chain(flag(&nofollow).then_some("nofollow")).chain(["noopener"]).collect();
    let target = target.filter(Value::is_true).as_ref().map(escaped).transpose()?.map(|it| format!(" target=\"{it}\""));
    let attributes = format!(" rel=\"{}\"{}", Vec::from_iter(rel).join(" "), target.unwrap_or_default());
    let link = |word: &Captures| {
        let core = &word[2];
        let linked = if SITE.is_match(core) {
            let cut =
                limit.and_then(|limit| core.char_indices().nth(limit)).map(|(at, _)| [&core[..at], "..."].concat());
            let scheme = if core.contains("://") { "" } else { "https://" };
            format!("<a href=\"{scheme}{core}\"{attributes}>{}</a>", cut.as_deref().unwrap_or(core))
        } else {
            MAIL.replace(core, "<a href=\"mailto:$1\">$1</a>").into_owned()
        };
        [&word[1], &linked, &word[3]].concat()
    };
    Ok(WORD.replace_all(&escaped(value)?, link).into())
}

/// As Python takes one apart, which refuses next to nothing: `PLAINTEXT://:9092` is a URL.
struct Url {
    scheme: String,
    netloc: String,
    path: String,
    query: String,
    fragment: String,
}

impl Url {
    fn split(text: &str) -> Self {
        static PARTS: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"(?s)^(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?";
            Regex::new(pattern).expect("a fixed pattern")
        });
        let parts = PARTS.captures(text.trim_start());
        let part = |index| parts.as_ref().and_then(|it| it.get(index)).map_or("", |it| it.as_str()).to_owned();
        Self { scheme: part(1).to_lowercase(), netloc: part(2), path: part(3), query: part(4), fragment: part(5) }
    }
}

fn has_scheme(url: &Url, arguments: &[Value]) -> Result<bool> {
    let [schemes] = bind(arguments, ["schemes"])?;
    schemes.filter(Value::is_true).map_or(Ok(true), |schemes| Ok(list(&schemes)?.contains(&url.scheme.as_str().into())))
}

fn urlsplit(_: &mut State, value: &Value, arguments: &[Value]) -> Result {
    let ([wanted], url) = (bind(arguments, ["query"])?, Url::split(&text(value)?));
    let (login, address) =
        url.netloc.rsplit_once('@').map_or((None, url.netloc.as_str()), |(login, it)| (Some(login), it));
    let bracketed = address.strip_prefix('[').and_then(|rest| rest.split_once(']'));
    let (host, port) = bracketed.or(address.split_once(':')).unwrap_or((address, ""));
    let port = Some(port.trim_start_matches(':')).filter(|port| !port.is_empty()).map(str::parse::<u16>).transpose();
    let parts: [(&str, Value); 9] = [
        ("fragment", url.fragment.as_str().into()),
        ("hostname", Some(host.to_lowercase()).filter(|host| !host.is_empty()).into()),
        ("netloc", url.netloc.as_str().into()),
        ("password", login.and_then(|login| login.split_once(':')).map(|(_, password)| password).into()),
        ("path", url.path.as_str().into()),
        ("port", port.map_err(|_| invalid("the port is not a number up to 65535"))?.into()),
        ("query", url.query.as_str().into()),
        ("scheme", url.scheme.as_str().into()),
        ("username", login.and_then(|login| login.split(':').next()).into()),
    ];
    match text_or(wanted, "")?.as_str() {
        "" => Ok(Value::from_pairs(parts)),
        wanted => (parts.iter().find(|(name, _)| *name == wanted).map(|(_, part)| part.clone()))
            .ok_or_else(|| raise(unknown("part", wanted, parts.iter().map(|(name, _)| *name)))),
    }
}
