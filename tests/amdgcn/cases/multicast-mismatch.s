; case a mask outside a cluster: error
  @tile
- s_or_b32 s24, s24, 1
  tensor_load_to_lds s[20:23], s[24:31]  ; here

; case a mask names an absent workgroup: warning cluster=2
  @tile
- s_or_b32 s24, s24, 7
+ s_or_b32 s24, s24, 3
  tensor_load_to_lds s[20:23], s[24:31]  ; here

; case partners ask for different bytes: warning cluster=2
  @indices
  s_mov_b32 m0, 3
- s_and_b32 s10, ttmp6, 1
- v_lshl_add_u32 v1, s10, 7, v1
  cluster_load_async_to_lds_b32 v2, v1, s[2:3]  ; here
