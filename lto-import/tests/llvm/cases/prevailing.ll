; One copy of a weak symbol prevails. A comdat that does not takes its members and aliases along.
;--- first
; HAS: define weak_odr hidden void @hidable()
; HAS: define weak_odr void @leader() comdat
$leader = comdat any
@member = internal global i32 0, comdat($leader)
@weak_variable = weak global i32 1
define linkonce_odr void @leader() comdat {
  store volatile i32 1, ptr @member
  ret void
}
define linkonce_odr void @hidable() unnamed_addr {
  ret void
}
define weak void @interposable() {
  ret void
}
define weak_odr hidden void @restricted() {
  ret void
}
;--- main
; HAS: define available_externally void @leader() {
; HAS: @member = available_externally
; HAS: @member_alias = available_externally
; HAS: declare void @interposable()
; HAS: @weak_variable = external global i32
; HAS: define available_externally hidden void @restricted()
$leader = comdat any
@member = internal global i32 0, comdat($leader)
@member_alias = internal alias i32, ptr @member
@weak_variable = weak global i32 2
define linkonce_odr void @leader() comdat {
  store volatile i32 1, ptr @member_alias
  ret void
}
define linkonce_odr void @hidable() unnamed_addr {
  ret void
}
define weak void @interposable() {
  ret void
}
define weak_odr void @restricted() {
  ret void
}
define i32 @main() {
  call void @leader()
  call void @hidable()
  call void @interposable()
  call void @restricted()
  %v = load volatile i32, ptr @weak_variable
  ret i32 %v
}
