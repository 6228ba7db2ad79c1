; An imported alias is a clone of its function, with debug info of its own.
;--- main
; HAS: define available_externally hidden i32 @alias(i32 %x)
; HAS: define available_externally dso_local i32 @original(i32 %x)
; HAS: define available_externally dso_local void @only_alias()
; HAS: @data_alias = external thread_local global i32
declare i32 @alias(i32)
declare i32 @original(i32)
declare void @only_alias()
define i32 @main() {
  %a = call i32 @alias(i32 1)
  %b = call i32 @original(i32 %a)
  call void @only_alias()
  ret i32 %b
}
;--- lib
@data = thread_local global i32 0
@data_alias = thread_local alias i32, ptr @data
@alias = hidden alias i32 (i32), ptr @original
@only_alias = alias void (), ptr @concealed
define internal void @concealed() {
  store volatile i32 1, ptr @data_alias
  ret void
}
define i32 @original(i32 %x) !dbg !3 {
  #dbg_value(i32 %x, !5, !DIExpression(), !6)
  br label %loop
loop:
  %v = load volatile i32, ptr @data_alias, !dbg !9
  %done = icmp eq i32 %v, %x
  br i1 %done, label %exit, label %loop, !llvm.loop !10
exit:
  ret i32 %x, !dbg !6
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C11, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "lib.c", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "original", file: !1, type: !4, spFlags: DISPFlagDefinition, unit: !0, retainedNodes: !{!5})
!4 = !DISubroutineType(types: !{})
!5 = !DILocalVariable(name: "x", arg: 1, scope: !3, type: !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed))
!6 = !DILocation(line: 1, scope: !3)
!7 = distinct !DISubprogram(name: "inlined", file: !1, type: !4, spFlags: DISPFlagDefinition, unit: !0)
!8 = distinct !DILocation(line: 2, scope: !11)
!9 = !DILocation(line: 3, scope: !7, inlinedAt: !8)
!10 = distinct !{!10, !6}
!11 = distinct !DILexicalBlock(scope: !3, file: !1)
