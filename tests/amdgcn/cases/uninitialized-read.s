; case LDS starts undefined: error
  @indices
+ ds_store_b32 v1, v0
  ds_load_b32 v3, v1  ; here
  s_wait_dscnt 0
  global_store_b32 v1, v3, s[2:3]
