; A struct becomes the first one in use that has the same fields.
;--- main
; HAS: %by_fields = getelementptr %first,
; HAS: %namesake = getelementptr %first,
; HAS: %new = getelementptr %fresh,
; HAS: %outlives = getelementptr %survivor,
%first = type { i32, i64 }
%twin = type { i32, i64 }
%of_dead_code = type { i8, i8 }
@dead = global %of_dead_code zeroinitializer
@a = external global %first
@b = external global %twin
declare ptr @api(ptr)
define i32 @main() {
  call ptr @api(ptr @b)
  call ptr @api(ptr @a)
  ret i32 0
}
;--- lib
%other = type { i32, i64 }
%twin = type { i32, i64 }
%fresh = type <{ i32, i64 }>
%survivor = type { i8, i8 }
define ptr @api(ptr %p) {
  %by_fields = getelementptr %other, ptr %p, i64 1
  %namesake = getelementptr %twin, ptr %by_fields, i64 1
  %new = getelementptr %fresh, ptr %namesake, i64 1
  %outlives = getelementptr %survivor, ptr %new, i64 1
  ret ptr %outlives
}
