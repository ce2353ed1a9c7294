; case a store reads a result: error
  @expert
  v_add_nc_u32 v1, 1, v0  ; here
  v_add_nc_u32 v2, 2, v0
- s_wait_alu depctr_va_vdst(2)
+ s_wait_alu depctr_va_vdst(1)
  global_store_b32 v0, v1, s[2:3] scale_offset  ; here

; case ordinary instructions overtake a transcendental: error
  @expert
  v_exp_f32 v1, v0  ; here
- v_add_f32 v2, v0, v0
+ v_log_f32 v2, v0
  s_wait_alu depctr_va_vdst(1)
  global_store_b32 v0, v1, s[2:3] scale_offset  ; here

; case a load overwrites a source: error
  @expert
  v_add_nc_u32 v2, 1, v1  ; here
+ s_wait_alu 0xfff
  global_load_b32 v1, v0, s[2:3] scale_offset  ; here

; case a store's data is overwritten: error
  @expert
  global_store_b32 v0, v1, s[2:3] scale_offset  ; here
+ s_wait_alu depctr_vm_vsrc(0)
  v_mov_b32 v1, 0  ; here

; case a finished access has read its sources: error
  @expert
  global_load_b32 v1, v2, s[2:3]  ; here
+ s_wait_loadcnt 0
  v_mov_b32 v2, 0  ; here

; case only expert mode needs the wait: error
- @expert
  v_add_nc_u32 v1, 1, v0  ; here
  global_store_b32 v0, v1, s[2:3] scale_offset  ; here

; case ordinary instructions may overtake a WMMA: strict
  @expert
  v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[16:23], 0  ; here
  v_add_f32 v4, v0, v0
- s_wait_alu depctr_va_vdst(1)
+ s_wait_alu depctr_va_vdst(0)
  global_store_b32 v0, v8, s[2:3] scale_offset  ; here
