//! Finds the secrets in a configuration file or a message, and hides them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::vaulted;

pub const MASK: &str = "********";
/// The line by which a diff says what its masks cannot.
pub const CHANGED: &str = "\\ a secret changes here";

/// Words that make a key secret wherever they stand in it, unless it ends in one of `ABOUT_A_SECRET`.
const SECRET_WORDS: &str = "passw(?:or)?d|passphrase|secret|credential|private[._-]?key|jaas[._-]?config";
/// Words that make a key secret when it ends in them.
const SECRET_ENDINGS: &str = "token|license|(?:keystore|master|access|api|account|encryption|license)[._-]?key|user[._-]?info\
    |superdigest|authorization|(?:[._-]|store|key)(?:pass|pwd)";
const ABOUT_A_SECRET: &str = "(?:file(?:name)?|path|location|dir|url|uri|class|provider|source|type|algorithm\
    |length|iterations|enabled?|authentication|policy|protocol|topic|nopasswd|[._-](?:ms|seconds|name|mode))s?";

/// Secrets that are known by their form, whatever key they stand under. The group is the secret.
const FORMS: [&str; 7] = [
    r#"://[^ \t/:"']*:([^ \t/"]+)@"#,
    r#"\bcurl\b.*?[ \t](?:-u|--user)[ \t=]*["']?[^ \t:]*:([^ \t"']+)"#,
    r"\bBearer[ \t]+([0-9A-Za-z._~+/=-]{16,})",
    // A JSON Web Token.
    r"\b(eyJ[0-9A-Za-z_-]{8,}\.[0-9A-Za-z_-]{8,}\.[0-9A-Za-z_-]*)",
    // GitHub's, GitLab's, Slack's and HashiCorp Vault's tokens.
    r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hv[sb]\.)[0-9A-Za-z_-]{16,})",
    r"hooks\.slack\.com/(?:services|workflows|triggers)/([0-9A-Za-z/]+)",
    r"(?i:<[0-9a-z._-]*(?:password|passphrase|secret|token)>)([^<]+)<",
];
/// Files that hold secrets with no key beside them.
const SECRET_FILES: &str = r"^(?:\.netrc|\.pgpass|g?shadow-?|token)$|creds$|\.(?:key|keytab|jks|p12|pfx)$";

pub fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("kmend's own patterns are valid")
}

static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| regex(&format!("(?i-u){SECRET_WORDS}|(?:{SECRET_ENDINGS})$")));
static HARMLESS_KEY: LazyLock<Regex> = LazyLock::new(|| regex(&format!("(?i-u){ABOUT_A_SECRET}$")));
static SUSPECT: LazyLock<Regex> =
    LazyLock::new(|| regex(&format!("(?i-u){SECRET_WORDS}|{SECRET_ENDINGS}|user_|PRIVATE KEY")));
/// A key, the quote that closes it, and its separator.
static PAIR: LazyLock<Regex> = LazyLock::new(|| regex(r#"(?-u)([\w.@-]+)(\\?["'])?([ \t]*[=:][ \t]*|[ \t]+)"#));
/// Apart, since the text that one spans may hold another.
static FORM: LazyLock<[Regex; 7]> = LazyLock::new(|| FORMS.map(|form| regex(&form.replace(r"\b", r"(?-u:\b)"))));
static FILE_NAME: LazyLock<Regex> = LazyLock::new(|| regex(r"\.(?:ya?ml|j2|json|ini|cfg|conf|properties|env|sh)$"));
static SECRET_FILE: LazyLock<Regex> = LazyLock::new(|| regex(SECRET_FILES));
static PEM_MARKER: LazyLock<Regex> = LazyLock::new(|| regex("-----(BEGIN|END) [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----"));

/// Whether a property, variable or option of that name holds a secret, and not just a path to one or a fact about one.
pub fn is_secret_key(key: &str) -> bool {
    SECRET_KEY.is_match(key) && !HARMLESS_KEY.is_match(key)
}

/// Whether a file's name says that all of it is a secret, as `jmxremote.password` and `keystore_creds` do.
pub fn is_secret_file(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    let is_only_about_them = path.starts_with("/etc/pam.d/") || path == "/etc/passwd" || name.contains("jaas");
    (SECRET_FILE.is_match(name) || is_secret_key(name)) && !is_only_about_them
}

/// What `masked` hides of `line`, near enough to tell whether a secret has changed.
pub fn hidden_in<'a>(line: &'a str, masked: &str) -> Vec<&'a str> {
    let shown: Vec<&str> = masked.split(MASK).collect();
    let [first, between @ .., last] = &shown[..] else { return Vec::new() };
    let Some(mut rest) = line.strip_prefix(first).and_then(|it| it.strip_suffix(last)) else { return vec![line] };
    let mut hidden = Vec::new();
    for part in between {
        let (secret, after) = rest.split_once(part).unwrap_or((rest, ""));
        hidden.push(secret);
        rest = after;
    }
    hidden.push(rest);
    hidden
}

