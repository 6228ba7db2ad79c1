#include <lauxlib.h>
#include <lualib.h>
#include <string.h>

#include "check.h"

static const char SCRIPT[] =
    "local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end\n"
    "local words = {'pear', 'fig', 'apple'}; table.sort(words)\n"
    "local squares = coroutine.wrap(function() for i = 1, 3 do coroutine.yield(i * i) end end)\n"
    "local _, message = pcall(error, 'oops', 0)\n"
    "return ('%d %s %d %s %.4f'):format(fib(20), table.concat(words, ','):upper(),\n"
    "  squares() + squares() + squares(), message, math.sin(1))";

int check(void) {
  lua_State *lua = luaL_newstate();
  luaL_openlibs(lua);
  CHECK(luaL_dostring(lua, SCRIPT) == 0);
  CHECK(strcmp(lua_tostring(lua, -1), "6765 APPLE,FIG,PEAR 14 oops 0.8415") == 0);
  lua_close(lua);
  return 0;
}
