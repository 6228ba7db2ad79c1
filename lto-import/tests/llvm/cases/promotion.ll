; Locals that an import refers to get a global name, on both sides. So does a leader's comdat.
;--- main
; HAS: define available_externally hidden i32 @small.llvm.
; HAS: declare hidden void @big.llvm.
; HAS: @"\01raw.llvm.
declare i32 @api()
define i32 @main() {
  %r = call i32 @api()
  ret i32 %r
}
;--- lib
; HAS: $big.llvm.
; HAS: define hidden void @big.llvm.
; HAS: define internal void @unexported()
$big = comdat nodeduplicate
@counter = private global i32 0, comdat($big)
@"\01raw" = internal thread_local global i32 0
define internal void @unexported() noinline {
  store volatile i32 1, ptr @counter
  ret void
}
define internal void @big() noinline comdat {
  call void @unexported()
  ret void
}
define internal i32 @small() {
  %v = load volatile i32, ptr @"\01raw"
  ret i32 %v
}
define i32 @api() {
  call void @big()
  %v = call i32 @small()
  ret i32 %v
}