/// One line for each of `text.split_inclusive('\n')`, with its ending, and `********` for each secret.
pub fn mask_lines(text: &str) -> Vec<String> {
    let lines = text.split_inclusive('\n');
    if !SUSPECT.is_match(text) && !FORM.iter().any(|form| form.is_match(text)) && !vaulted::is_in(text) {
        return lines.map(String::from).collect();
    }
    let mut masker = Masker::default();
    let mask_line = |line: &str| {
        let body = line.trim_end_matches(['\r', '\n']);
        // A lone CR ends a line for Java and systemd.
        body.split('\r').map(|part| masker.mask(part)).collect::<Vec<_>>().join("\r") + &line[body.len()..]
    };
    lines.map(mask_line).collect()
}

pub fn mask(text: &str) -> String {
    mask_lines(text).concat()
}

pub(super) fn cover(text: &str, mut secrets: Vec<Range<usize>>) -> String {
    secrets.sort_by_key(|secret| secret.start);
    let (mut masked, mut shown) = (String::new(), 0);
    for secret in secrets.into_iter().filter(|secret| !secret.is_empty()) {
        if secret.start > shown || masked.is_empty() {
            masked.extend([&text[shown..secret.start], MASK]);
        }
        shown = shown.max(secret.end);
    }
    masked + &text[shown..]
}

/// How a secret may go on in the next line.
#[derive(Clone, Copy, Default)]
enum Carry {
    #[default]
    Nothing,
    /// Its line ended in a backslash.
    Continued,
    /// Its quote is still open.
    Quoted(&'static str),
    /// A YAML value goes on in lines indented further than this.
    Indented(usize),
    /// Nothing followed the `=`, and a JAAS file may have the string on the next line.
    Awaited,
}

#[derive(Default)]
struct Masker {
    carry: Carry,
    in_private_key: bool,
    /// Between a JAAS module's name and its semicolon.
    in_login_module: bool,
    /// The secrets of the current line.
    found: Vec<Range<usize>>,
}

impl Masker {
    fn mask(&mut self, line: &str) -> String {
        let from = self.finish_carried(line);
        let suspect = SUSPECT.is_match(line);
        self.in_login_module |= line.contains("LoginModule");
        if suspect {
            self.find_pairs(line, from);
        }
        let forms = FORM.iter().filter(|form| form.is_match(line)).flat_map(|form| form.captures_iter(line));
        self.found.extend(forms.filter_map(|form| Some(form.get(1)?.range())));
        if suspect || self.in_private_key {
            self.find_private_keys(line);
        }
        self.in_login_module &= !line.trim_ascii_end().ends_with(';');
        self.found.extend(vaulted::find(line));
        cover(line, std::mem::take(&mut self.found))
    }

    /// Hides what belongs to a secret of the line before, and returns where that ends.
    fn finish_carried(&mut self, line: &str) -> usize {
        let indent = indent(line);
        match std::mem::take(&mut self.carry) {
            Carry::Continued => self.hide_rest(line, indent),
            Carry::Quoted(quote) => self.hide_quoted(line, indent, quote),
            Carry::Indented(depth) if indent > depth || indent == line.len() => {
                self.found.push(indent..line.len());
                self.carry = Carry::Indented(depth);
                line.len()
            }
            Carry::Awaited if line[indent..].starts_with('"') => self.hide_quoted(line, indent + 1, "\""),
            _ => 0,
        }
    }

