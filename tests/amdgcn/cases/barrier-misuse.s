; case every wave signals the cluster: error block=64 cluster=2
+ @is first wave
+ s_cbranch_scc0 .Lwait
  s_barrier_signal -3  ; here
.Lwait:
  s_barrier_wait -3

; case a slow wave's flag is set twice: error block=64 cluster=2
  @is first wave
  s_cbranch_scc0 .Lfirst
  s_barrier_signal -3
.Lfirst:
  s_barrier_wait -3  ; here
+ @barrier
  s_cbranch_scc0 .Lsecond
  s_barrier_signal -3  ; here
.Lsecond:
  s_barrier_wait -3

; case a wave ends between signal and wait: error block=64
  s_barrier_signal -1  ; here
+ s_barrier_wait -1
  s_endpgm  ; here

; case the trap handler's barrier: error block=64
- s_barrier_signal -2  ; here
+ @barrier

; case a named barrier that is not allocated: error block=64
- s_barrier_join 5  ; here
+ s_barrier_join 4

; case a producer signals ahead: error block=64
  s_barrier_join 1
  @barrier
  s_mov_b32 m0, 0x20001
  @is first wave
  s_barrier_signal m0  ; here
- s_cbranch_scc0 .Lagain
  s_barrier_wait 1
.Lagain:
- s_cbranch_scc1 .Lend
  s_barrier_signal m0  ; here
+ s_barrier_wait 1
.Lend:
