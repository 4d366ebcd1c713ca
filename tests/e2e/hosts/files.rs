//! How files are written.

use serde_json::json;

use super::*;

pub(super) fn cases(bench: &Bench) {
    odd_text_arrives_as_text(bench);
    a_file_keeps_its_attributes(bench);
    a_full_disk_leaves_the_old_file_whole(bench);
}

fn write_tasks(bench: &Bench, tasks: Value) {
    bench.0.write("play.yml", json!([{ "hosts": "all", "become": true, "tasks": tasks }]).to_string());
}

fn odd_text_arrives_as_text(bench: &Bench) {
    let odd = "-a b'\"$(touch stray)`touch stray`%s%p\\n*;\né";
    let (folder, file) = (format!("/srv/{odd}"), format!("/srv/{odd}/{odd}"));
    write_tasks(
        bench,
        json!([
            { "file": { "path": folder, "state": "directory" } },
            { "copy": { "dest": file, "content": odd } },
            { "file": { "path": "/srv/link", "src": file, "state": "link" } },
        ]),
    );
    bench.given(&[]).apply("play.yml");
    assert_eq!(bench.sh("find /srv -type f -printf %p; cat /srv/link"), format!("{file}{odd}"));
    assert_eq!(bench.sh("find / -xdev -name stray"), "");
}

/// The lab has no SELinux. A label is an extended attribute as an ACL is, and a new file takes it from its folder.
fn a_file_keeps_its_attributes(bench: &Bench) {
    write_tasks(bench, json!([{ "lineinfile": { "path": "/srv/acl/link", "line": "new" } }]));
    bench.and(
        "mkdir /srv/acl; cd /srv/acl; echo old >file; ln -s file link; chown kafka:adm file; chmod 640 file
         setfacl -m u:admin:r file; mount -t tmpfs -o ro none /tmp; mount -t tmpfs -o ro none /var/tmp",
    );
    let attributes = "cd /srv/acl; getfacl file; ls -A; readlink link";
    let before = bench.sh(attributes);
    bench.apply("play.yml");
    assert_eq!((bench.sh(attributes), bench.read("/srv/acl/file")), (before, "old\nnew".to_owned()));
    assert!(bench.read("/var/lib/kmend/journal/*/restore.sh").contains("/srv/acl/.kmend-"));
    bench.and("umount /tmp /var/tmp");
}

fn a_full_disk_leaves_the_old_file_whole(bench: &Bench) {
    let copy = |path| json!({ "copy": { "dest": path, "content": "new\n".repeat(3000) } });
    write_tasks(bench, json!([copy("/srv/first"), copy("/srv/full/file")]));
    bench.and("mkdir /srv/full; mount -t tmpfs -o size=8k full /srv/full; echo old | tee /srv/first >/srv/full/file");
    says(kmend(&bench.0, "apply play.yml").exited(1), "the old files stay");
    assert_eq!(bench.sh("cat /srv/first /srv/full/file; ls -A /srv/full"), "old\nold\nfile");
}
