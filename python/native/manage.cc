// The methods of the client that move no bulk.

#include <optional>
#include <string>

#include "python/native/bindings.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/client/graphs/found_graph.h"

namespace tensorkeep::python {
namespace {

using Expected = std::optional<uint64_t>;

client::IfExpiring IfExpiringOf(bool end_ttl, bool accept_expiry) {
  if (end_ttl) return client::IfExpiring::kEndTtl;
  return accept_expiry ? client::IfExpiring::kAccept
                       : client::IfExpiring::kRefuse;
}

auto GetManifest(const ClientHandle& self, const CallOptions& call,
                 const std::string& ref, const std::string& set) {
  return self->GetManifest(ref, self.ForReading(set, call));
}

auto GetBlobStats(const ClientHandle& self, const CallOptions& call,
                  const std::string& ref, const std::string& set) {
  return self->GetBlobStats(ref, {.set = set, .call = call});
}

auto Diff(const ClientHandle& self, const CallOptions& call,
          const std::string& before, const std::string& after,
          const std::string& set) {
  return self->Diff(before, after, {.set = set, .call = call});
}

auto Delete(const ClientHandle& self, const CallOptions& call,
            const std::string& ref, bool all, bool force, bool purge) {
  return self->Delete(
      ref, {.all = all, .force = force, .purge = purge, .call = call});
}

auto SetTag(const ClientHandle& self, const CallOptions& call,
            const std::string& ref, const std::string& tag, Expected expected,
            bool end_ttl, bool accept_expiry, const std::string& message) {
  return self->SetTag(ref, tag, expected, call,
                      IfExpiringOf(end_ttl, accept_expiry), message);
}

template <auto kMethod>
absl::StatusOr<client::TagMove> MoveTag(const ClientHandle& self,
                                        const CallOptions& call,
                                        const std::string& ref,
                                        Expected expected,
                                        const std::string& message) {
  return (*self.client.*kMethod)(ref, expected, call, message);
}

// The times are in microseconds since the Unix epoch.
auto Find(const ClientHandle& self, const CallOptions& call,
          const std::string& prefix, const Metadata& metadata,
          const Metadata& notes, const std::string& parent,
          const std::string& tag, std::optional<int64_t> since,
          std::optional<int64_t> before, const std::string& author) {
  client::Search search{prefix, metadata, notes, parent, tag, {}, {}, author};
  if (since) search.since = absl::FromUnixMicros(*since);
  if (before) search.before = absl::FromUnixMicros(*before);
  return self->Find(search, call);
}

auto Protect(const ClientHandle& self, const CallOptions& call,
             const std::string& target, const std::string& tag,
             const std::vector<std::string>& movers, bool require_finite) {
  return self->Protect({target, tag, movers, require_finite}, call);
}

auto Pin(const ClientHandle& self, const CallOptions& call,
         const std::string& ref, const std::string& set,
         const std::string& device, bool follow, bool end_ttl,
         bool accept_expiry) {
  return self->Pin(ref, {.set = set,
                         .device = device,
                         .follow = follow,
                         .if_expiring = IfExpiringOf(end_ttl, accept_expiry),
                         .call = call});
}

auto Unpin(const ClientHandle& self, const CallOptions& call,
           const std::string& ref, const std::string& device) {
  return self->Unpin(ref, {.device = device, .call = call});
}

auto SetRetention(const ClientHandle& self, const CallOptions& call,
                  const std::string& target, uint32_t keep_last,
                  std::optional<double> keep_for, bool dry_run) {
  client::Retention rule{.target = target, .keep_last = keep_last};
  if (keep_for) rule.keep_for = absl::Seconds(*keep_for);
  return self->SetRetention(rule, {.dry_run = dry_run, .call = call});
}

auto ClearRetention(const ClientHandle& self, const CallOptions& call,
                    const std::string& target, bool dry_run) {
  return self->ClearRetention(target, {.dry_run = dry_run, .call = call});
}

auto Collect(const ClientHandle& self, const CallOptions& call, bool dry_run,
             bool confirm_catalog) {
  return self->Collect(
      {.dry_run = dry_run, .confirm_catalog = confirm_catalog, .call = call});
}

auto Copy(const ClientHandle& self, const CallOptions& call,
          const std::string& ref, const ClientHandle& target) {
  return self->Copy(ref, *target.client, call);
}

absl::StatusOr<std::string> GraphAsJson(const ClientHandle& self,
                                        const CallOptions& call,
                                        const std::string& ref,
                                        const std::optional<std::string>& name,
                                        const std::string& set, bool tidy) {
  TK_ASSIGN_OR_RETURN(
      client::FoundGraph graph,
      client::FindGraph(*self.client, ref, name, {.set = set, .call = call}));
  if (tidy) TidyBoundary(graph.model);
  return client::ToJson(graph);
}

}  // namespace

void BindManagement(nb::class_<ClientHandle>& type) {
  using std::string;
  type.def("resolve", Forward<&Client::Resolve, string>())
      .def("manifest", Method(GetManifest))
      .def("blob_stats", Method(GetBlobStats))
      .def("pickles", Forward<&Client::ListPickles, string>())
      .def("check_finite", Forward<&Client::CheckFinite, string>())
      .def("diff", Method(Diff))
      .def("watch", Forward<&Client::Watch, string, string>())
      .def("models", Forward<&Client::ListModels, string>())
      .def("versions", Forward<&Client::ListVersions, string, bool>())
      .def("delete", Method(Delete))
      .def("restore", Forward<&Client::Restore, string>())
      .def("tag", Method(SetTag))
      .def("untag", Method(MoveTag<&Client::DeleteTag>))
      .def("undo_tag", Method(MoveTag<&Client::UndoTag>))
      .def("tags", Forward<&Client::ListTags, string>())
      .def("tag_history", Forward<&Client::ListTagMoves, string>())
      .def("details", Forward<&Client::GetDetails, string>())
      .def("set_notes",
           Forward<&Client::SetNotes, string, Metadata, std::vector<string>>())
      .def("find", Method(Find))
      .def("promote", Forward<&Client::Promote, string, string, string>())
      .def("rename", Forward<&Client::Rename, string, string>())
      .def("protect", Method(Protect))
      .def("unprotect", Forward<&Client::Unprotect, string, string>())
      .def("protections", Forward<&Client::ListProtections, string>())
      .def("pin", Method(Pin))
      .def("unpin", Method(Unpin))
      .def("verify", Forward<&Client::Verify, string>())
      .def("collect", Method(Collect))
      .def("copy", Method(Copy))
      .def("graph", Method(GraphAsJson))
      .def("uploads", Forward<&Client::ListUploads>())
      .def("formats", Forward<&Client::ListFormats>())
      .def("stats", Forward<&Client::GetStats>())
      .def("usage", Forward<&Client::GetUsage>())
      .def("set_quota",
           Forward<&Client::SetQuota, string, std::optional<uint64_t>>())
      .def("set_retention", Method(SetRetention))
      .def("clear_retention", Method(ClearRetention))
      .def("retentions", Forward<&Client::ListRetentions, string>());
}

}  // namespace tensorkeep::python