    fn find_pairs(&mut self, line: &str, mut from: usize) {
        let decoration = |c: char| c.is_whitespace() || "#!;/*+-\u{feff}".contains(c);
        let statement = line.trim_start_matches(decoration);
        let statement_start = line.len() - statement.strip_prefix("export ").unwrap_or(statement).len();
        while let Some(pair) = PAIR.captures_at(line, from) {
            let (key, separator, whole) = (&pair[1], pair[3].trim_ascii(), pair.get_match());
            let (before, start, value) = (&line[..whole.start()], whole.end(), &line[whole.end()..]);
            let quote = ["\"", "'", "\\\""].into_iter().find(|quote| value.starts_with(quote));
            let is_flag = key.starts_with("-D") || key.starts_with("--");
            let opens_line = whole.start() <= statement_start && !is_flag;
            // JAAS lists its users' passwords as `user_NAME="..."`.
            let is_user = key.starts_with("user_") && separator == "=" && (quote.is_some() || self.in_login_module);
            // `secrets.yml:12: ...` begins an error.
            let is_place = separator == ":"
                && (before.ends_with('/') || pair[3].len() == 1 && value.starts_with(char::is_numeric));
            let is_secret = is_user || is_secret_key(key) && !(is_place && FILE_NAME.is_match(key));
            // A blank separates too, but mostly the words of a sentence.
            let is_pair = !separator.is_empty()
                || (key.starts_with('-') && !value.starts_with('-'))
                || (opens_line && key.contains('.') && !key.ends_with('.'));
            // A quote just before the key encloses this one pair, unless it opens a list, as in `OPTS="-Da=1 -Db=2"`.
            let encloses =
                |quote: &&str| before.strip_suffix(quote).is_some_and(|rest| !(is_flag && rest.ends_with('=')));
            let enclosing = ["\"", "'"].into_iter().find(encloses).filter(|_| pair.get(2).is_none());
            from = match (quote, enclosing) {
                _ if !is_secret || !is_pair => start,
                _ if opens_line => self.hide_statement(line, start, separator, whole.start()),
                (_, Some(quote)) => self.hide_quoted(line, start, quote),
                (Some(quote), _) => self.hide_quoted(line, start + quote.len(), quote),
                // Unquoted, the value of a YAML pair or a header has no end short of the line's.
                _ if separator == ":" && pair.get(2).is_none() => self.hide_rest(line, start),
                _ => self.hide_word(line, start),
            };
        }
    }

    /// In a properties file, all the rest of the line is the value, whatever quotes it holds.
    fn hide_statement(&mut self, line: &str, start: usize, separator: &str, depth: usize) -> usize {
        let value = &line[start..];
        let open_quote = ["\"", "'"]
            .into_iter()
            .find(|quote| value.strip_prefix(quote).is_some_and(|rest| closing(rest, quote).is_none()));
        self.carry = match (open_quote, separator) {
            (Some(quote), _) => Carry::Quoted(quote),
            (None, ":") => Carry::Indented(depth),
            _ if value.is_empty() => Carry::Awaited,
            _ => Carry::Nothing,
        };
        self.hide_rest(line, start)
    }

    fn hide_rest(&mut self, line: &str, start: usize) -> usize {
        // A backslash followed by a stray blank was still meant to continue the line.
        let value = line[start..].trim_ascii_end();
        let continued = value.strip_suffix('\\');
        if continued.is_some() && !matches!(self.carry, Carry::Quoted(_)) {
            self.carry = Carry::Continued;
        }
        self.found.push(start..start + continued.unwrap_or(value).trim_ascii_end().len());
        line.len()
    }

    fn hide_quoted(&mut self, line: &str, start: usize, quote: &'static str) -> usize {
        let Some(length) = closing(&line[start..], quote) else {
            self.carry = Carry::Quoted(quote);
            return self.hide_rest(line, start);
        };
        self.found.push(start..start + length);
        start + length + quote.len()
    }

    fn hide_word(&mut self, line: &str, start: usize) -> usize {
        let word = line[start..].split([' ', '\t']).next().unwrap_or_default();
        if word.ends_with('\\') {
            return self.hide_rest(line, start);
        }
        if start == line.len() {
            self.carry = Carry::Awaited;
        }
        self.found.push(start..start + word.trim_end_matches(['"', '\'', ',', ';', '}']).len());
        start + word.len()
    }

