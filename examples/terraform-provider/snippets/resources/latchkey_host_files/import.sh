tofu import latchkey_host_files.puppet 10.0.0.5,/etc/motd,/etc/issue
