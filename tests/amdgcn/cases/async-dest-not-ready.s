; case the newest tensor copy is left in flight: error
  @indices
  @tile
  tensor_load_to_lds s[20:23], s[24:31]  ; here
  s_movk_i32 s21, 0x400
  tensor_load_to_lds s[20:23], s[24:31]
- s_wait_tensorcnt 2
+ s_wait_tensorcnt 1
  ds_load_b32 v3, v1  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[4:5]

; case an async store does not push a load out: error
  @indices
  ds_store_b32 v1, v0 offset:512
  s_wait_dscnt 0
  global_load_async_to_lds_b32 v1, v1, s[2:3]  ; here
- global_store_async_from_lds_b32 v1, v1, s[4:5] offset:512
+ global_load_async_to_lds_b32 v1, v1, s[2:3] offset:512
  s_wait_asynccnt 1
  ds_load_b32 v3, v1  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[4:5]

; case only tensor copies of one wave stay in order: error
  @indices
  @tile
  tensor_load_to_lds s[20:23], s[24:31]
  tensor_load_to_lds s[20:23], s[24:31]
  s_wait_tensorcnt 0
  global_store_b32 v1, v1, s[4:5]
  s_wait_storecnt 0
  global_load_async_to_lds_b32 v1, v1, s[2:3]  ; here
+ s_wait_asynccnt 0
  global_load_async_to_lds_b32 v1, v1, s[4:5]  ; here

; case another wave's copy needs a barrier: error block=64
  @indices
  global_load_async_to_lds_b32 v1, v1, s[2:3]  ; here
  s_wait_asynccnt 0
+ @barrier
  ds_load_b32 v3, v2  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[4:5]

; case a tensor copy arrives on a barrier in LDS: error
  @indices
  @tile
  s_bitset1_b32 s24, 18
  s_or_b32 s25, s25, 0x100
  v_mov_b32 v8, 0x800
  v_mov_b64 v[4:5], 0
  ds_store_b64 v8, v[4:5]
  s_wait_dscnt 0
  tensor_load_to_lds s[20:23], s[24:31]  ; here
.Lpoll:
  s_sleep 1
+ ds_load_b32 v4, v8
+ s_wait_dscnt 0
+ v_cmp_eq_u32 vcc_lo, 0, v4
+ s_cbranch_vccnz .Lpoll
  ds_load_b32 v3, v1  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[4:5]