    fn find_private_keys(&mut self, line: &str) {
        let mut start = indent(line);
        for marker in PEM_MARKER.captures_iter(line) {
            if self.in_private_key {
                self.found.push(start..marker.get_match().start());
            }
            (self.in_private_key, start) = (&marker[1] == "BEGIN", marker.get_match().end());
        }
        if self.in_private_key {
            self.found.push(start..line.len());
        }
    }
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_ascii_start().len()
}

/// Where the first `quote` that no backslash escapes is.
fn closing(text: &str, quote: &str) -> Option<usize> {
    let mut quotes = text.match_indices(quote).map(|(at, _)| at);
    quotes.find(|&at| !super::lines::ends_in_escape(&text.as_bytes()[..at]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::{jumble, seeded};
    use super::*;

    #[test]
    fn tells_secrets_from_facts_about_them() {
        let secret = "ssl.key.password listener.name.a.plain.sasl.jaas.config ssl.keystore.key password.encoder.secret \
            delegation.token.secret.key basic.auth.user.info CONFLUENT_SECURITY_MASTER_KEY ansible_become_pass \
            javax.net.ssl.keyStorePassword DB_PASSWORD_2 apiToken";
        for key in secret.split(' ') {
            assert!(is_secret_key(key), "{key}");
        }
        let harmless = "ssl.keystore.location delegation.token.max.lifetime.ms ssl.key.password.file PWD bypass \
            password.encoder.iterations basic.auth.credentials.source ansible_ssh_private_key_file ssl.keystore.type \
            sasl.oauthbearer.token.endpoint.url java.security.auth.login.config ssl.keymanager.algorithm";
        for key in harmless.split(' ') {
            assert!(!is_secret_key(key), "{key}");
        }
    }

    #[test]
    fn hides_each_kind_of_secret_and_keeps_what_is_around_it() {
        for (text, masked) in [
            ("a=1\r\nssl.key.password = x y\r\nb=2", "a=1\r\nssl.key.password = *\r\nb=2"),
            ("#ssl.key.password:x\nssl.key.password x\rb=2", "#ssl.key.password:*\nssl.key.password *\rb=2"),
            ("sasl.jaas.config=A \\\n  u=\"x\" \\\n  v;\nb=2\n", "sasl.jaas.config=* \\\n  * \\\n  *\nb=2\n"),
            ("A required user_bob=\"x y\" password='x' b=2;", "A required user_bob=\"*\" password='*' b=2;"),
            ("  password=\n  \"x\";\n", "  password=\n  \"*\";\n"),
            ("export TOKEN=\"x\ny\"\nB=2", "export TOKEN=*\n*\"\nB=2"),
            ("Environment=\"A_SECRET=x y\" B=2", "Environment=\"A_SECRET=*\" B=2"),
            ("OPTS=\"-Da.password=x -Db=2 -Dc.token=x\"", "OPTS=\"-Da.password=* -Db=2 -Dc.token=*\""),
            ("- password: |\n    x\n\n    y\n  b: 2\n", "- password: *\n    *\n\n    *\n  b: 2\n"),
            (r#"{"password":"x\"y","b":"secret=\"x y\""}"#, r#"{"password":"*","b":"secret=*"}"#),
            (
                "-----BEGIN EC PRIVATE KEY-----\nx\n-----END EC PRIVATE KEY-----\nb\n",
                "-----BEGIN EC PRIVATE KEY-----\n*\n-----END EC PRIVATE KEY-----\nb\n",
            ),
            ("url=https://bob:é@y@host:1/a", "url=https://bob:*@host:1/a"),
            ("a.LoginModule required\n user_bob=x;\nuser_name=b", "a.LoginModule required\n user_bob=*\nuser_name=b"),
            ("b1: secrets.yml:12: token=x is bad", "b1: secrets.yml:12: token=* is bad"),
            ("curl -x http://p:x@q -u bob:x http://a", "curl -x http://p:*@q -u bob:* http://a"),
            ("h=Bearer 0123456789abcdef j=eyJhbGciOiJ9.eyJzdWIiOiJ9.c2ln;", "h=Bearer * j=*;"),
            (
                "a=glpat-0123456789abcdefghij b=https://hooks.slack.com/services/T0/B0/x",
                "a=* b=https://hooks.slack.com/services/*",
            ),
            ("<keyPassword>x y</keyPassword>", "<keyPassword>*</keyPassword>"),
            ("run --password x --token=y -storepass z --b 2", "run --password * --token=* -storepass * --b 2"),
        ] {
            assert_eq!(mask(text), masked.replace('*', MASK));
        }
    }

    #[test]
    fn knows_a_file_of_secrets_by_its_name() {
        let secret = "/a/jmxremote.password /a/keystore_creds /a/broker.key /root/.pgpass /a/.htpasswd /etc/shadow";
        assert!(secret.split(' ').all(is_secret_file));
        let others = "/etc/passwd /etc/pam.d/common-password /secrets/server.properties /a/kafka_jaas.config";
        assert!(!others.split(' ').any(is_secret_file));
    }

    #[test]
    fn leaves_the_rest_alone() {
        let text = "# The password is kept elsewhere\nssl.key.password=\nlisteners=SSL://a:9093,SSL://b:9093\n\
            ssl.key.password.file=/a\npassword was refused\n";
        assert_eq!(mask(text), text);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn keeps_the_lines_and_hides_a_property_after_anything(text in jumble(&[
            "password", "-Dtoken", "user_a", "=", ":", " ", "\"", "'", "\\", "\n", "\r\n", "\r", "é", "\u{a0}", "#",
            "a://b:c@", "-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----",
        ])) {
            let text = String::from_utf8(text).unwrap() + "\nssl.key.password=hunter2\n";
            let masked = mask_lines(&text);
            prop_assert_eq!(masked.len(), text.split_inclusive('\n').count());
            for (masked, line) in masked.iter().zip(text.split_inclusive('\n')) {
                prop_assert!(masked.ends_with('\n') && !masked.contains("hunter2"));
                prop_assert_eq!(masked.ends_with("\r\n"), line.ends_with("\r\n"));
            }
        }
    }
}
