; Each module gets its own copy of a variable that is only read or only written.
;--- main
; HAS: @read_only = internal global { ptr, i32 } { ptr @target.llvm.
; HAS: @write_only = internal global ptr null
; HAS: @mutable = available_externally dso_local global i32
; LACKS: @forgotten
@read_only = external global { ptr, i32 }
@write_only = external global ptr
@mutable = external global i32
define i32 @main() {
  %p = load ptr, ptr @read_only
  store ptr null, ptr @write_only
  %v = load i32, ptr @mutable
  store i32 1, ptr @mutable
  ret i32 %v
}
;--- lib
; HAS: @write_only = internal global ptr null
@target = internal constant i32 7
@forgotten = internal global i32 8
@read_only = global { ptr, i32 } { ptr @target, i32 1 }
@write_only = global ptr @forgotten
@mutable = global i32 0
