use super::super::markup::Markup;
use super::{document, text};
use crate::model::{Change, ChangeKind, Error, Guard, HostPlan, Plan, Setting, Trip};

fn shown(plan: &Plan) -> String {
    console::strip_ansi_codes(&text(plan)).into_owned()
}

fn fleet(hosts: usize, changes: impl Fn(usize) -> Vec<Change>) -> Plan {
    let host = |number| HostPlan { name: format!("b{number}"), changes: changes(number), ..HostPlan::default() };
    Plan { hosts: (1..=hosts).map(host).collect(), ..Plan::default() }
}

fn file(diff: String) -> Vec<Change> {
    vec![Change::new(ChangeKind::File, "/f", diff)]
}

#[test]
fn hosts_share_a_diff_only_if_its_changed_lines_are_the_same() {
    let plan = fleet(3, |n| file(format!("@@ -1,3 +1,3 @@\n x=1\n id={n}\n-a=1\n+a={}\n", 2 + n % 2)));
    assert_eq!(
        shown(&plan),
        "Plan: 3 of 3 hosts to change, 0 to restart.\n\nOdd hosts\n  b2: another change to /f\n\n\
         ~ /f  b1, b3\n    @@ -1,3 +1,3 @@\n     x=1\n     ...\n    -a=1\n    +a=3\n\n\
         ~ /f  b2 (odd)\n    @@ -1,3 +1,3 @@\n     x=1\n     id=2\n    -a=1\n    +a=2\n"
    );
    let endings = fleet(2, |n| file(format!("+a=1{}\n", "\r".repeat(n - 1))));
    assert_eq!(shown(&endings).matches("~ /f").count(), 2);
}

#[test]
fn a_hundred_hosts_fit_on_a_screen() {
    let mut plan = fleet(100, |n| {
        let from = if n == 17 { "3600000" } else { "604800000" };
        let mut changes = file(format!("@@ -{n} +{n} @@\n node.id={n}\n-a.ms={from}\n+a.ms=86400000\n+me=b{n}:1\n"));
        let (from, to, why) = (Some(from.into()), Some("86400000".into()), Some("Disks fill.".into()));
        changes[0].settings = vec![Setting { name: "a.ms".into(), from, to, restarts: n != 5, why }];
        if n == 42 { Vec::new() } else { changes }
    });
    for host in plan.hosts.iter_mut().filter(|host| host.changes.iter().any(|it| it.settings[0].restarts)) {
        host.restart = vec!["a.ms: unset -> 86400000".into()];
        plan.waves.push(vec![host.name.clone()]);
    }
    plan.waves.rotate_left(1);
    let expected = "\
Plan: 99 of 100 hosts to change, 98 to restart in 98 waves.

Odd hosts
  b5: no restart
  b17: another change to /f
  b42: no changes; no restart

~ /f  98 hosts: all but b17, b42, each with its own name for {host}
    @@
     ...
    -a.ms=604800000  (7 days)
    +a.ms=86400000  (1 day)  <- forces a restart on 97 hosts
    +me={host}:1
    why a.ms: Disks fill.

~ /f  b17 (odd)
    @@ -17 +17 @@
     node.id=17
    -a.ms=3600000  (1 hour)
    +a.ms=86400000  (1 day)  <- forces a restart
    +me=b17:1

Restarts
  98 hosts: all but b5, b42
    a.ms: unset -> 86400000 (1 day)
  Order, one at a time: b2, b3, b4, b[6:41], b[43:100], b1, then a preferred leader election

Plan: 99 of 100 hosts to change, 98 to restart in 98 waves.
";
    assert_eq!(shown(&plan), expected);
    let markdown = document(&plan, Markup::Markdown);
    assert!(markdown.contains("| 1 to 98, one at a time | b2, b3, b4, b\\[6:41\\], b\\[43:100\\], b1 |"), "{markdown}");
    assert_eq!(document(&plan, Markup::Html).matches("scope=\"col\"").count(), 4);
}

#[test]
fn a_long_diff_that_differs_little_shows_only_how() {
    let common: String = (0..9).map(|line| format!("+k{line}=1\n")).collect();
    let plan = fleet(5, |n| file(format!("-a={}\n{common}+me=b{n}\n", n / 5)));
    let expected = "~ /f  b5 (odd)\n    as the usual diff above, but with\n    -a=1\n    and without\n    -a=0\n";
    assert!(shown(&plan).ends_with(expected), "{}", shown(&plan));
    assert_eq!(document(&plan, Markup::Markdown).matches("+k8=1").count(), 2);
}

#[test]
fn a_step_that_runs_twice_shows_twice_and_in_its_place() {
    let plan = fleet(2, |_| ["a", "b", "a"].map(|it| Change::new(ChangeKind::Command, it, "will run\n")).into());
    let titles: Vec<String> = shown(&plan).lines().filter(|line| line.starts_with('~')).map(str::to_owned).collect();
    assert_eq!(titles, ["~ command: a  b1, b2", "~ command: b  b1, b2", "~ command: a  b1, b2"]);
}

#[test]
fn a_range_is_never_mistaken_for_a_wave() {
    let mut plan = fleet(9, |_| Vec::new());
    let names: Vec<String> = plan.hosts.iter().map(|host| host.name.clone()).collect();
    plan.waves = names[..5].chunks(1).chain([&names[5..]]).map(<[_]>::to_vec).collect();
    assert!(shown(&plan).contains("  Order: b1, b2, b3, b4, b5, b[6:9], then"), "{}", shown(&plan));
}

#[test]
fn targets_in_the_cluster_share_a_diff() {
    let change = |n| Change::new(ChangeKind::Topic, format!("topic t{n}"), "+retention.ms=1000\n");
    let plan = Plan { cluster: (1..=500).map(change).collect(), ..fleet(1, |_| Vec::new()) };
    assert!(
        shown(&plan).ends_with("Topics\n~ 500 topics  t[1:500]\n    +retention.ms=1000  (1 second)\n"),
        "{}",
        shown(&plan)
    );
}

#[test]
fn every_format_tells_of_errors_and_guards_and_obeys_no_text() {
    let bait = "<script>\x1b[2J```|";
    let mut plan = fleet(4, |_| vec![Change::new(ChangeKind::File, bait, format!("+a={bait}\n"))]);
    let host = &mut plan.hosts[0];
    let (name, some) = (bait.to_owned(), Some(bait.to_owned()));
    host.changes[0].settings = vec![Setting { name, from: some.clone(), to: some.clone(), restarts: true, why: some }];
    host.name = bait.into();
    for list in [
        &mut host.steps,
        &mut host.restart,
        &mut host.restart_pending,
        &mut host.notes,
        &mut host.changes[0].clients_notice,
    ] {
        list.push(bait.into());
    }
    plan.waves = vec![vec![bait.into()]];
    plan.guards.push(Trip::new(Guard::MinIsr, bait).about_topic(bait));
    plan.errors.push(Error::unreachable(format!("{bait}\nssl.key.password=hunter2")).on("b9"));
    let (markdown, html) = (document(&plan, Markup::Markdown), document(&plan, Markup::Html));
    for page in [&markdown, &html] {
        assert!(page.contains("b9: ") && page.contains("Refused by the guard min-isr."), "{page}");
        assert!(!page.contains("hunter2") && !page.contains('\x1b'), "{page}");
    }
    assert!(!html.contains("<script") && !text(&plan).contains("\x1b[2J"), "{html}");
    assert!(markdown.contains("````diff\n+a=<script>"), "{markdown}");
}
