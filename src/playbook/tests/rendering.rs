//! Templates, conditions and values that are not known yet.

use std::collections::HashMap;

use super::*;

fn scope_with(extra: Vars, learned: Learned) -> Scope {
    let inventory = Arc::new(Inventory::load(&["a,b".to_owned()]).unwrap());
    let fleet = Arc::new(HashMap::from([("b".to_owned(), learned.clone())]));
    let request = ScopeRequest { host: Some("a"), learned, fleet, ..Default::default() };
    Variables::new(inventory, None, extra).unwrap().scope(request)
}

fn scope_of(vars: &str) -> Scope {
    scope_with(parse(vars).unwrap().to_vars().unwrap(), Learned::default())
}

fn sample_scope() -> Scope {
    scope_of(include_str!("vars.yml"))
}

fn failure<T: std::fmt::Debug>(result: Result<T, RenderError>) -> String {
    match result {
        Err(RenderError::Failed(error)) => error.to_string(),
        other => panic!("expected a failure, got {other:?}"),
    }
}

fn file(text: &str) -> SourceFile {
    SourceFile { name: "a.xml.j2".into(), bytes: text.as_bytes().into(), is_vaulted: false }
}

#[test]
fn templates_give_ansibles_answers() {
    let (scope, cases) = (sample_scope(), parse(include_str!("answers.yml")).unwrap());
    let typed = |value: &Value| to_text(&Value::from(vec![value.clone()]));
    let differences = cases.one_or_many().iter().filter_map(|case| {
        let [source, answer @ ..] = case.one_or_many() else { panic!("an empty case") };
        let expected = answer.first().map(|answer| typed(answer.constant().unwrap()));
        let actual = scope.render(source).map(|value| typed(&value.unwrap()));
        (actual.as_ref().ok() != expected.as_ref())
            .then(|| format!("{:?}: {actual:?}, not {expected:?}", source.as_written()))
    });
    assert_eq!(differences.collect::<Vec<_>>().join("\n"), "");
    assert!(cases.one_or_many().len() > 100);
}

#[test]
fn what_is_random_or_moves_holds_still_for_a_run() {
    let template = "{{ word | password_hash(rounds=1000) }} {{ word | vault('key') }} {{ now() }} \
        {{ lookup('random_choice', *range(9999)) }} {{ lookup('pipe', 'echo $$') }}";
    assert_eq!(print(&sample_scope(), template), print(&sample_scope(), template));
    let salt =
        |password: &str| print(&sample_scope(), &format!("{{{{ ({password} | password_hash(rounds=1000))[:31] }}}}"));
    assert_ne!(salt("'a'"), salt("'b'"));
}

#[test]
fn files_have_ansibles_whitespace() {
    for (source, expected) in [
        ("a\r\n  {% if true %}\r\nb\r\n  {% endif %}\r\n{% if true %}c{% endif %}\r\n", "a\n  b\n  c\n"),
        (
            "#jinja2: lstrip_blocks: True\n  {% if true %}\n<{{ ansible_managed }}>\n  {% endif %}\n",
            "<Ansible managed>\n",
        ),
        ("{{ \"x\\n\" }}\n", "x\n"),
        ("\u{feff}{{ [1, none] }}", "\u{feff}[1, None]"),
        ("#jinja2:trim_blocks: False\n{% if true %}\nx{% endif %}\n\n", "\nx\n\n"),
    ] {
        assert_eq!(sample_scope().render_file(&file(source)).unwrap(), expected);
    }
}

