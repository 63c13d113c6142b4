// SQL for the chain of bases of the chunk `c`. They are `b1`, the nearest, to
// `b4`, and null past the root. These are macros so that each statement stays
// one literal.

#ifndef TENSORKEEP_STORAGE_CATALOG_TABLES_CHAIN_SQL_H_
#define TENSORKEEP_STORAGE_CATALOG_TABLES_CHAIN_SQL_H_

#include "tensorkeep/storage/model/stored_chunk.h"

static_assert(tensorkeep::kMaxDepth == 4);

// The subquery keeps a planner with no statistics on the index.
#define TK_JOIN_BASE(base, delta)       \
  " LEFT JOIN chunks " base " ON " base \
  ".id = (SELECT base FROM deltas "     \
  "WHERE " delta ".codec = 2 AND delta = " delta ".id LIMIT 1) "

#define TK_JOIN_BASES     \
  TK_JOIN_BASE("b1", "c") \
  TK_JOIN_BASE("b2", "b1") TK_JOIN_BASE("b3", "b2") TK_JOIN_BASE("b4", "b3")

#define TK_BASE_COLUMNS(base) \
  ", " base ".hash, " base ".size, " base ".checksum, " base ".stored_size"

#define TK_BASES_COLUMNS \
  TK_BASE_COLUMNS("b1")  \
  TK_BASE_COLUMNS("b2") TK_BASE_COLUMNS("b3") TK_BASE_COLUMNS("b4")

// Not 0 if any of the bases is marked as damaged.
#define TK_DAMAGED_BASES                                 \
  "coalesce(b1.damaged, 0) + coalesce(b2.damaged, 0) + " \
  "coalesce(b3.damaged, 0) + coalesce(b4.damaged, 0)"

#endif  // TENSORKEEP_STORAGE_CATALOG_TABLES_CHAIN_SQL_H_
