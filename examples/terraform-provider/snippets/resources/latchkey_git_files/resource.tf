resource "latchkey_git_files" "proposal" {
  url         = "git@git.example.org:ops/fleet.git"
  branch      = "add-east"
  base_branch = "main"
  sign        = true
  message     = "Add the cluster east"
  files       = { "clusters/east/region" = "RegionOne\n" }
}
