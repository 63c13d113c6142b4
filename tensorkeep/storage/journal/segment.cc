#include "tensorkeep/storage/journal/segment.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/record.h"
#include "tensorkeep/storage/catalog/tables/subject_rows.h"

namespace tensorkeep {
namespace {

constexpr std::string_view kSegmentMagic = "TKJOURNL";
constexpr uint64_t kSegmentFormat = 1;
constexpr size_t kDigitsPerWord = 16;

}  // namespace

std::optional<SegmentName> SegmentName::Parse(std::string_view text) {
  SegmentName name;
  std::string_view rest = text;
  for (uint64_t* word : {&name.sequence, &name.token, &name.previous}) {
    const std::string_view digits = rest.substr(0, kDigitsPerWord);
    std::from_chars(digits.begin(), digits.end(), *word, 16);
    rest.remove_prefix(digits.size());
  }
  return name.sequence > 0 && name.ToString() == text ? std::optional(name)
                                                      : std::nullopt;
}

std::string SegmentName::ToString() const {
  return fmt::format("{:016x}{:016x}{:016x}", sequence, token, previous);
}

void NoteLastNumber(const Segment::Record& record,
                    std::map<std::string, int64_t>& numbers) {
  const Subject& subject = record.subject;
  const auto note = [&](int64_t number) {
    int64_t& last = numbers[subject.name];
    last = std::max(last, number);
  };
  if (subject.kind == Subject::Kind::kModel) {
    ForEachSavedRow(subject.kind, record.rows,
                    [&](const Row& row) { note(row.Int(1)); });
  } else if (subject.kind == Subject::Kind::kManifestPage ||
             subject.kind == Subject::Kind::kVersion) {
    note(subject.number);
  }
}

std::string EncodeSegment(const Segment& segment) {
  RecordWriter out;
  out.Raw(kSegmentMagic);
  out.Uint(kSegmentFormat);
  out.Text(segment.name.ToString());
  out.Text(segment.store_id);
  out.Uint(segment.oldest);
  out.Int(segment.time);
  out.Int(segment.last_change);
  out.Uint(segment.closes ? 1 : 0);
  out.Uint(segment.records.size());
  for (const auto& [subject, rows] : segment.records) {
    out.Uint(static_cast<uint64_t>(subject.kind));
    out.Text(subject.name);
    out.Text(subject.tag);
    out.Int(subject.number);
    out.Int(subject.page);
    out.Text(rows);
  }
  out.Fixed(Checksum(out.bytes()));
  return std::move(out).Take();
}

absl::StatusOr<Segment> ReadSegment(PackStore& packs, const SegmentName& name) {
  const std::string text = name.ToString();
  const auto damaged = [&] {
    return Error(Reason::kDamagedData, "segment {} of the journal is damaged",
                 text);
  };
  TK_ASSIGN_OR_RETURN(const std::string bytes, packs.ReadSegment(text));
  const std::string_view body = std::string_view{bytes}.substr(
      0, bytes.size() - std::min(bytes.size(), sizeof(uint64_t)));
  RecordReader in(body);
  if (in.Raw(kSegmentMagic.size()) != kSegmentMagic ||
      RecordReader(std::string_view{bytes}.substr(body.size())).Fixed() !=
          Checksum(body))
    return damaged();
  if (const uint64_t format = in.Uint(); format > kSegmentFormat) {
    return Error(
        Reason::kNewerFormat,
        "the journal has format {}, and this server knows up to {}; upgrade it",
        format, kSegmentFormat);
  }
  if (in.Text() != text) return damaged();

  Segment segment{name,     std::string(in.Text()), in.Uint(), in.Int(),
                  in.Int(), in.Uint() != 0};
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    segment.records.push_back(
        {{static_cast<Subject::Kind>(in.Uint()), std::string(in.Text()),
          std::string(in.Text()), in.Int(), in.Int()},
         std::string(in.Text())});
  }
  if (!in.done()) return damaged();
  return segment;
}

absl::StatusOr<std::vector<SegmentName>> ListSegments(PackStore& packs) {
  TK_ASSIGN_OR_RETURN(const std::vector<std::string> texts,
                      packs.ListSegments());
  std::vector<SegmentName> names;
  for (const std::string& text : texts) {
    if (const std::optional<SegmentName> name = SegmentName::Parse(text))
      names.push_back(*name);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<SegmentName> ChainOfSegments(const std::vector<SegmentName>& names,
                                         const SegmentName& newest) {
  std::vector<SegmentName> chain = {newest};
  for (const SegmentName& name : std::views::reverse(names)) {
    if (name.sequence < chain.back().sequence) {
      chain.push_back(name);
    } else if (name.sequence == chain.back().sequence && chain.size() > 1 &&
               name.token == chain[chain.size() - 2].previous) {
      chain.back() = name;
    }
  }
  std::ranges::reverse(chain);
  return chain;
}

}  // namespace tensorkeep
