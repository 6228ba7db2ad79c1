#include <sqlite3.h>
#include <string.h>

#include "check.h"

static const char FILL[] =
    "CREATE TABLE t(n INTEGER PRIMARY KEY, word TEXT); CREATE INDEX words ON t(word);"
    "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 1000)"
    "INSERT INTO t SELECT n, printf('w%d', n % 7) FROM c;";
static const char ASK[] =
    "SELECT sum(n) || ' ' || count(DISTINCT word) || ' ' || avg(n) || ' ' ||"
    " (SELECT count(*) FROM t WHERE word = 'w3') FROM t";

int check(void) {
  sqlite3 *db;
  sqlite3_stmt *query;
  CHECK(sqlite3_open(":memory:", &db) == SQLITE_OK);
  CHECK(sqlite3_exec(db, FILL, 0, 0, 0) == SQLITE_OK);
  CHECK(sqlite3_prepare_v2(db, ASK, -1, &query, 0) == SQLITE_OK && sqlite3_step(query) == SQLITE_ROW);
  CHECK(strcmp((const char *)sqlite3_column_text(query, 0), "500500 7 500.5 143") == 0);
  CHECK(sqlite3_finalize(query) == SQLITE_OK && sqlite3_close(db) == SQLITE_OK);
  return 0;
}