#[test]
fn errors_name_the_place_and_the_nearest_match() {
    let scope = sample_scope();
    for (source, expected) in [
        ("a\n{{ wrod }}", "a.xml.j2:2: `wrod` is undefined\n  hint: did you mean `word`?"),
        (
            "#jinja2: lstrip_blocks: True\n\n{% if half.okk %}{% endif %}",
            "a.xml.j2:3: `half.okk` is undefined\n  hint: did you mean `ok`?",
        ),
        ("\n\n{{ n | strng }}", "a.xml.j2:3: unknown filter `strng`\n  hint: did you mean `string`?"),
        ("{{ nums | select('od') }}", "a.xml.j2:1: unknown test `od`"),
        ("\n{% if %}", "a.xml.j2:2: invalid template"),
        ("{{ nmus[1:] }}", "a.xml.j2:1: `nmus` is undefined"),
        ("\n{{ nmus | sort | join }}", "a.xml.j2:2: `nmus` is undefined"),
        ("{{ broken }}", "test.yml:10: `nowhere` is undefined"),
        ("{{ cycle }}", "`cycle` is defined by itself"),
        ("{{ lookup('dig', 'a', errors='ignore') }}", "unknown lookup `dig`"),
        ("{{ nums.append(1) }}", "only change a list or map that this template made"),
        ("{% set a = [] %}{{ a.append({'a': (a, 1)}) }}", "would hold itself"),
        ("{{ range(30) | permutations }}", "more than 1000000 items"),
        ("{{ word | center(10 ** 12) }}", "expected a whole number from 0"),
        ("\n{% include 'b' %}", "a.xml.j2:2: there is no template `b`"),
        ("{{ '!vault x' | from_yaml }}", "only opened in your own files"),
        ("{{ 9 | random }}", "it needs a seed"),
    ] {
        let error = failure(scope.render_file(&file(source)));
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_change_to_one_use_of_a_variable_reaches_no_other() {
    let scope = scope_of("made: '{% set l = [1] %}{% set _ = l.append(2) %}{{ l }}'\nheld: '{{ [made] }}'");
    let changes = "{% set o = made %}{% set _ = o.remove(1) %}{% set _ = held[0].clear() %}";
    assert_eq!(print(&scope, &format!("{changes}{{{{ o }}}} {{{{ made }}}} {{{{ held }}}}")), "[2] [1, 2] [[1, 2]]");
}

#[test]
fn endless_variables_are_refused() {
    let scope = scope_of(
        "a: ['{{ a }}']\nb: '{% if true %}{{ [1] | map(\"extract\", [0, b]) }}{% endif %}'\nc: {c: '{{ c.c | join }}'}",
    );
    for source in ["{{ a }}", "{{ a == [a] }}", "{{ b }}", "{{ c }}", "{{ hostvars.a }}"] {
        assert!(failure(scope.render(&template(source))).contains("is defined by itself"), "{source}");
    }
}

#[test]
fn a_template_that_runs_away_is_refused() {
    let doubling = |start: &str, next: &str| {
        format!(
            "{{% set n = namespace(v={start}) %}}{{% for _ in range(60) %}}{{% set n.v = {next} %}}{{% endfor %}}{{{{ n }}}}"
        )
    };
    let looping = |body: &str| format!("{{% for _ in range(99999) %}}{body}{{% endfor %}}");
    for (source, expected) in [
        (looping(&looping("{% break %}")), "more than 10000000 rounds"),
        (format!("{{% macro f() %}}{}{{% endmacro %}}{}", looping("{% break %}"), looping("{{ f() }}")), "rounds"),
        (looping(&looping(&"x".repeat(9999))), "larger than 16 MiB"),
        (looping(&looping("{{ 'x' * 9999 }}")), "larger than 16 MiB"),
        (doubling("'x'", "n.v ~ n.v"), "larger than 16 MiB"),
        (doubling("'x'", "n.v + n.v"), "larger than 16 MiB"),
        (doubling("[1]", "n.v + n.v"), "more than 10000000 values"),
        (doubling("[1]", "[n.v, n.v]"), "more than 10000000 values"),
        ("{{ range(100001) }}".to_owned(), "more than 100000 numbers"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".to_owned(), "nest too deeply"),
    ] {
        let error = failure(sample_scope().render_file(&file(&source)));
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(sample_scope().evaluate("range(100000) | length"), Ok(limits::MAX_RANGE.into()));
}

#[test]
fn a_loop_renders_a_variable_once_for_each_host() {
    // Rendered in each round, `costly` would pass the limit on evaluations.
    let scope = scope_of(
        "name: '{{ inventory_hostname }}'\ncostly: '{% for _ in range(2000) %}{{ name[:0] }}{% endfor %}{{ name }}'",
    );
    let source = "{% set b = hostvars.b %}{% for _ in range(2000) %}{{ costly }}{{ b.costly }}{% endfor %}";
    assert_eq!(print(&scope, source), "ab".repeat(2000));
}

#[test]
fn the_last_value_of_each_of_many_facts_holds() {
    let mut learned = Learned::default();
    for (round, number) in (0..2).flat_map(|round| (0..50).map(move |number| (round, number))) {
        learned.set(&format!("v{number}"), Var::Final((round + number).into()));
    }
    let scope = scope_with(Vars::new(), learned);
    assert_eq!(print(&scope, "{{ q('vars', *q('varnames', '^v')) | sort == range(1, 51) | list }}"), "True");
}

#[test]
fn a_search_gets_through_a_long_text() {
    assert_eq!(sample_scope().evaluate("('a' * 1500000) is search('(b)$|c')"), Ok(false.into()));
}

#[test]
fn long_expressions_work_up_to_the_limit() {
    let sum = |terms: usize| format!("n{}", " + n".repeat(terms));
    assert_eq!(sample_scope().evaluate(&sum(limits::MAX_OPERATORS)), Ok(1005.into()));
    assert!(failure(sample_scope().evaluate(&sum(100_000))).contains("more than 200 operators"));
    let brackets = |depth| format!("{{{{ {}n{} }}}}", "(".repeat(depth), ")".repeat(depth));
    let blocks = |depth| format!("{}5{}", "{% if n %}".repeat(depth), "{% endif %}".repeat(depth));
    let branches = |count| format!("{{% if n %}}5{}{{% endif %}}", "{% elif n %}".repeat(count));
    for deep in [brackets(limits::MAX_TEMPLATE_NESTING), blocks(limits::MAX_TEMPLATE_NESTING), branches(100)] {
        assert_eq!(sample_scope().render_file(&file(&deep)).unwrap(), "5");
    }
    for deep in [brackets(400), blocks(50_000), branches(50_000)] {
        assert!(failure(sample_scope().render_file(&file(&deep))).contains("more than"));
    }
    assert_eq!(sample_scope().evaluate(&format!("{}n", "not ".repeat(100))), Ok(true.into()));
}

#[test]
fn an_unknown_value_cannot_be_hidden() {
    let mut learned = Learned::default();
    learned.set("later", Var::Unknown);
    learned.set_facts(None);
    let scope = scope_with(parse("via: {a: '{{ later.rc }}', b: 1}").unwrap().to_vars().unwrap(), learned);
    for expression in [
        "later | default(1)",
        "later is defined",
        "via.a | default(1)",
        "via",
        "hostvars.b.later is defined",
        "['b'] | map('extract', hostvars) | selectattr('later', 'defined') | length",
        "lookup('vars', 'later', default=1)",
        "ansible_facts.memtotal_mb",
        "ansible_os_family | default('')",
    ] {
        assert_eq!(scope.evaluate(expression), Err(RenderError::Unknown), "{expression}");
    }
    assert_eq!(print(&scope, "{{ via.b }} {{ false and later }} {{ ansible_user is defined }}"), "1 False False");
}

#[test]
fn facts_that_no_step_changes_stay_known_after_an_unknown_setup() {
    let mut learned = Learned::default();
    learned.set_facts(Some(Value::from_pairs([("os_family", "Debian"), ("local", "old")])));
    learned.set(Learned::FACTS, Var::Unknown);
    let scope = scope_with(Vars::new(), learned);
    assert_eq!(print(&scope, "{{ ansible_os_family }} {{ ansible_facts.os_family }}"), "Debian Debian");
    for expression in ["ansible_local", "ansible_facts.ansible_local", "ansible_facts | length", "ansible_facts.eth0"] {
        assert_eq!(scope.evaluate(expression), Err(RenderError::Unknown), "{expression}");
    }
}

#[test]
fn text_from_a_host_stays_text() {
    let mut learned = Learned::default();
    learned.set("said", Var::Final("{{ 1 + 1 }}".into()));
    learned.set_facts(Some(Value::from_pairs([("fqdn", "{{ 2 }}"), ("host", "other"), ("become_user", "other")])));
    let scope = scope_with(extra_vars(&["via={{ said }}".to_owned()]).unwrap(), learned);
    assert_eq!(print(&scope, "{{ via }} {{ hostvars.b.via }} {{ ansible_fqdn }}"), "{{ 1 + 1 }} {{ 1 + 1 }} {{ 2 }}");
    assert_eq!(print(&scope, "{{ ansible_host }} {{ ansible_become_user is defined }}"), "a False");
    assert!(failure(scope.test(&template("{{ said }}").as_conditions().unwrap())).contains("gives a string"));
}

#[test]
fn conditions_hold_together_and_refuse_strings() {
    let test = |yaml: &str| sample_scope().test(&parse(yaml).unwrap().as_conditions()?);
    assert_eq!(test("[n > 1, yes, nums, '{{ n == 5 }}', '\"a\\nb\" | length == 3']"), Ok(true));
    assert_eq!(test("[nowhere is defined, nowhere]"), Ok(false));
    assert!(failure(test("word")).contains("the condition `word` gives a string"));
    assert!(failure(test("n == {{ n }}")).contains("already an expression"));
}

#[test]
fn omit_leaves_a_value_out() {
    let scope = sample_scope();
    assert_eq!(scope.render(&template("{{ nowhere | default(omit) }}")), Ok(None));
    assert_eq!(to_text(&scope.render(&parse("{a: '{{ omit }}', b: 1}").unwrap()).unwrap().unwrap()), "{'b': 1}");
}

#[test]
fn extra_vars_come_as_words_maps_and_files() {
    let site = folder(&[("v.yml", "\u{feff}d: no\r\n")]);
    let arguments = ["a=1 b='x y'", "{\"c\": [1]}", &format!("@{}/v.yml", site.path().display())].map(str::to_owned);
    let scope = scope_with(extra_vars(&arguments).unwrap(), Learned::default());
    assert_eq!(print(&scope, "{{ [a, b, c, d] }}"), "['1', 'x y', [1], False]");
    assert!(extra_vars(&["a=x y".to_owned()]).unwrap_err().cause.contains("expected key=value"));
}

#[test]
fn booleans_are_read_as_module_parameters_are() {
    let values = parse("['Yes', 'off', 1, 0.0, true, 2, maybe, ~]").unwrap();
    let read: Vec<_> = values.one_or_many().iter().map(|value| to_bool(value.constant().unwrap())).collect();
    assert_eq!(read, [Some(true), Some(false), Some(true), Some(false), Some(true), None, None, None]);
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_escaped_string_matches_itself(text in "[ -~é\n]{0,20}") {
        let scope = scope_of("").with("text", Var::Final(text.as_str().into()));
        proptest::prop_assert_eq!(scope.evaluate("text is match('^' ~ text | regex_escape ~ '$')"), Ok(true.into()));
    }

    #[test]
    fn any_template_renders_or_fails_with_a_place(
        text in soup(&["{{ ", " }}", "{% if ", " %}", "'", "\\", "é", "n", "d", ".a", "[", "]", " % ", " | first", "-", "0"]),
    ) {
        if let Err(error) = sample_scope().render(&template(&format!("{{{{ {text} }}}}"))) {
            proptest::prop_assert!(matches!(error, RenderError::Failed(Error { location: Some(_), .. })), "{:?}", error);
        }
    }
}
