tofu import latchkey_machine_config.quiet 50-worker-quiet
