; Module flags merge by their behaviors, and named metadata is joined.
;--- main
; HAS: !{i32 7, !"max", i32 2}
; HAS: !{i32 8, !"min", i32 1}
; HAS: !{i32 8, !"only here", i32 0}
; HAS: !{i32 8, !"only there", i32 0}
; HAS: !{i32 4, !"override", i32 2}
; HAS: !{i32 2, !"warn", i32 1}
; HAS: !{!"a", !"b", !"b"}
; LACKS: llvm.stats
declare void @api()
define i32 @main() {
  call void @api()
  ret i32 0
}
!llvm.module.flags = !{!0, !1, !2, !3, !4, !5, !6, !7, !8}
!llvm.ident = !{!9}
!0 = !{i32 7, !"max", i32 1}
!1 = !{i32 8, !"min", i32 2}
!2 = !{i32 8, !"only here", i32 1}
!3 = !{i32 1, !"override", i32 1}
!4 = !{i32 2, !"warn", i32 1}
!5 = !{i32 5, !"append", !{!"a", !"b"}}
!6 = !{i32 6, !"unique", !{!"c", !"d"}}
!7 = !{i32 1, !"same", i32 5}
!8 = !{i32 2, !"warn or max", i32 5}
!9 = !{!"compiler"}
;--- lib
define void @api() {
  ret void
}
!llvm.module.flags = !{!0, !1, !2, !3, !4, !5, !6, !7, !8, !11}
!llvm.ident = !{!9, !10}
!llvm.stats = !{}
!0 = !{i32 7, !"max", i32 2}
!1 = !{i32 8, !"min", i32 1}
!2 = !{i32 8, !"only there", i32 1}
!3 = !{i32 4, !"override", i32 2}
!4 = !{i32 2, !"warn", i32 2}
!5 = !{i32 5, !"append", !{!"b"}}
!6 = !{i32 6, !"unique", !{!"d", !"e"}}
!7 = !{i32 1, !"same", i32 5}
!8 = !{i32 7, !"warn or max", i32 3}
!9 = !{!"compiler"}
!10 = !{!"another"}
!11 = !{i32 3, !"needs", !{!"same", i32 5}}
