tofu import latchkey_node_keys.workers 99-worker-latchkey-ssh
