; case an address is overwritten: warning
  @replays
  global_load_b32 v1, v2, s[2:3]  ; here
+ s_wait_xcnt 0
  s_mov_b32 s2, 0  ; here

; case a branch waits for translation: warning
  @replays
  global_store_b32 v0, v0, s[2:3] scale_offset  ; here
+ s_branch .Lnext
.Lnext:
  s_mov_b32 exec_lo, 1  ; here

; case a scalar load overwrites another's address: warning
  @replays
  s_load_b32 s10, s[2:3], 0  ; here
+ s_wait_xcnt 0
  s_load_b64 s[2:3], s[4:5], 0  ; here

; case changing the high register bits waits too: warning
  @replays
  global_store_b32 v0, v1, s[2:3] scale_offset  ; here
+ s_set_vgpr_msb 0
  v_mov_b32 v1, 1  ; here

; case vector addresses are translated in order: warning
  @replays
  global_load_b32 v1, v2, s[2:3]  ; here
+ global_load_b32 v2, v3, s[4:5]
  s_mov_b32 s2, 0  ; here
