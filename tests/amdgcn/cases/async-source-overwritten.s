; case a tensor store's tile is rewritten: error
  @indices
  @tile
  ds_store_2addr_b32 v1, v0, v0 offset1:32
  s_wait_dscnt 0
  tensor_store_from_lds s[20:23], s[24:31]  ; here
+ s_wait_tensorcnt 0
  ds_store_b32 v1, v1  ; here

; case an async load's source is rewritten: error
  @indices
  global_load_async_to_lds_b32 v1, v1, s[2:3]  ; here
+ s_wait_asynccnt 0
  global_store_b32 v1, v1, s[2:3]  ; here
