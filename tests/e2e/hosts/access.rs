//! Inventory variables, sudo with a password, a hung host, a useless /tmp and BusyBox, through the binary.

use std::fs::{self, File};
use std::process::Command;

use super::*;

/// Logins as `ops` with a key of its own, at ports that only a jump through the host itself reaches.
const INVENTORY: &str = r#"
kafka:
  hosts:
    odd: { ansible_port: 2222 }
    hung: { ansible_port: 2223 }
  vars:
    ansible_host: 127.0.0.1
    ansible_user: ops
    ansible_ssh_private_key_file: ops.key
    ansible_ssh_common_args: -o ProxyJump=broker1 -o HostKeyAlias=broker1
    ansible_become_password: "pa ss$word"
    kmend_heap: 512m
    kmend_allow: [no-spare-replica, no-spare-voter]
laptop:
  hosts:
    here: { ansible_connection: local }
"#;

const WHO: &str = "
- hosts: '{{ target }}'
  gather_facts: false
  tasks:
    - { shell: 'echo $(id -un)@$(hostname)', register: who, check_mode: false, changed_when: false }
    - debug: { var: who.stdout }
";

const FILES: &str = "
- hosts: odd
  become: true
  tasks:
    - file: { path: /srv/a b, state: directory, mode: '2750', owner: kafka, group: kafka }
    - copy: { dest: /srv/a b/c, content: '{{ ansible_facts.distribution }}', mode: '0440', owner: kafka }
    - file: { path: /srv/link, src: /srv/a b/c, state: link }
    - wait_for: { port: 9092 }
    - { command: touch /srv/ran, args: { creates: /srv/ran } }
";

#[test]
fn kmend_works_through_inventory_variables_on_a_sparse_host() {
    let lab = Lab::kafka(1).quick().start();
    Run::of(lab.laptop("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-f", "ops.key"])).succeeded();
    let busybox = File::open(extra_programs().join("bin/busybox")).unwrap();
    let mut upload = Command::new(LAB_SCRIPT);
    upload.args(["host", lab.name(), HOST, "install", "/dev/stdin", "/usr/bin/busybox"]);
    Run::of(upload.stdin(busybox)).succeeded();
    let key = fs::read_to_string(lab.dir().join("ops.key.pub")).unwrap();
    lab.sh(
        HOST,
        &format!(
            r#"useradd -m ops; echo 'ops:pa ss$word' | chpasswd; echo 'ops ALL=(ALL) ALL' >/etc/sudoers.d/ops
            mkdir ~ops/.ssh; echo '{key}' >~ops/.ssh/authorized_keys
            for port in 2222 2223; do systemd-run -q --unit=sshd$port -p Type=notify /usr/sbin/sshd -D -p $port; done
            systemctl kill -s STOP sshd2223
            mount -t tmpfs -o noexec,size=4k full /tmp; cat /dev/zero >/tmp/filler || true
            for name in $(busybox --list); do
                case $name in reboot | poweroff | halt | init) continue ;; esac
                for path in /usr/bin/$name /usr/sbin/$name; do [ ! -e $path ] || busybox ln -sf /usr/bin/busybox $path; done
            done"#
        ),
    );
    lab.write("inventory", INVENTORY);
    lab.write("who.yml", WHO);
    lab.write("files.yml", FILES);

    says(kmend(&lab, "plan who.yml -e target=odd").succeeded(), "ops@broker1");
    says(kmend(&lab, "plan who.yml -e target=odd -e ansible_become=1 -e ansible_become_user=kafka"), "kafka@broker1");
    says(kmend(&lab, "plan who.yml -e target=here").succeeded(), "root@");
    says(kmend(&lab, "plan -l odd -e ansible_become_password=").exited(4), "password");

    let run = says(kmend(&lab, "plan --format json -T 3").exited(4), "hung: ");
    Planned(json(&run)).has("changes", "vm.swappiness").has("restart", "-Xmx512m").lacks("guards", "");

    let before = lab.broker_pid(HOST);
    lab.sh(HOST, &format!("setfacl -m u:ops:r {CONFIG}"));
    kmend(&lab, "apply -l odd -T 3").succeeded();
    assert!(lab.sh(HOST, &format!("getfacl -p {CONFIG}")).contains("user:ops:r--"));
    assert_ne!(lab.broker_pid(HOST), before);
    assert_converged(&lab, "-l odd");
    kmend(&lab, "apply files.yml").succeeded();
    assert_eq!(
        lab.sh(HOST, "cd /srv; stat -c %a:%U a*/ a*/c ran; cat link"),
        "2750:kafka\n440:kafka\n644:root\nDebian"
    );
    says(kmend(&lab, "undo -l odd").succeeded(), "cannot be undone: command");
    assert_eq!(lab.sh(HOST, "ls /srv"), "ran");
    says(kmend(&lab, "status -l odd").succeeded(), "4.3.1");
}
