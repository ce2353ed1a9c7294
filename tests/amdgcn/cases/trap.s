; case a failed check: error
+ s_branch .Lend
  s_trap 2  ; here
.Lend:
