; case a store after the signal: error block=64
  @indices
- s_barrier_signal -1
  ds_store_b32 v1, v0  ; here
  s_wait_dscnt 0
+ s_barrier_signal -1
  s_barrier_wait -1
  ds_load_b32 v3, v2  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[2:3]

; case a wave that ends counts as signalling: error block=64
  @indices
  @is first wave
  s_cbranch_scc1 .Lread
  ds_store_b32 v1, v0  ; here
  s_endpgm
.Lread:
+ @barrier
  ds_load_b32 v3, v2  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[2:3]

; case a named barrier orders only its members: error block=96
  @indices
  s_barrier_join 1
  @barrier
  s_mov_b32 m0, 0x20001
  s_bfe_u32 s10, ttmp8, 0x50019
- s_cmp_eq_u32 s10, 1
+ s_cmp_eq_u32 s10, 2
  ds_store_b32 v1, v0  ; here
  s_wait_dscnt 0
  s_cbranch_scc1 .Lend
  s_barrier_signal m0
  s_barrier_wait 1
  s_cmp_eq_u32 s10, 0
  s_cbranch_scc0 .Lend
  ds_load_b32 v3, v2  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[2:3]
.Lend:

; case atomics of a workgroup's scope: error grid=2
- global_atomic_add_u32 v9, v0, s[2:3]  ; here
+ global_atomic_add_u32 v9, v0, s[2:3] scope:SCOPE_DEV

; case a racing read matters only if it is used: error block=64
  v_and_b32 v1, 31, v0
  global_load_b32 v3, v1, s[2:3] scale_offset  ; here
  s_wait_loadcnt 0
  v_add_nc_u32 v3, 1, v3
- global_store_b32 v0, v3, s[4:5] scale_offset
  v_cmpx_gt_u32 32, v0
  global_store_b32 v1, v3, s[2:3] scale_offset  ; here

; case lanes write one value: strict
+ v_cmpx_eq_u32 0, v0
  ds_store_b32 v9, v9  ; here

; case two workgroups copy out equal tiles: strict grid=2
  @tile
  v_lshlrev_b32 v1, 2, v0
  ds_store_2addr_b32 v1, v0, v0 offset1:32
  s_wait_dscnt 0
+ @is first workgroup
+ s_cbranch_scc0 .Lend
  tensor_store_from_lds s[20:23], s[24:31]  ; here
  s_wait_tensorcnt 0
.Lend:

; case a lock in LDS, given back by a store: error block=64
  v_cmpx_eq_u32 0, v0
  ds_store_b64 v9, v[10:11]
  s_mov_b32 exec_lo, 1
  v_mov_b32 v1, 1
  s_wait_dscnt 0
  @barrier
.Llock:
  ds_cmpstore_rtn_b32 v2, v9, v1, v9
  s_wait_dscnt 0
  v_cmp_ne_u32 vcc_lo, 0, v2
  s_cbranch_vccnz .Llock
- ds_store_b32 v9, v9
  ds_store_b32 v9, v0 offset:4  ; here
+ ds_store_b32 v9, v9

; case a loop that searches is no poll: error block=64
  @indices
  ds_store_b32 v1, v0  ; here
  s_wait_dscnt 0
+ @barrier
  v_mov_b32 v2, 0
.Lsearch:
  ds_load_b32 v3, v2  ; here
  v_add_nc_u32 v2, 4, v2
  s_wait_dscnt 0
  v_cmp_ne_u32 vcc_lo, 3, v3
  s_cbranch_vccnz .Lsearch

; case nor is the bound of a loop that stores: error block=64
  @indices
  v_cmpx_eq_u32 0, v0
  ds_store_b32 v9, v9 offset:512  ; here
  s_mov_b32 exec_lo, -1
  s_wait_dscnt 0
+ @barrier
.Lfill:
  ds_store_b32 v1, v0
  ds_load_b32 v3, v9 offset:512  ; here
  v_add_nc_u32 v0, 1, v0
  s_wait_dscnt 0
  v_cmp_lt_u32 vcc_lo, v0, v3
  s_cbranch_vccnz .Lfill

; case a swap that retries with what it found is no lock: error block=64
  v_cmpx_eq_u32 0, v0
  ds_store_b32 v9, v9  ; here
  s_mov_b32 exec_lo, 1
+ s_wait_dscnt 0
+ @barrier
  @is first wave
  s_cbranch_scc1 .Lend
.Lretry:
  v_mov_b32 v3, v2
  v_add_nc_u32 v1, 1, v2
  ds_cmpstore_rtn_b32 v2, v9, v1, v3  ; here
  s_wait_dscnt 0
  v_cmp_ne_u32 vcc_lo, v3, v2
  s_cbranch_vccnz .Lretry
.Lend:

; case one lane's atomic leaves the wave's LDS accesses in order: error block=64
  @indices
  s_mov_b32 exec_lo, 1
  global_atomic_add_u32 v3, v9, v0, s[2:3] th:TH_ATOMIC_RETURN scope:SCOPE_DEV
  s_mov_b32 exec_lo, -1
+ v_xor_b32 v2, 4, v1
  ds_store_b32 v1, v0  ; here
  ds_load_b32 v4, v2  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v4, s[4:5]
