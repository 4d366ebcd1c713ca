//! Plays, roles, tags and handlers, and what the loader refuses.

use std::collections::BTreeSet;
use std::path::Path;

use super::*;

const fn param(name: &'static str, aliases: &'static [&'static str], required: bool) -> Param {
    Param { name, aliases, required, about: "a parameter" }
}

const fn module(name: &'static str, params: &'static [Param]) -> ModuleSpec {
    ModuleSpec { name, aliases: &[], params, free_form: None, any_params: false }
}

static DEBUG: ModuleSpec = module("debug", &[param("msg", &[], false)]);
static FILE: ModuleSpec = module("file", &[param("path", &["dest"], true), param("mode", &[], false)]);
static SHELL: ModuleSpec =
    ModuleSpec { free_form: Some("cmd"), ..module("shell", &[param("cmd", &[], true), param("chdir", &[], false)]) };

pub fn load(path: &Path, tags: &TagFilter) -> Result<Playbook, Vec<Error>> {
    Playbook::load(Some(path), &[&DEBUG, &FILE, &SHELL], tags)
}

fn load_files(files: &[(&str, &str)]) -> Result<Playbook, Vec<Error>> {
    load(&folder(files).path().join("site.yml"), &TagFilter::default())
}

fn tasks(play: &Play) -> Vec<&Task> {
    play.steps.iter().filter_map(|step| if let Step::Task(task) = step { Some(&**task) } else { None }).collect()
}

/// The messages that the plays print on one host.
fn run(playbook: &Playbook) -> Vec<String> {
    let inventory = load_inventory(fixture("site/inventory")).unwrap();
    let variables = Variables::new(inventory, Some(playbook), Vars::new()).unwrap();
    let mut messages = Vec::new();
    for play in &playbook.plays {
        let (mut queued, mut handlers) = (BTreeSet::new(), play.handlers.clone());
        let mut ahead: Vec<Step> = play.steps.iter().rev().cloned().collect();
        while let Some(step) = ahead.pop() {
            let task = match step {
                Step::Task(task) => task,
                Step::FlushHandlers { .. } => {
                    let due = handlers.iter().rev().filter(|(key, _)| queued.remove(*key));
                    ahead.extend(due.map(|(_, handler)| Step::Task(handler.task.clone())));
                    continue;
                }
                _ => continue,
            };
            let request = ScopeRequest { host: Some("k01"), play: Some(play), task: Some(&task), ..Default::default() };
            let scope = variables.scope(request);
            let items = task.looping.as_ref().map_or(vec![().into()], |looping| scope.items(looping).unwrap());
            for item in items.into_iter().filter(|_| scope.test(&task.when).unwrap()) {
                match &task.directive {
                    Some(Directive::Include(include)) => {
                        let included = include.resolve(&task, &scope).unwrap();
                        ahead.extend(included.steps.iter().rev().cloned());
                        handlers.extend(included.handlers.clone(), &[]);
                    }
                    Some(Directive::Meta(_)) => ahead.push(Step::FlushHandlers { is_last: false }),
                    None => messages.push(to_text(
                        &scope.with("item", Var::Final(item)).render(&task.args["msg"]).unwrap().unwrap(),
                    )),
                }
                for name in task.notify.iter().map(|name| to_text(&scope.render(name).unwrap().unwrap())) {
                    queued.extend(handlers.answering(&name, |_| Some(scope.clone())).unwrap());
                }
            }
        }
    }
    messages
}

fn run_site(only: &[&str], skip: &[&str]) -> String {
    let owned = |tags: &[&str]| tags.iter().map(|tag| tag.to_string()).collect();
    run(&load(&fixture("site/site.yml"), &TagFilter { only: owned(only), skip: owned(skip) }).unwrap()).join(",")
}

#[test]
fn a_site_runs_in_ansibles_order_with_its_variables() {
    assert_eq!(
        run_site(&[], &[]),
        "pre app-default role False,base base-default base,app app-default role default,more import,\
         app app-default role given,more import,block block 1,block block 2,block block 3,a=1,\
         extra extra-default include,tagged,handler first,handler listener,handler second,handler twin 1,always"
    );
}

#[test]
fn tags_reach_into_imports_but_not_includes() {
    let role = "base base-default base,app app-default role given,more import";
    let end = "tagged,handler first,handler second,always";
    assert_eq!(run_site(&["outer"], &[]), "always");
    assert_eq!(run_site(&["outer", "inner", "again"], &[]), format!("{role},{end}"));
    assert_eq!(run_site(&[], &["untagged"]), format!("{role},block block 1,block block 2,block block 3,{end}"));
    let errors = load(&fixture("site/site.yml"), &TagFilter { only: vec!["agian".into()], skip: vec![] }).unwrap_err();
    assert_eq!(errors[0].to_string(), "unknown tag `agian`\n  hint: did you mean `again`?");
}

#[test]
fn arguments_come_in_every_form_however_the_file_was_saved() {
    let text = r#"- hosts: all
  become: yes
  tasks:
    - file: dest="/a b" mode={{ m | default('0644') }}
    - ansible.builtin.shell: A=1  echo "x  y" chdir=/tmp | wc
      become: no
    - shell: ls
      args: {chdir: /}
    - file: path='\x41\u00e9\b\d\xz'
"#;
    for text in as_saved(text) {
        let playbook = load_files(&[("site.yml", &text)]).unwrap();
        let shown = tasks(&playbook.plays[0]).into_iter().map(|task| {
            let args = task.args.iter().map(|(name, value)| format!("{name}<{}>", value.as_written().unwrap()));
            format!("{} {}", args.collect::<String>(), task.become_.as_ref().unwrap().constant().unwrap())
        });
        assert_eq!(
            shown.collect::<Vec<_>>(),
            [
                "path</a b>mode<{{ m | default('0644') }}> True",
                "chdir</tmp>cmd<A=1  echo \"x  y\" | wc> False",
                "chdir</>cmd<ls> True",
                "path<Aé\x08\\d\\xz> True"
            ]
        );
    }
}

#[test]
fn every_mistake_is_listed_with_its_line() {
    let text = "- hosts: all
  strategy: free
  roles: [ap]
  tasks:
    - debgu: {}
    - file: {pth: /a}
    - file: {mode: 1}
    - debug: {}
      wehn: x
    - block: []
      timeout: 1
    - debug: {msg: '{{ a | jion }}'}
    - debug: {}
      when: a ==
    - meta: refresh_inventory
    - {include_tasks: other.yml, when: is_other}
    - import_tasks: absent.yml
    - debug: {}
      notify: restrat
  handlers:
    - {name: restart, debug: {}}
";
    let errors = load_files(&[("site.yml", text), ("roles/app/tasks/main.yml", "")]).unwrap_err();
    let expected = [
        "2: a `strategy` other than linear is not supported",
        "3: unknown role `ap`\n  hint: did you mean `app`?",
        "5: unknown module `debgu`\n  hint: did you mean `debug`?",
        "6: unknown parameter `pth` for `file`\n  hint: did you mean `path`?",
        "7: `file` needs the parameter `path`",
        "9: unknown keyword `wehn` for a task\n  hint: did you mean `when`?",
        "11: the keyword `timeout` is not supported yet",
        "12: unknown filter `jion`\n  hint: did you mean `join`?",
        "14: invalid template",
        "15: `meta: refresh_inventory` is not supported",
        "17: there is no file `absent.yml`",
        "19: unknown handler `restrat`\n  hint: did you mean `restart`?",
        "16: there is no file `other.yml` (this matters only if a host includes the file)",
    ];
    assert_eq!(errors.len(), expected.len(), "{errors:#?}");
    for (error, expected) in errors.iter().zip(expected) {
        assert!(error.to_string().contains(&format!("site.yml:{expected}")), "{error}");
    }
}

#[test]
fn loops_lookups_and_included_templates_give_ansibles_answers() {
    let messages = run(&load(&fixture("looping/site.yml"), &TagFilter::default()).unwrap());
    assert_eq!(
        messages.concat(),
        ".[1, 'a'].[1, 'b', 'c'].[2, 'a'].[2, 'b', 'c'].[1, 'a'].[2, None].[{'name': 'a'}, 1]\
        .[{'name': 'a'}, 2].k00.k04.2.3.2.1.a.conf.b.conf.b.conf.k01.a.conf\
        .part 1 5\ntwo 2!\npart 1 5\npart 0 5False a=2 b=1 9092 9092\n.head\nbase a\nchild a\nbase b 6\nfoot\n.near\n"
    );
}

#[test]
fn the_items_of_a_lookup_are_rendered_before_the_loop() {
    let site = "- {hosts: all, vars: {a: ['{{ later }}']}, tasks: [{debug: , with_vars: a}]}";
    let playbook = load_files(&[("site.yml", site)]).unwrap();
    let (play, variables) =
        (&playbook.plays[0], Variables::new(Inventory::load(&[]).unwrap().into(), None, Vars::new()));
    let scope = variables.unwrap().scope(ScopeRequest { play: Some(play), ..Default::default() });
    let items = scope.with("later", Var::Unknown).items(tasks(play)[0].looping.as_ref().unwrap());
    assert_eq!(items, Err(RenderError::Unknown));
}

#[test]
fn templates_that_never_end_are_refused() {
    let playbook = load(&fixture("looping/site.yml"), &TagFilter::default()).unwrap();
    let variables = Variables::new(Inventory::load(&[]).unwrap().into(), Some(&playbook), Vars::new()).unwrap();
    for name in ["again", "itself"] {
        let rendered = variables
            .scope(ScopeRequest::default())
            .render(&template(&format!("{{{{ lookup('template', '{name}.j2') }}}}")));
        assert!(matches!(&rendered, Err(RenderError::Failed(error)) if error.cause.contains("nest")), "{rendered:?}");
    }
}

#[test]
fn a_dependency_may_be_named_by_its_source() {
    let playbook = load_files(&[
        ("site.yml", "- {hosts: all, roles: [a]}"),
        (
            "roles/a/meta/main.yml",
            "dependencies: [{src: us.java, version: 1.1.0}, {src: 'git+ssh://git/us/zk.git,v2'}]",
        ),
        ("roles/us.java/tasks/main.yml", "- debug:"),
        ("roles/zk/tasks/main.yml", "- debug:"),
    ]);
    assert_eq!(tasks(&playbook.unwrap().plays[0]).len(), 2);
}

#[test]
fn includes_with_templated_names_share_one_limit() {
    let blocks = "- block: []\n".repeat(limits::MAX_ENTRIES / 2 + 1);
    let site =
        folder(&[("site.yml", "- {hosts: all, tasks: [include_tasks: '{{ name }}']}"), ("a", &blocks), ("b", &blocks)]);
    let playbook = load(&site.path().join("site.yml"), &TagFilter::default()).unwrap();
    let task = tasks(&playbook.plays[0])[0];
    let Some(Directive::Include(include)) = &task.directive else { panic!("{task:?}") };
    let scope =
        Variables::new(Inventory::load(&[]).unwrap().into(), None, Vars::new()).unwrap().scope(ScopeRequest::default());
    let resolve = |name: &str| include.resolve(task, &scope.with("name", Var::Final(name.into()))).unwrap();
    assert_eq!(resolve("a").errors, []);
    assert!(resolve("b").errors[0].cause.contains("more than 100000 tasks"));
}

#[test]
fn imports_that_never_end_are_refused() {
    let site = ("site.yml", "- {hosts: all, roles: [a]}");
    for files in [
        [site, ("roles/a/tasks/main.yml", "- import_tasks: main.yml\n- import_tasks: main.yml")],
        [site, ("roles/a/meta/main.yml", "dependencies: [a, a]")],
        [("site.yml", "- import_playbook: b.yml"), ("b.yml", "- import_playbook: site.yml")],
    ] {
        assert!(load_files(&files).unwrap_err()[0].cause.contains("nest more than 32 deep"));
    }
}

#[test]
fn an_includes_mistakes_wait_for_a_host_only_if_it_has_a_condition() {
    let site = |when: &str| format!("- {{hosts: all, tasks: [{{include_tasks: a.yml, when: {when}}}]}}");
    let tasks_of_a = ("a.yml", "- firewalld:\n- debug: msg=a\n- pip:");
    assert_eq!(load_files(&[("site.yml", &site("[]")), tasks_of_a]).unwrap_err().len(), 2);
    let playbook = load_files(&[("site.yml", &site("is_red_hat")), tasks_of_a]).unwrap();
    let errors = &tasks(&playbook.plays[0])[0].included().unwrap().errors;
    assert_eq!(errors.iter().map(|error| error.location.clone().unwrap().line).collect::<Vec<_>>(), [1, 3]);
}

#[test]
fn includes_that_multiply_are_refused_even_under_a_condition() {
    let level = |n: usize| (format!("{n}.yml"), format!("- {{include_tasks: {}.yml, when: x}}\n", n + 1).repeat(9));
    let mut files: Vec<_> = (0..9).map(level).collect();
    files.extend(
        [("site.yml", "- {hosts: all, tasks: [import_tasks: 0.yml]}"), ("9.yml", "")]
            .map(|(a, b)| (a.into(), b.into())),
    );
    let errors = load_files(&files.iter().map(|(name, text)| (&**name, &**text)).collect::<Vec<_>>()).unwrap_err();
    assert!(errors[0].cause.contains("more than 100000 tasks"));
}

#[test]
fn imported_playbooks_vars_files_and_templated_handlers_work() {
    let inner = "- hosts: all
  vars: {a: play, b: play}
  vars_files: [[absent.yml, more.yml]]
  tasks: [{debug: 'msg={{ a }},{{ b }}', notify: 'restart {{ a }}'}]
  handlers: [{name: 'restart {{ a }}', debug: msg=restarted}]";
    let site = "- {import_playbook: sub/inner.yml, vars: {a: import}}";
    let playbook = load_files(&[("site.yml", site), ("sub/inner.yml", inner), ("sub/vars/more.yml", "b: file")]);
    assert_eq!(run(&playbook.unwrap()), ["import,file", "restarted"]);
}

#[test]
fn a_task_finds_its_roles_files_first_and_reads_them_once() {
    let site = folder(&[
        ("site.yml", "- {hosts: all, roles: [a]}"),
        ("roles/a/tasks/main.yml", "- debug:"),
        ("roles/a/templates/x", "role"),
        ("templates/x", "play"),
        ("y", "beside"),
    ]);
    let playbook = load(&site.path().join("site.yml"), &TagFilter::default()).unwrap();
    let task = tasks(&playbook.plays[0])[0];
    assert_eq!(&*task.read_file("templates", "x").unwrap().bytes, b"role");
    assert_eq!(&*task.read_file("templates", "y").unwrap().bytes, b"beside");
    fs::write(site.path().join("y"), "edited").unwrap();
    assert_eq!(&*task.read_file("templates", "y").unwrap().bytes, b"beside");
    assert!(task.read_file("files", "x").unwrap_err().hint.unwrap().contains("roles/a/files/x"));
}

#[test]
fn yaml_that_is_ambiguous_or_too_large_is_refused() {
    let bomb: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))).collect();
    let tower: String = (1..99).map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1)).collect();
    for (text, expected) in [
        ("a: 1\na: 2", "test.yml:2: the key `a` is already set on line 1"),
        ("a: !other x", "`!other` is not supported yet"),
        ("a: {{ b }}", "quote a value that starts with `{{`"),
        ("a: 1\n---\nb: 2", "test.yml:2: a second YAML document"),
        ("a: &a [*a]", "refers to a value around it"),
        (&"- ".repeat(100_000), "nest more than 64 deep"),
        (&format!("a0: &a0 x\n{tower}"), "nest more than 64 deep"),
        (&format!("a0: &a0 x\n{bomb}"), "aliases expand to more than"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_task_is_loaded_or_refused_with_a_place(
        text in soup(&["shell: ", "file: ", "block:", "\n    ", "- ", "when: ", "'", "{{", "}}", "é", "=", "[", "&a ", "*a", "\\"]),
    ) {
        let errors = load_files(&[("site.yml", &format!("- hosts: all\n  tasks:\n  - {text}"))]).err();
        proptest::prop_assert!(errors.iter().flatten().all(|error| error.location.is_some()));
    }
}
