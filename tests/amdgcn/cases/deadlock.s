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

; case a flag that nobody sets: error
+ global_atomic_or_b32 v9, v0, s[4:5] scope:SCOPE_DEV
.Lpoll:
  global_load_b32 v1, v9, s[4:5] scope:SCOPE_DEV  ; here
  s_wait_loadcnt 0
  v_cmp_eq_u32 vcc_lo, 0, v1
  s_cbranch_vccnz .Lpoll
