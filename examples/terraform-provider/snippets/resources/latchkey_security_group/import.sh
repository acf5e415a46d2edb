tofu import latchkey_security_group.admin admin
