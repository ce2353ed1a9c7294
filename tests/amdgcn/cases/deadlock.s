; case a workgroup never signals the cluster: error cluster=2
- @is first workgroup
- s_cbranch_scc0 .Lwait
  s_barrier_signal -3
.Lwait:
  s_barrier_wait -3  ; here

; case only a barrier that does nothing needs no signal: error block=64
+ s_barrier_signal -1
  s_barrier_wait -1  ; here
  s_barrier_wait -3
