side: playbook-parent
