owner: role
