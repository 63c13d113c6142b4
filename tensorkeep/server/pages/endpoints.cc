#include "tensorkeep/server/pages/endpoints.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>

#include "google/protobuf/util/json_util.h"
#include "tensorkeep/server/pages/assets.h"
#include "tensorkeep/v1/service.pb.h"

namespace tensorkeep::pages {
namespace {

namespace pb = google::protobuf;
using hub::Answer;
using hub::AnswerOr;
using hub::Call;
using hub::Json;

// Only our own files run or load, and no text can become markup.
constexpr std::string_view kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; "
    "trusted-types 'none'";

// The messages of a stream are answered as one.
constexpr size_t kMaxMergedBytes = 4 * kMiB;

const char* MediaTypeOf(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

AnswerOr AssetNamed(const Call& call, std::string_view name) {
  const auto asset = std::ranges::find(Assets(), name, &Asset::name);
  if (asset == Assets().end())
    return absl::NotFoundError("the pages have no file " + Quote(name));
  const std::string etag = fmt::format("\"{:x}\"", Checksum(asset->text));
  Answer answer{.headers = {{"Content-Type", MediaTypeOf(name)},
                            {"ETag", etag},
                            {"Referrer-Policy", "same-origin"}},
                .policy = kPagePolicy};
  if (call.request().Header("if-none-match") == etag) {
    answer.status = 304;
  } else {
    answer.body = asset->text;
  }
  return answer;
}

AnswerOr GetIndex(Call& call) { return AssetNamed(call, "index.html"); }
AnswerOr GetAsset(Call& call) {
  return AssetNamed(call, call.arguments.front());
}

AnswerOr GetSession(Call& call) {
  Json rights = Json::object();
  for (const auto& [space, right] : call.token->rights)
    rights[space] = RightName(right);
  return Answer::Of({{"open", call.gate().is_open()},
                     {"name", call.token->name},
                     {"rights", rights}});
}

AnswerOr ListRoutes(Call& /*call*/) {
  Json routes = Json::array();
  for (const std::vector<hub::Endpoint>& list :
       {Endpoints(), hub::Endpoints()}) {
    for (const hub::Endpoint& endpoint : list) {
      if (!endpoint.method.empty())
        routes.push_back(
            fmt::format("{} /{}", endpoint.method, endpoint.pattern));
    }
  }
  return Answer::Of(routes);
}

absl::Status ReadMerged(const Call& call, const char* method,
                        const pb::Message& request, pb::Message& merged) {
  TK_ASSIGN_OR_RETURN(const auto producer, call.Open(method, request));
  const std::unique_ptr<pb::Message> one(merged.New());
  std::vector<OutPiece> pieces;
  size_t bytes = 0;
  for (auto step = Producer::Step::kMore; step != Producer::Step::kLast;) {
    TK_RETURN_IF_ERROR(call.cancel_check()());
    one->Clear();
    TK_ASSIGN_OR_RETURN(step, producer->Next(*one, pieces));
    if (bytes += one->ByteSizeLong(); bytes > kMaxMergedBytes) {
      return Error(Reason::kLimitExceeded,
                   "the answer is above {}; ask for less",
                   FormatBytes(kMaxMergedBytes));
    }
    merged.MergeFrom(*one);
  }
  return absl::OkStatus();
}

// The path ends in the name of the method.
AnswerOr CallMethod(Call& call) {
  const std::string& name = call.request().path.back();
  const pb::MethodDescriptor& method = *pb::DescriptorPool::generated_pool()
                                            ->FindServiceByName(kServiceName)
                                            ->FindMethodByName(name);
  const auto make = [](const pb::Descriptor* type) {
    return std::unique_ptr<pb::Message>(
        pb::MessageFactory::generated_factory()->GetPrototype(type)->New());
  };
  const auto request = make(method.input_type());
  const auto response = make(method.output_type());
  if (const auto parsed =
          pb::util::JsonStringToMessage(call.body, request.get());
      !parsed.ok()) {
    return Error(
        Reason::kInvalidRequest, "the body is not the JSON of a {}: {}",
        std::string(method.input_type()->name()), Quote(parsed.ToString()));
  }
  TK_RETURN_IF_ERROR(method.server_streaming()
                         ? ReadMerged(call, name.c_str(), *request, *response)
                         : call.Run(name.c_str(), *request, *response));
  Answer answer{.headers = {{"Content-Type", "application/json"}}};
  if (!pb::util::MessageToJsonString(*response, &answer.body).ok())
    return absl::InternalError("the answer cannot be written as JSON");
  return answer;
}

}  // namespace

std::vector<hub::Endpoint> Endpoints() {
  using enum hub::Needs;
  std::vector<hub::Endpoint> all = {
      {"PageFile", "GET", "", kNothing, Lane::kRead, GetIndex},
      {"PageFile", "GET", "-/web/{}", kNothing, Lane::kRead, GetAsset},
      {"PageFile", "GET", "-/routes", kNothing, Lane::kRead, ListRoutes},
      {"PageRead", "GET", "-/session", kToken, Lane::kRead, GetSession}};
  const auto add = [&](const char* name, Lane lane,
                       std::initializer_list<const char*> patterns) {
    for (const char* pattern : patterns)
      all.push_back({name, "POST", pattern, kToken, lane, CallMethod});
  };
  add("PageRead", Lane::kRead,
      {"-/api/Browse", "-/api/FindVersions", "-/api/GetDetails",
       "-/api/GetOverview", "-/api/ListModels", "-/api/ListProtections",
       "-/api/ListTagMoves", "-/api/ListTags", "-/api/ListVersions"});
  add("PageScan", Lane::kMaintenance,
      {"-/api/Diff", "-/api/GetStats", "-/api/GetUsage", "-/api/OutlineGraph",
       "-/api/PreviewBlob"});
  add("PageWrite", Lane::kWrite,
      {"-/api/Restore", "-/api/SetTag", "-/api/UndoTag"});
  return all;
}

}  // namespace tensorkeep::pages
