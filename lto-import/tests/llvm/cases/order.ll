; New globals appear in the order in which LLVM meets them, and a local gives up its name.
;--- main
; HAS: define internal void @clash.
; HAS: .symver callee, callee@V1
; LACKS: unused@V1
declare void @api(i1)
define internal void @clash() noinline {
  call void asm sideeffect "", ""()
  ret void
}
define i32 @main() {
  call void @clash()
  call void @api(i1 true)
  ret i32 0
}
;--- lib
module asm ".symver callee, callee@V1"
module asm ".symver unused, unused@V1"
@second = external global i32
@first = external global i32
declare void @callee(ptr)
declare void @argument()
declare void @in_bundle()
declare void @stored()
declare void @stored_to()
declare void @if_true()
declare void @if_false()
declare void @noted()
declare void @clash()
declare void @unused()
declare i32 @personality(...)
define void @api(i1 %c) personality ptr @personality {
  call void @callee(ptr @argument) [ "deopt"(ptr @in_bundle) ]
  store volatile ptr @stored, ptr @stored_to, !note !{ptr @noted}
  %f = select i1 %c, ptr @if_true, ptr @if_false
  store volatile ptr @second, ptr @first
  call void %f()
  call void @clash()
  ret void
}
