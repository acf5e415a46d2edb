package sshd

import (
	"path/filepath"
	"strings"
)

func (s *Server) configureProFTPD(o Options) {
	// mod_sftp reads authorized keys in the form of RFC 4716.
	var keys string
	for line := range strings.Lines(strings.TrimSpace(o.Authorized)) {
		s.write("key.pub", line, 0o600)
		keys += Run(s.tb, "ssh-keygen", "-e", "-f", filepath.Join(s.Dir, "key.pub"))
	}

	s.write("authorized", keys, 0o644)
	lines := append([]string{
		"ModulePath /usr/lib/proftpd", "LoadModule mod_sftp.c", "ServerType standalone", "ServerName test", "User sshd", "Group tty",
		"DefaultAddress 127.0.0.1", "SocketBindTight on", "UseIPv6 off", "UseReverseDNS off", "Port " + s.Port,
		"PidFile /run/proftpd.pid", "ScoreboardFile /run/proftpd.scoreboard", "DelayTable none", "WtmpLog off", "TransferLog none",
		"AuthOrder mod_auth_unix.c", "RequireValidShell off", "UseFtpUsers off", "AllowOverwrite on", "Umask 022",
		"SFTPEngine on", "SFTPAuthMethods publickey", "SFTPAuthorizedUserKeys file:" + filepath.Join(s.Dir, "authorized"),
	}, o.Config...)
	for _, kind := range o.HostKeys {
		lines = append(lines, "SFTPHostKey "+s.HostKeyFile(kind))
	}

	s.write("proftpd.conf", strings.Join(lines, "\n")+"\n", 0o644)
	s.args = []string{"/usr/sbin/proftpd", "--nodaemon", "--config", filepath.Join(s.Dir, "proftpd.conf")}
}
