use super::*;
use crate::audit::tests::huge_and_bad;
use crate::audit::tests::world::World;

fn shown(audit: &Audit, shows_all: bool) -> String {
    console::strip_ansi_codes(&render(audit, shows_all, None)).into_owned()
}

#[test]
fn a_finding_has_its_id_evidence_reason_and_fix() {
    let mut world = World::healthy();
    assert_eq!(shown(&world.audit(), false), "No findings under the profile balanced.\n");
    world.cluster().nodes[1..].iter_mut().for_each(|node| node.swappiness = Some(0));
    assert_eq!(
        shown(&world.audit(), false),
        "warning vm.swappiness is 0 [host-swappiness-zero]\n  b2, b3: vm.swappiness=0\n  \
         Why: When memory runs short, the kernel would rather kill the broker than swap at all.\n  \
         Fix: Set it to 1.\n    kmend_sysctl:\n      vm.swappiness: 1\n\n\
         Variables to paste for b1, b2, b3; then run kmend plan\n\nkmend_sysctl:\n  vm.swappiness: 1\n\n\
         1 warning under the profile balanced.\n"
    );
    let finding = &data(&world.audit())["findings"][1];
    assert_eq!([&finding["id"], &finding["severity"], &finding["subject"]], ["host-swappiness-zero", "warning", "b3"]);
    assert_eq!(finding["variables"], json!({"kmend_sysctl": {"vm.swappiness": 1}}));
}

#[test]
fn a_hosts_text_stays_text() {
    let mut world = World::healthy();
    world.disk().file_system = "<script>\n[a](b)\x1b".into();
    for markup in [None, Some(Markup::Markdown), Some(Markup::Html)] {
        let text = render(&world.audit(), false, markup);
        assert!(text.contains("host-file-system") && !text.contains("\n[a]") && !text.contains(")\x1b"), "{text}");
        assert_eq!(text.contains("<script>"), markup.is_none(), "{text}");
    }
}

#[test]
fn the_report_of_a_huge_cluster_fits_a_few_screens_and_nothing_is_lost() {
    let world = huge_and_bad();
    let began = std::time::Instant::now();
    let audit = world.audit();
    println!("200000 partitions: the audit, with findings on every topic, took {:?}", began.elapsed());
    let text = shown(&audit, false);
    assert!(text.lines().count() < 150 && text.lines().all(|line| line.len() < 300), "{text}");
    assert!(text.contains("kmend audit --variables prints") && !text.contains("t19999"), "{text}");
    assert_eq!(audit.fixes[0].variables["kmend_topics"].as_array().unwrap().len(), 20_000);
    assert!(shown(&audit, true).contains("t19999"));
}
