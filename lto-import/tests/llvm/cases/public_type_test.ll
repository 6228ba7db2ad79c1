; A test of a public class becomes `true` if the link does not see the whole program.
;--- main
; HAS: call void @llvm.assume(i1 true)
declare i1 @llvm.public.type.test(ptr, metadata)
declare void @llvm.assume(i1)
define i32 @main(ptr %vtable) !dbg !3 {
entry:
  br label %test
late:
  call void @llvm.assume(i1 %known)
  ret i32 %value
test:
  #dbg_value(ptr %vtable, !5, !DIExpression(), !6)
  %known = tail call i1 @llvm.public.type.test(ptr %vtable, metadata !"Class"), !dbg !6, !note !{}
  #dbg_value(i1 %known, !5, !DIExpression(), !6)
  %value = load i32, ptr %vtable, !dbg !6, !noundef !{}
  #dbg_value(!DIArgList(i32 %value, i1 %known), !5, !DIExpression(DW_OP_LLVM_arg, 0, DW_OP_LLVM_arg, 1, DW_OP_plus), !6)
  %negated = xor i1 %known, true
  br label %late
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "main.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "main", file: !1, type: !DISubroutineType(types: !{}), spFlags: DISPFlagDefinition, unit: !0)
!5 = !DILocalVariable(name: "p", scope: !3, type: !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed))
!6 = !DILocation(line: 1, scope: !3)
