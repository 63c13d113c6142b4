// The tables of a catalog, by the format that added them.
// docs/internals/storage-format.md explains them.
//
// They are written as SQLite has them, and PostgreSQL's engine translates the
// types. A PostgreSQL catalog that began in format 2 has the same indexes under
// names that PostgreSQL chose.

#ifndef TENSORKEEP_STORAGE_CATALOG_SCHEMA_SCHEMA_H_
#define TENSORKEEP_STORAGE_CATALOG_SCHEMA_SCHEMA_H_

#include <string_view>

namespace tensorkeep {

inline constexpr std::string_view kFormat1Tables = R"sql(
CREATE TABLE store (
  last_id INTEGER NOT NULL,
  id TEXT NOT NULL,
  generation INTEGER NOT NULL,
  collection_held TEXT NOT NULL
) STRICT;
INSERT INTO store VALUES (0, '', 0, '');

CREATE TABLE models (
  name TEXT PRIMARY KEY,
  last_number INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE versions (
  model TEXT NOT NULL,
  number INTEGER NOT NULL,
  id INTEGER NOT NULL,
  digest BLOB NOT NULL,
  created INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  deleted INTEGER NOT NULL,
  ends INTEGER NOT NULL,
  blob_count INTEGER NOT NULL,
  file_count INTEGER NOT NULL,
  size INTEGER NOT NULL,
  PRIMARY KEY (model, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX versions_by_digest ON versions (model, digest, number);
CREATE INDEX versions_by_end ON versions (ends)
  WHERE ends < 9223372036854775807;

CREATE TABLE manifest_pages (
  version INTEGER NOT NULL,
  page INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (version, page)
) STRICT;

CREATE TABLE tags (
  model TEXT NOT NULL,
  name TEXT NOT NULL,
  number INTEGER NOT NULL,
  PRIMARY KEY (model, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX tags_by_version ON tags (model, number);

CREATE TABLE tag_moves (
  model TEXT NOT NULL,
  name TEXT NOT NULL,
  id INTEGER NOT NULL,
  from_number INTEGER NOT NULL,
  to_number INTEGER NOT NULL,
  time INTEGER NOT NULL,
  undoable INTEGER NOT NULL,
  PRIMARY KEY (model, name, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE pins (
  model TEXT NOT NULL,
  number INTEGER NOT NULL,
  set_name TEXT NOT NULL,
  device TEXT NOT NULL,
  size INTEGER NOT NULL,
  PRIMARY KEY (model, number, set_name, device)
) STRICT, WITHOUT ROWID;

CREATE TABLE packs (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  state TEXT NOT NULL,
  deadline INTEGER NOT NULL,
  size INTEGER NOT NULL,
  chunk_size INTEGER NOT NULL,
  live_size INTEGER NOT NULL
) STRICT;

CREATE TABLE chunks (
  id INTEGER PRIMARY KEY,
  namespace TEXT NOT NULL,
  hash BLOB NOT NULL,
  size INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  codec INTEGER NOT NULL,
  pack INTEGER NOT NULL,
  pack_offset INTEGER NOT NULL,
  stored_size INTEGER NOT NULL,
  damaged INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX chunks_by_hash ON chunks (namespace, hash);
CREATE INDEX chunks_by_pack ON chunks (pack) WHERE pack <> 0;

CREATE TABLE inline_chunks (
  chunk INTEGER PRIMARY KEY,
  bytes BLOB NOT NULL
) STRICT;

CREATE TABLE holds (
  holder INTEGER NOT NULL,
  chunk INTEGER NOT NULL,
  PRIMARY KEY (holder, chunk)
) STRICT, WITHOUT ROWID;
CREATE INDEX holds_by_chunk ON holds (chunk, holder);

CREATE TABLE uploads (
  id INTEGER PRIMARY KEY,
  token TEXT NOT NULL UNIQUE,
  ref TEXT NOT NULL,
  options BLOB NOT NULL,
  created INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  part_count INTEGER NOT NULL,
  size INTEGER NOT NULL,
  committed INTEGER NOT NULL,
  result BLOB NOT NULL
) STRICT;
CREATE INDEX uploads_by_expiry ON uploads (expires);

CREATE TABLE parts (
  upload INTEGER NOT NULL,
  number INTEGER NOT NULL,
  key BLOB NOT NULL,
  size INTEGER NOT NULL,
  declaration BLOB NOT NULL,
  plan BLOB NOT NULL,
  PRIMARY KEY (upload, number),
  UNIQUE (upload, key)
) STRICT;

CREATE TABLE pieces (
  upload INTEGER NOT NULL,
  part INTEGER NOT NULL,
  part_offset INTEGER NOT NULL,
  hash BLOB NOT NULL,
  size INTEGER NOT NULL,
  checksum INTEGER NOT NULL,
  PRIMARY KEY (upload, part, part_offset, hash)
) STRICT, WITHOUT ROWID;

CREATE TABLE receipts (
  key TEXT PRIMARY KEY,
  fingerprint BLOB NOT NULL,
  response BLOB NOT NULL,
  expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX receipts_by_expiry ON receipts (expires);
)sql";

// A server of format 2 added these to any catalog that it opened, so one of
// format 1 may have them.
inline constexpr std::string_view kFormat2Tables = R"sql(
CREATE TABLE IF NOT EXISTS following_pins (
  model TEXT NOT NULL,
  tag TEXT NOT NULL,
  set_name TEXT NOT NULL,
  device TEXT NOT NULL,
  PRIMARY KEY (model, tag, set_name, device)
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS retentions (
  target TEXT PRIMARY KEY,
  keep_last INTEGER NOT NULL,
  keep_for INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS quotas (
  namespace TEXT PRIMARY KEY,
  size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS accounts (
  namespace TEXT PRIMARY KEY,
  chunk_size INTEGER NOT NULL,
  record_size INTEGER NOT NULL,
  excused_size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS upload_charges (
  upload INTEGER PRIMARY KEY,
  namespace TEXT NOT NULL,
  record_size INTEGER NOT NULL,
  excused_size INTEGER NOT NULL
) STRICT;

CREATE INDEX IF NOT EXISTS damaged_chunks ON chunks (id) WHERE damaged = 1;
CREATE INDEX IF NOT EXISTS tag_moves_by_target ON tag_moves (model, to_number);

CREATE INDEX IF NOT EXISTS versions_by_state
  ON versions (model, deleted, number, ends, created);
CREATE INDEX IF NOT EXISTS tag_moves_by_version
  ON tag_moves (model, from_number, time);
CREATE INDEX IF NOT EXISTS tag_moves_in_order ON tag_moves (model, id);
CREATE INDEX IF NOT EXISTS open_uploads ON uploads (ref) WHERE committed = 0;

CREATE TABLE IF NOT EXISTS version_marks (
  model TEXT NOT NULL,
  number INTEGER NOT NULL,
  mark TEXT NOT NULL,
  PRIMARY KEY (model, number, mark)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS version_marks_by_mark
  ON version_marks (mark, model, number);

CREATE TABLE IF NOT EXISTS backups (
  token TEXT PRIMARY KEY,
  expires INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS upkeep (
  name TEXT PRIMARY KEY,
  value INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
)sql";

// The "+ 0" in parts_by_key keeps a planner from taking either index of that
// table for the other, as it may when both begin with the same column.
//
// Restoring an older dump over a PostgreSQL database leaves its newer tables in
// place, with rows that are then wrong. The last two indexes have the names
// under which PostgreSQL had them in format 2.
inline constexpr std::string_view kFormat3Tables = R"sql(
DROP TABLE IF EXISTS deltas;
CREATE TABLE deltas (
  delta INTEGER NOT NULL,
  base INTEGER NOT NULL,
  PRIMARY KEY (delta, base)
) STRICT, WITHOUT ROWID;
CREATE INDEX deltas_by_base ON deltas (base, delta);

DROP TABLE IF EXISTS blob_buckets;
CREATE TABLE blob_buckets (
  version INTEGER NOT NULL,
  bucket INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (version, bucket)
) STRICT;

DROP TABLE IF EXISTS file_hashes;
CREATE TABLE file_hashes (
  model TEXT NOT NULL,
  number INTEGER NOT NULL,
  key BLOB NOT NULL,
  sha256 BLOB NOT NULL,
  git_sha1 TEXT NOT NULL,
  PRIMARY KEY (model, number, key)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_hashes_by_key ON file_hashes (key, model);
CREATE INDEX file_hashes_by_sha256 ON file_hashes (sha256, model, number);

DROP TABLE IF EXISTS changes;
CREATE TABLE changes (
  id INTEGER PRIMARY KEY,
  time INTEGER NOT NULL,
  kind INTEGER NOT NULL,
  name TEXT NOT NULL,
  tag TEXT NOT NULL,
  number INTEGER NOT NULL,
  page INTEGER NOT NULL,
  size INTEGER NOT NULL
) STRICT;

DROP TABLE IF EXISTS journal;
CREATE TABLE journal (
  id INTEGER PRIMARY KEY,
  sequence INTEGER NOT NULL,
  token INTEGER NOT NULL,
  oldest INTEGER NOT NULL,
  base_size INTEGER NOT NULL,
  added_size INTEGER NOT NULL,
  stale_since INTEGER NOT NULL,
  rewrite_start INTEGER NOT NULL,
  rewrite_kind INTEGER NOT NULL,
  rewrite_name TEXT NOT NULL,
  rewrite_tag TEXT NOT NULL,
  rewrite_number INTEGER NOT NULL,
  rewrite_page INTEGER NOT NULL,
  closed INTEGER NOT NULL
) STRICT;
INSERT INTO journal VALUES (1, 0, 0, 0, 0, 0, 0, 0, 1, '', '', 0, 0, 0);

ALTER TABLE versions ADD COLUMN author TEXT NOT NULL DEFAULT '';
ALTER TABLE versions ADD COLUMN message TEXT NOT NULL DEFAULT '';
ALTER TABLE tag_moves ADD COLUMN author TEXT NOT NULL DEFAULT '';
ALTER TABLE tag_moves ADD COLUMN message TEXT NOT NULL DEFAULT '';
ALTER TABLE uploads ADD COLUMN authorship BLOB;
CREATE INDEX versions_by_time ON versions (created, model, number);
CREATE INDEX versions_by_author ON versions (author, model, number)
  WHERE author <> '';
CREATE INDEX tags_by_name ON tags (name, model, number);

DROP TABLE IF EXISTS annotations;
CREATE TABLE annotations (
  model TEXT NOT NULL,
  number INTEGER NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (model, number)
) STRICT;

DROP TABLE IF EXISTS labels;
CREATE TABLE labels (
  model TEXT NOT NULL,
  number INTEGER NOT NULL,
  label BLOB NOT NULL,
  PRIMARY KEY (model, number, label)
) STRICT, WITHOUT ROWID;
CREATE INDEX labels_by_label ON labels (label, model, number);

DROP TABLE IF EXISTS protections;
CREATE TABLE protections (
  target TEXT NOT NULL,
  tag TEXT NOT NULL,
  movers TEXT NOT NULL,
  require_finite INTEGER NOT NULL,
  PRIMARY KEY (target, tag)
) STRICT, WITHOUT ROWID;

DROP TABLE IF EXISTS renames;
CREATE TABLE renames (
  model TEXT NOT NULL,
  last_number INTEGER NOT NULL,
  new_name TEXT NOT NULL,
  PRIMARY KEY (model, last_number)
) STRICT, WITHOUT ROWID;

ALTER TABLE parts RENAME TO old_parts;
CREATE TABLE parts (
  upload INTEGER NOT NULL,
  number INTEGER NOT NULL,
  key BLOB NOT NULL,
  size INTEGER NOT NULL,
  declaration BLOB NOT NULL,
  plan BLOB NOT NULL,
  PRIMARY KEY (upload, number)
) STRICT;
INSERT INTO parts SELECT * FROM old_parts;
DROP TABLE old_parts;
CREATE UNIQUE INDEX parts_by_key ON parts ((upload + 0), key);

CREATE INDEX open_uploads_in_order ON uploads (token) WHERE committed = 0;
CREATE INDEX untidy_uploads ON uploads (id) WHERE committed = 2;
CREATE INDEX IF NOT EXISTS packs_state_deadline_idx ON packs (state, deadline);
CREATE INDEX IF NOT EXISTS packs_id_idx ON packs (id)
  WHERE state = 'sealed' AND live_size = 0;
)sql";

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_SCHEMA_SCHEMA_H_
