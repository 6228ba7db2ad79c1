; Without PIC, what is defined elsewhere stays `dso_local`.
;--- main
; HAS: @data = available_externally dso_local global i32
; HAS: define available_externally dso_local i32 @api()
@data = external dso_local global i32
declare i32 @api()
define i32 @main() {
  %r = call i32 @api()
  store i32 %r, ptr @data
  ret i32 %r
}

;--- lib
@data = dso_local global i32 0
define dso_local i32 @api() {
  %v = load i32, ptr @data
  ret i32 %v
}

