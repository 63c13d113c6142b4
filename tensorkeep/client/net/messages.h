// Between the API's messages and the client's plain values.

#ifndef TENSORKEEP_CLIENT_NET_MESSAGES_H_
#define TENSORKEEP_CLIENT_NET_MESSAGES_H_

#include <optional>
#include <vector>

#include "tensorkeep/client/fields.h"
#include "tensorkeep/client/options.h"
#include "tensorkeep/client/types.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/v1/inspect.pb.h"
#include "tensorkeep/v1/manage.pb.h"
#include "tensorkeep/v1/policy.pb.h"
#include "tensorkeep/v1/read.pb.h"
#include "tensorkeep/v1/registry.pb.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep::client {

// The result that a message stands for.
template <Listed T>
T Plain(const auto& proto);

// Each overload sets `out` from the value of a message's field.

template <typename T>
void ReadField(const T& value, T& out) {
  out = value;
}

inline void ReadField(const google::protobuf::Timestamp& time,
                      absl::Time& out) {
  out = FromProto(time);
}

// A malformed duration counts as absent.
inline void ReadField(const google::protobuf::Duration& proto,
                      std::optional<absl::Duration>& out) {
  if (const auto duration = FromProto(proto); duration.ok()) out = *duration;
}

void ReadField(v1::Change change, Change& out);
void ReadField(v1::Parent::State state, std::string& out);

template <Listed T>
void ReadField(const auto& proto, T& out) {
  out = Plain<T>(proto);
}

template <typename T>
void ReadField(const auto& value, std::optional<T>& out) {
  ReadField(value, out.emplace());
}

void ReadField(const auto& entries, Metadata& out) {
  out = {entries.begin(), entries.end()};
}

// Appends, so that the pages of a list add up.
template <typename T>
void ReadField(const auto& items, std::vector<T>& out) {
  for (const auto& item : items) ReadField(item, out.emplace_back());
}

// Reads a message into `result`, by its list in fields.h.
template <Listed T>
void ReadFields(const auto& proto, T& result) {
  ForEachField<T>([&](const Field<T>& /*field*/, auto member, auto read) {
    read(proto, [&](const auto& value) { ReadField(value, result.*member); });
  });
}

template <Listed T>
T Plain(const auto& proto) {
  T result;
  ReadFields(proto, result);
  return result;
}

v1::IfExpiring ProtoOf(IfExpiring choice);
v1::BlobSelector ProtoOf(const Selector& selector);
v1::WriteOptions ProtoOf(const WriteOptions& options);
v1::Retention ProtoOf(const Retention& rule);
v1::Export ProtoOf(const Encoding& encoding, const ReadOptions& options);

}  // namespace tensorkeep::client

#endif  // TENSORKEEP_CLIENT_NET_MESSAGES_H_
