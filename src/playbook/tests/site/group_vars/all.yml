place: playbook
