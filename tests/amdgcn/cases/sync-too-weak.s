; case a cluster's partial sums need an acquire: error cluster=2
  s_and_b32 s10, ttmp6, 1
  v_lshl_add_u32 v1, s10, 5, v0
  v_xor_b32 v2, 32, v1
  global_store_b32 v1, v0, s[2:3] scale_offset  ; here
  s_wait_storecnt 0
  @cluster barrier
+ global_inv scope:SCOPE_SE
+ s_wait_loadcnt 0
  global_load_b32 v3, v2, s[2:3] scale_offset  ; here
  s_wait_loadcnt 0
  global_store_b32 v1, v3, s[4:5] scale_offset

; case or loads that pass the cache: error cluster=2
  s_and_b32 s10, ttmp6, 1
  v_lshl_add_u32 v1, s10, 5, v0
  v_xor_b32 v2, 32, v1
  global_store_b128 v1, v[0:3], s[2:3] scale_offset  ; here
  s_wait_storecnt 0
  @cluster barrier
- global_load_b128 v[4:7], v2, s[2:3] scale_offset  ; here
+ global_load_b128 v[4:7], v2, s[2:3] scale_offset scope:SCOPE_SE
  s_wait_loadcnt 0
  global_store_b32 v1, v4, s[4:5] scale_offset

; case a flag needs a release: error grid=2
  @is first workgroup
  s_cbranch_scc0 .Lconsume
  global_store_b32 v0, v0, s[2:3] scale_offset  ; here
  s_wait_storecnt 0
+ global_wb scope:SCOPE_DEV
+ s_wait_storecnt 0
  global_atomic_or_b32 v9, v0, s[4:5] scope:SCOPE_DEV
  s_endpgm
.Lconsume:
  global_load_b32 v1, v9, s[4:5] scope:SCOPE_DEV
  s_wait_loadcnt 0
  v_cmp_eq_u32 vcc_lo, 0, v1
  s_cbranch_vccnz .Lconsume
  global_inv scope:SCOPE_DEV
  global_load_b32 v4, v0, s[2:3] scale_offset  ; here
  s_wait_loadcnt 0
  global_store_b32 v0, v4, s[4:5] offset:4 scale_offset
  global_store_b32 v9, v9, s[4:5]

; case and an acquire: error grid=2
  @is first workgroup
  s_cbranch_scc1 .Lconsume
  global_store_b128 v0, v[0:3], s[2:3] scale_offset scope:SCOPE_DEV  ; here
  s_wait_storecnt 0
  global_atomic_or_b32 v9, v0, s[4:5] scope:SCOPE_DEV
  s_endpgm
.Lconsume:
  global_load_b32 v1, v9, s[4:5] scope:SCOPE_DEV
  s_wait_loadcnt 0
  v_cmp_eq_u32 vcc_lo, 0, v1
  s_cbranch_vccnz .Lconsume
+ global_inv scope:SCOPE_DEV
  global_load_b128 v[4:7], v0, s[2:3] scale_offset  ; here
  s_wait_loadcnt 0
  global_store_b32 v0, v4, s[4:5] offset:4 scale_offset
