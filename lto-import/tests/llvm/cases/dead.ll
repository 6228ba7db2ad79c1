; What nothing reaches is dropped, and debug info lets go of it.
;--- main
; LACKS: @dead_variable
; LACKS: @dead_labels
; HAS: declare void @dead_aliasee()
; HAS: declare void @dead_alias()
; HAS: #dbg_value(ptr poison
; HAS: distinct !{null, i32 1}
@dead_variable = global [2 x i32] zeroinitializer
@dead_labels = global ptr blockaddress(@dead_function, %label)
@dead_alias = alias void (), ptr @dead_aliasee
define void @dead_aliasee() {
  ret void
}
define void @dead_function() {
  br label %label
label:
  store i32 0, ptr @dead_variable
  ret void
}
define i32 @main() !dbg !3 {
  #dbg_value(ptr @dead_variable, !5, !DIExpression(), !6)
  #dbg_value(!DIArgList(ptr @dead_variable, i64 1), !5, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus), !6)
  ret i32 0, !dbg !6
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!notes = !{!7}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "main.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "main", file: !1, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !0)
!5 = !DILocalVariable(name: "p", scope: !3, type: !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed))
!6 = !DILocation(line: 1, scope: !3)
!7 = !{ptr @dead_function, i32 1}
