//! Rebuilds the binary when a built-in playbook or role changes.

fn main() {
    println!("cargo::rerun-if-changed=playbooks");
    println!("cargo::rerun-if-changed=roles");
}
