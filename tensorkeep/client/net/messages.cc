#include "tensorkeep/client/net/messages.h"

namespace tensorkeep::client {

void ReadField(v1::Change change, Change& out) {
  out = Change::kChanged;
  if (change == v1::CHANGE_ADDED) out = Change::kAdded;
  if (change == v1::CHANGE_REMOVED) out = Change::kRemoved;
  if (change == v1::CHANGE_RESHAPED) out = Change::kReshaped;
}

void ReadField(v1::Parent::State state, std::string& out) {
  out = "gone";
  if (state == v1::Parent::STATE_LIVE) out = "live";
  if (state == v1::Parent::STATE_DELETED) out = "deleted";
  if (state == v1::Parent::STATE_EXTERNAL) out = "external";
}

v1::IfExpiring ProtoOf(IfExpiring choice) {
  if (choice == IfExpiring::kEndTtl) return v1::IF_EXPIRING_END_TTL;
  if (choice == IfExpiring::kAccept) return v1::IF_EXPIRING_ACCEPT;
  return v1::IF_EXPIRING_UNSPECIFIED;
}

v1::BlobSelector ProtoOf(const Selector& selector) {
  v1::BlobSelector proto;
  if (selector.name) proto.set_name(*selector.name);
  SetSlice(selector.slice, &proto);
  proto.mutable_rows()->Add(selector.rows.begin(), selector.rows.end());
  return proto;
}

v1::WriteOptions ProtoOf(const WriteOptions& options) {
  v1::WriteOptions proto;
  proto.mutable_metadata()->insert(options.metadata.begin(),
                                   options.metadata.end());
  if (options.ttl) ToProto(*options.ttl, proto.mutable_ttl());
  proto.set_device(options.device);
  proto.set_keep_last(options.keep_last);
  proto.set_base(options.base);
  proto.set_message(options.message);
  proto.mutable_parents()->Add(options.parents.begin(), options.parents.end());
  if (!options.derive_from.empty() || !options.derive_set.empty()) {
    proto.mutable_derive_from()->set_ref(options.derive_from);
    proto.mutable_derive_from()->set_set(options.derive_set);
  }
  for (const Edit& edit : options.edits) {
    v1::Edit& out = *proto.mutable_derive_from()->add_edits();
    out.set_values(edit.values);
    out.set_target(edit.target);
    out.mutable_start()->Add(edit.start.begin(), edit.start.end());
  }
  return proto;
}

v1::Retention ProtoOf(const Retention& rule) {
  v1::Retention proto;
  proto.set_target(rule.target);
  proto.set_keep_last(rule.keep_last);
  if (rule.keep_for) ToProto(*rule.keep_for, proto.mutable_keep_for());
  return proto;
}

v1::Export ProtoOf(const Encoding& encoding, const ReadOptions& options) {
  v1::Export proto;
  proto.set_format(encoding.format);
  proto.mutable_format_options()->insert(encoding.format_options.begin(),
                                         encoding.format_options.end());
  proto.set_set(options.set);
  proto.set_dtype(options.dtype);
  proto.mutable_drop()->Assign(encoding.drop.begin(), encoding.drop.end());
  return proto;
}

}  // namespace tensorkeep::client
