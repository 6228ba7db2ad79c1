; An imported unit loses its lists. Identified types merge, and named ones arrive as declarations.
;--- main
; HAS: name: "Theirs<int>", size: 32, flags: DIFlagFwdDecl, identifier: "theirs")
; HAS: name: "Plain", size: 32, flags: DIFlagFwdDecl, templateParams:
; HAS: name: "of_anonymous"
; LACKS: name: "Retained"
; LACKS: name: "dropped"
; LACKS: line: 99
; HAS: name: "Later", flags: DIFlagFwdDecl, identifier: "later")
declare void @api()
declare void @more()
define i32 @main() {
  call void @api()
  call void @more()
  ret i32 0
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, emissionKind: FullDebug, retainedTypes: !{!3, !5})
!1 = !DIFile(filename: "main.cc", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DICompositeType(tag: DW_TAG_class_type, name: "Both", size: 8, elements: !{!4}, identifier: "both")
!4 = !DISubprogram(name: "api", linkageName: "api", scope: !3, file: !1, line: 1, type: !DISubroutineType(types: !{}), spFlags: 0)
!5 = !DICompositeType(tag: DW_TAG_structure_type, flags: DIFlagFwdDecl, identifier: "anonymous")
;--- lib
define void @api() !dbg !6 {
  ret void, !dbg !DILocation(line: 1, scope: !6)
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, emissionKind: FullDebug, retainedTypes: !{!10, !14}, imports: !{!11}, macros: !{!12})
!1 = !DIFile(filename: "lib.cc", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !DICompositeType(tag: DW_TAG_class_type, name: "Both", size: 8, elements: !{!4}, identifier: "both")
!4 = !DISubprogram(name: "api", linkageName: "api", scope: !3, file: !1, line: 99, type: !DISubroutineType(types: !{}), spFlags: 0)
!5 = !DICompositeType(tag: DW_TAG_structure_type, size: 32, elements: !{!DIDerivedType(tag: DW_TAG_member, name: "of_anonymous", scope: !5, baseType: !9, size: 32)}, identifier: "anonymous")
!6 = distinct !DISubprogram(name: "api", scope: !3, file: !1, type: !DISubroutineType(types: !{null, !5, !7, !8}), spFlags: DISPFlagDefinition, unit: !0, declaration: !4)
!7 = !DICompositeType(tag: DW_TAG_class_type, name: "Theirs<int>", size: 32, elements: !{!DIDerivedType(tag: DW_TAG_member, name: "dropped", scope: !7, baseType: !9, size: 32)}, templateParams: !13, identifier: "theirs")
!8 = !DICompositeType(tag: DW_TAG_class_type, name: "Plain", size: 32, elements: !{}, templateParams: !13, identifier: "plain")
!9 = !DIBasicType(name: "int", size: 32, encoding: DW_ATE_signed)
!10 = !DIBasicType(name: "Retained", size: 32, encoding: DW_ATE_signed)
!11 = !DIImportedEntity(tag: DW_TAG_imported_declaration, scope: !0, entity: !10)
!12 = !DIMacro(type: DW_MACINFO_define, name: "dropped")
!13 = !{!DITemplateTypeParameter(name: "T", type: !9)}
!14 = !DICompositeType(tag: DW_TAG_class_type, name: "Later", flags: DIFlagFwdDecl, identifier: "later")
;--- more
; The copy of `Later` in lib.o wins, although nothing imported from there uses it.
define void @more() !dbg !3 {
  ret void, !dbg !DILocation(line: 1, scope: !3)
}
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2}
!0 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "more.cc", directory: "/")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = distinct !DISubprogram(name: "more", file: !1, type: !DISubroutineType(types: !{!4}), spFlags: DISPFlagDefinition, unit: !0)
!4 = !DICompositeType(tag: DW_TAG_class_type, name: "Later", size: 8, flags: DIFlagTypePassByReference, elements: !{}, identifier: "later")
