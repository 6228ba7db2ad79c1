; In a shared object, what is defined elsewhere is not `dso_local`.
; LINK: -shared -Bsymbolic
; CLANG: -fPIC
;--- main
; HAS: @data = available_externally global i32
; HAS: define available_externally i32 @api()
@data = external dso_local global i32
declare i32 @api()
define i32 @main() {
  %r = call i32 @api()
  store i32 %r, ptr @data
  ret i32 %r
}
!llvm.module.flags = !{!0}
!0 = !{i32 8, !"PIC Level", i32 2}
;--- lib
@data = dso_local global i32 0
define dso_local i32 @api() {
  %v = load i32, ptr @data
  ret i32 %v
}
!llvm.module.flags = !{!0}
!0 = !{i32 8, !"PIC Level", i32 2}
