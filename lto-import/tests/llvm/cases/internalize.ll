; What no other module needs becomes internal, a comdat whole or not at all.
; LINK: -u exported_member
;--- main
; HAS: define internal void @plain() partition "part"
; HAS: define internal void @alone() {
; HAS: $pair = comdat nodeduplicate
; HAS: define linkonce_odr dso_local void @held() comdat
; HAS: define dso_local void @pinned()
; HAS: @outside = dso_local externally_initialized
; HAS: @chosen = ifunc
$alone = comdat any
$pair = comdat any
$held = comdat any
@llvm.used = appending global [1 x ptr] [ptr @pinned], section "llvm.metadata"
@pair_data = linkonce_odr global i32 0, comdat($pair)
@exported_member = weak_odr global i32 0, comdat($held)
@outside = externally_initialized global i32 0
@chosen = ifunc void (), ptr @resolver, partition "part"
@chosen_alias = alias void (), ptr @chosen, partition "part"
define ptr @resolver() {
  ret ptr @plain
}
define void @plain() partition "part" {
  ret void
}
define void @pinned() {
  ret void
}
define linkonce_odr void @alone() comdat {
  ret void
}
define linkonce_odr void @pair() comdat {
  store volatile i32 1, ptr @pair_data
  store volatile i32 1, ptr @outside
  ret void
}
define linkonce_odr void @held() comdat {
  ret void
}
define i32 @main() {
  call void @plain()
  call void @alone()
  call void @pair()
  call void @held()
  call void @chosen_alias()
  call ptr @resolver()
  ret i32 0
}
