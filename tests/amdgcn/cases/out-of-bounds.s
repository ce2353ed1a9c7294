; case past a buffer: error
- global_load_b32 v1, v0, s[2:3] offset:3972 scale_offset  ; here
+ global_load_b32 v1, v0, s[2:3] offset:3968 scale_offset

; case a global address that points into LDS: error
  s_mov_b64 s[10:11], src_shared_base
  v_lshlrev_b32 v1, 2, v0
- global_store_b32 v1, v0, s[10:11] offset:1024  ; here
+ flat_store_b32 v1, v0, s[10:11] offset:1024

; case past the scratch memory: error
- scratch_store_b64 off, v[0:1], off offset:60  ; here
+ scratch_store_b64 off, v[0:1], off offset:56

; case a lane past the LDS: warning
  @indices
- ds_store_b32 v1, v0 offset:3972  ; here
+ v_mov_b32 v1, 0x7fffffff
+ ds_store_b32 v1, v0

; case a tile past the LDS: error
  @tile
- s_movk_i32 s21, 0xf04
+ s_movk_i32 s21, 0xf00
  tensor_load_to_lds s[20:23], s[24:31]  ; here
