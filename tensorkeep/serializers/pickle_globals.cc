#include "tensorkeep/serializers/pickle_globals.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/base/word_lists.h"
#include "tensorkeep/serializers/file_names.h"
#include "tensorkeep/serializers/pytorch/checkpoint.h"
#include "tensorkeep/serializers/pytorch/dcp_index.h"
#include "tensorkeep/serializers/pytorch/globals.h"
#include "tensorkeep/tensor/conventions/weights_name.h"

namespace tensorkeep {
namespace {

constexpr size_t kMaxGlobalsListed = 1000;
constexpr size_t kMaxGlobalBytes = 256;

bool HasPickleExtension(std::string_view path) {
  return std::ranges::any_of(WordList{".pt", ".pth", ".ckpt", ".pkl", ".pickle",
                                      ".joblib", ".pdparams"},
                             [&](std::string_view extension) {
                               return HasExtension(path, extension);
                             });
}

class GlobalsFinder {
 public:
  explicit GlobalsFinder(DecodeContext& context)
      : context_(context), heap_(context) {}

  absl::Status Read(std::string_view path, Source& file, bool is_dcp_index) {
    if (!is_dcp_index) return ReadPickles(file, heap_);
    Cursor in(file);
    pytorch::Pickle pickle;
    TK_RETURN_IF_ERROR(ReadPickle(in, heap_, pickle));
    Take(pickle);
    TK_ASSIGN_OR_RETURN(const auto entries, ReadDcpIndex(pickle, heap_));
    TK_ASSIGN_OR_RETURN(const auto items, InFileOrder(entries));
    pytorch::RankFiles files(path, context_);
    Heap item_heap(context_);
    for (const auto& [entry, item] : items) {
      // torch loads a shard of a tensor with weights_only.
      if (entry->shape) continue;
      TK_ASSIGN_OR_RETURN(RangeSource bytes, files.Open(*item));
      item_heap.Clear();
      TK_RETURN_IF_ERROR(
          About("item", entry->name, ReadPickles(bytes, item_heap)));
    }
    return absl::OkStatus();
  }

  PickleGlobals Finish(const absl::Status& read) && {
    PickleGlobals result;
    for (const auto& [harmless, name] : names_)
      result.globals.push_back({name, harmless});
    if (overflowed_)
      result.notice =
          fmt::format("it names more than {} globals", kMaxGlobalsListed);
    if (!read.ok()) result.notice = MessageOf(read);
    return result;
  }

 private:
  absl::Status ReadPickles(Source& file, Heap& heap) {
    return pytorch::ForEachPickle(
        file, heap, [this](const pytorch::Pickle& pickle) { Take(pickle); });
  }

  void Take(const pytorch::Pickle& pickle) {
    for (const pytorch::Value& value : pickle.values) {
      if (value.kind != pytorch::Value::Kind::kGlobal) continue;
      names_.emplace(pytorch::IsHarmless(value.text),
                     Printable(value.text.substr(0, kMaxGlobalBytes)));
      if (names_.size() <= kMaxGlobalsListed) continue;
      names_.erase(std::prev(names_.end()));
      overflowed_ = true;
    }
  }

  DecodeContext& context_;
  Heap heap_;
  std::set<std::pair<bool, std::string>> names_;
  bool overflowed_ = false;
};

}  // namespace

bool MayHavePickles(std::string_view path, std::string_view format,
                    std::string_view notice) {
  if (IsAppleDouble(path) || HasExtension(path, pytorch::kRankExtension))
    return false;
  if (!format.empty()) return format.starts_with("pytorch");
  return !notice.empty() || HasPickleExtension(path) ||
         HasExtension(path, ".bin") || HasExtension(path, ".tar") ||
         BaseNameOf(path) == pytorch::kIndexName;
}

absl::StatusOr<PickleGlobals> FindPickleGlobals(std::string_view path,
                                                Source& file,
                                                DecodeContext& context) {
  TK_ASSIGN_OR_RETURN(const std::string probe, ReadHead(file, kProbeBytes));
  const bool is_dcp_index =
      BaseNameOf(path) == pytorch::kIndexName && pytorch::IsDcpIndex(probe);
  // A pickle of protocol 0 or 1 has no mark, so a name alone must raise a
  // doubt.
  const bool marked =
      probe.size() > 1 && probe[0] == '\x80' && probe[1] >= 2 && probe[1] <= 5;
  const bool named = HasPickleExtension(path) ||
                     (HasExtension(path, ".bin") && WeightsName::Parse(path)
                                                        .value_or(WeightsName())
                                                        .AsLoaded()
                                                        .load_order());
  if (!marked && !named && !zip::PeekFirstEntry(probe)) return PickleGlobals();
  GlobalsFinder finder(context);
  const absl::Status status = finder.Read(path, file, is_dcp_index);
  if (!BlamesFile(status) && ReasonOf(status) != Reason::kMissingShard)
    TK_RETURN_IF_ERROR(status);
  return std::move(finder).Finish(status);
}

}  // namespace tensorkeep
