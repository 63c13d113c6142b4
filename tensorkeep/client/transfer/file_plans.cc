#include "tensorkeep/client/transfer/file_plans.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/client/net/call.h"
#include "tensorkeep/client/transfer/send.h"
#include "tensorkeep/v1/upload.pb.h"

namespace tensorkeep::client {
namespace {

constexpr uint64_t kFirstHeadBytes = 4 * kKiB;
constexpr size_t kMaxHeadsPerRequest = 1000;
// The answers to this many that are under way fit one message, beside the plans
// of the rest.
constexpr size_t kMaxSurveysPerRequest = 4;

// How much to send first of a file whose header exceeds one message: enough for
// nearly any tokenizer, or failing that, the most that a server plans from.
constexpr uint64_t kLongHeadBytes = 16 * kMiB;
constexpr uint64_t kLongestHeadBytes = 128 * kMiB;

// An interrupted head is sent again from its start. After this many failures it
// is left to SendParts, which can resume.
constexpr int kMaxHeadBreaks = 3;

// The tags and lengths around one head or excerpt.
constexpr size_t kHeadFramingBytes = 32;

// A survey may take a round trip for each tensor. It gets about as long as the
// commit would need to do without.
absl::Duration TimeToSurvey(uint64_t bytes) {
  return absl::Seconds(2) +
         absl::Seconds(4.0 * static_cast<double>(bytes) / kGiB);
}

absl::Status Adopt(const v1::FilePlan& plan, Part& part) {
  CutPlan cuts;
  bool valid = plan.ends_size() == plan.chunk_sizes_size();
  for (int i = 0; valid && i < plan.ends_size(); ++i) {
    valid = plan.ends(i) <= part.size() && plan.chunk_sizes(i) > 0 &&
            plan.chunk_sizes(i) <= kMaxChunkBytes;
    if (valid) cuts.ExtendTo(plan.ends(i), plan.chunk_sizes(i));
  }
  if (!valid) return BadAnswer("sent a plan that does not fit its file");
  cuts.ExtendTo(part.size());
  part.cuts = std::move(cuts);
  return absl::OkStatus();
}

// What the server wants to see of one file.
struct Question {
  size_t BytesToAnswer(const Part& file) const {
    size_t bytes = head_bytes + file.name.size() + kHeadFramingBytes;
    if (!survey) return bytes;
    for (const v1::Survey::Excerpt& excerpt : survey->excerpts())
      bytes += excerpt.size() + kHeadFramingBytes;
    return bytes + survey->ByteSizeLong();
  }

  size_t part = 0;
  uint64_t head_bytes = 0;
  std::optional<v1::Survey> survey;
};

// Shows the server the heads of files, and whatever more it asks for.
class PlanAsker {
 public:
  PlanAsker(Operation& operation, const std::string& id, std::span<Part> parts)
      : operation_(operation), id_(id), parts_(parts) {}

  // Returns the heads that it asked for, but that no message can carry.
  absl::StatusOr<std::vector<PartRange>> Run(std::span<const PartRange> files) {
    for (const PartRange& file : files) {
      Question& question = waiting_.emplace_back(
          Question{file.part, std::min(file.size, kFirstHeadBytes)});
      if (parts_[file.part].size() >= kMinSurveyedFileBytes)
        question.survey.emplace();
    }
    const Stopwatch asking;
    const absl::Duration limit = TimeToSurvey(TotalBytes(files));
    while (!waiting_.empty())
      TK_RETURN_IF_ERROR(AskSome(/*stop=*/asking.elapsed() > limit));
    return std::move(too_long_);
  }

