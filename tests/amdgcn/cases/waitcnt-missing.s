; case loads come back in order: error
  global_load_b32 v1, v0, s[2:3] scale_offset
  global_load_b32 v2, v0, s[4:5] scale_offset  ; here
  global_load_b32 v3, v0, s[4:5] scale_offset
- s_wait_loadcnt 2
+ s_wait_loadcnt 1
  v_add_nc_u32 v4, v1, v2  ; here

; case scalar loads come back in any order: error
  s_load_b32 s10, s[2:3], 0  ; here
  s_load_b32 s11, s[2:3], 4
- s_wait_kmcnt 1
+ s_wait_kmcnt 0
  s_add_co_i32 s12, s10, 1  ; here

; case two loads to one register: error
  global_load_b32 v1, v0, s[2:3] scale_offset  ; here
+ s_wait_loadcnt_dscnt 0x3f
  global_load_b32 v1, v0, s[4:5] scale_offset  ; here

; case a flat load needs both counters: error
  flat_load_b32 v1, v0, s[2:3] scale_offset  ; here
- s_wait_loadcnt 0
+ s_wait_loadcnt_dscnt 0
  v_mov_b32 v2, v1  ; here

; case halves of a register are apart: error
  global_load_d16_hi_b16 v1, v0, s[2:3] scale_offset  ; here
- v_mov_b16 v2.l, v1.h  ; here
+ v_mov_b16 v2.l, v1.l

; case a full counter retires its oldest: error
  @indices
  ds_store_b32 v1, v0
  ds_load_b32 v3, v1  ; here
  @62 stores
+ ds_store_b32 v1, v0
  v_mov_b32 v4, v3  ; here

; case high register bits tell registers apart: error
  s_set_vgpr_msb 0x40
  global_load_b32 v1, v0, s[2:3] scale_offset  ; here
- s_set_vgpr_msb 1
+ s_set_vgpr_msb 0
  v_mov_b32 v2, v1  ; here

; case a wait after the signal is too late: error block=64
  @indices
  ds_store_b32 v1, v0  ; here
+ s_wait_dscnt 0
  s_barrier_signal -1
- s_wait_dscnt 0
  s_barrier_wait -1
  ds_load_b32 v3, v2  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[2:3]

; case a barrier does not hand over reads in flight: error block=64
  @indices
  ds_store_b32 v1, v0
  s_wait_dscnt 0
  @barrier
  ds_load_b32 v3, v2  ; here
+ s_wait_dscnt 0
  @barrier
  ds_store_b32 v1, v1  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[2:3]

; case a tensor store does not follow its own wave's stores: error
  @indices
  @tile
  ds_store_2addr_b32 v1, v0, v0 offset1:32  ; here
+ s_wait_dscnt 0
  tensor_store_from_lds s[20:23], s[24:31]  ; here

; case a flag does not cover stores in flight: error grid=2
  @is first workgroup
  s_cbranch_scc0 .Lconsume
  v_mov_b32 v1, 1
  global_store_b128 v0, v[0:3], s[2:3] scale_offset scope:SCOPE_DEV  ; here
+ s_wait_storecnt 0
  global_store_b32 v9, v1, s[4:5] scope:SCOPE_DEV
  s_endpgm
.Lconsume:
  global_load_b32 v1, v9, s[4:5] scope:SCOPE_DEV
  s_wait_loadcnt 0
  v_cmp_eq_u32 vcc_lo, 0, v1
  s_cbranch_vccnz .Lconsume
  global_load_b128 v[4:7], v0, s[2:3] scale_offset scope:SCOPE_DEV  ; here
  s_wait_loadcnt 0
  global_store_b32 v0, v4, s[4:5] offset:4 scale_offset

; case memory changes under a scalar load: strict
  s_load_b32 s10, s[2:3], 0  ; here
+ s_wait_kmcnt 0
  global_store_b32 v0, v0, s[2:3] scale_offset  ; here