 private:
  absl::Status AskSome(bool stop) {
    v1::PlanFilesRequest request;
    request.set_upload_id(id_);
    std::vector<Question> asked;
    for (size_t used = 0, surveys = 0;
         !waiting_.empty() && asked.size() < kMaxHeadsPerRequest &&
         surveys < kMaxSurveysPerRequest;
         waiting_.pop_front()) {
      Question& question = waiting_.front();
      used += question.BytesToAnswer(parts_[question.part]);
      if (used > kMaxPayloadBytes && !asked.empty()) break;
      if (question.survey) {
        question.survey->set_stop(stop);
        surveys += question.survey->bookmark().empty() ? 0 : 1;
      }
      TK_RETURN_IF_ERROR(Answer(question, *request.add_heads()));
      asked.push_back({question.part, question.head_bytes});
    }
    v1::PlanFilesResponse response;
    TK_RETURN_IF_ERROR(Call(operation_, "PlanFiles", request, response));
    if (response.plans_size() != request.heads_size())
      return BadAnswer("did not plan every file");
    for (int i = 0; i < response.plans_size(); ++i)
      TK_RETURN_IF_ERROR(Take(response.plans(i), asked[i], stop));
    return absl::OkStatus();
  }

  absl::Status Answer(Question& question, v1::FileHead& head) {
    const Part& part = parts_[question.part];
    head.set_path(part.name);
    head.mutable_data()->resize(question.head_bytes);
    TK_RETURN_IF_ERROR(reader_.Read(part, 0, *head.mutable_data()));
    if (!question.survey) return absl::OkStatus();
    *head.mutable_survey() = *std::move(question.survey);
    uint64_t total = 0;
    for (v1::Survey::Excerpt& excerpt :
         *head.mutable_survey()->mutable_excerpts()) {
      total += excerpt.size();
      if (excerpt.offset() > part.size() ||
          excerpt.size() > part.size() - excerpt.offset() ||
          total > kMaxPayloadBytes)
        return BadAnswer("asked for more than a file or a message has");
      excerpt.mutable_data()->resize(excerpt.size());
      TK_RETURN_IF_ERROR(
          reader_.Read(part, excerpt.offset(), *excerpt.mutable_data()));
    }
    return absl::OkStatus();
  }

  absl::Status Take(const v1::FilePlan& plan, const Question& asked,
                    bool stopped) {
    Part& part = parts_[asked.part];
    const uint64_t needed = plan.head_size_needed();
    const uint64_t most = std::min<uint64_t>(part.size(), kMaxPayloadBytes);
    if (plan.has_survey()) {
      if (!stopped)
        waiting_.push_back({asked.part, asked.head_bytes, plan.survey()});
    } else if (needed == 0) {
      return Adopt(plan, part);
    } else if (needed > most) {
      too_long_.push_back({asked.part, 0, needed});
    } else if (needed > asked.head_bytes) {
      // Doubling bounds the rounds for a header that unfolds bit by bit.
      waiting_.push_back(
          {asked.part, std::clamp(2 * asked.head_bytes, needed, most)});
    }
    return absl::OkStatus();
  }

  Operation& operation_;
  const std::string& id_;
  const std::span<Part> parts_;
  PartReader reader_;
  std::deque<Question> waiting_;
  std::vector<PartRange> too_long_;
};

}  // namespace

absl::StatusOr<std::vector<uint64_t>> PlanFiles(Operation& operation,
                                                const std::string& id,
                                                std::span<Part> parts) {
  std::vector<PartRange> heads;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].is_file()) heads.push_back({i, 0, parts[i].size()});
  }
  std::vector<uint64_t> sent(parts.size());
  Retries retries(operation);
  for (int breaks = 0; breaks < kMaxHeadBreaks;) {
    TK_ASSIGN_OR_RETURN(heads, PlanAsker(operation, id, parts).Run(heads));
    for (PartRange& head : heads) {
      const uint64_t least =
          sent[head.part] == 0 ? kLongHeadBytes : kLongestHeadBytes;
      head.size = std::min(parts[head.part].size(),
                           std::clamp(head.size, least, kLongestHeadBytes));
    }
    const auto is_sent = [&](const PartRange& head) {
      return head.size <= sent[head.part];
    };
    std::erase_if(heads, is_sent);
    if (heads.empty()) break;

    const absl::Status status = SendHeads(operation, id, parts, heads, sent);
    // A busy server is waited for, and is no sign of a weak link.
    const bool broke = !status.ok() && ReasonOf(status) != Reason::kOverloaded;
    if (broke) ++breaks;
    if (broke || std::ranges::any_of(heads, is_sent)) retries.Reset();
    if (!status.ok()) TK_RETURN_IF_ERROR(retries.Wait(status));
  }
  return sent;
}

}  // namespace tensorkeep::client
