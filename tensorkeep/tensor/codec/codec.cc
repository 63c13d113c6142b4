#include "tensorkeep/tensor/codec/codec.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensorkeep/base/digest.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/tensor/codec/plane.h"
#include "tensorkeep/tensor/codec/scratch.h"
#include "tensorkeep/tensor/codec/shuffle.h"
#include "tensorkeep/tensor/codec/sorted_delta.h"
#include "tensorkeep/tensor/device.h"
#include "tensorkeep/tensor/numbers.h"

namespace tensorkeep::codec {
namespace {

// The first value of a frame.
constexpr uint64_t kWidthMask = 0x0f;
constexpr uint64_t kRotatedFlag = 0x10;
constexpr uint64_t kDeltaFlag = 0x20;
constexpr uint64_t kSortedFlag = 0x40;

// Fewer would not pay for the tables of codes that sorting takes.
constexpr size_t kMinStepsToSort = 1024;

std::string BeginFrame(Element element, uint64_t flags, size_t size) {
  RecordWriter head;
  head.Uint(element.width | (element.rotated ? kRotatedFlag : 0) | flags);
  head.Uint(size);
  std::string frame = std::move(head).Take();
  frame.reserve(flags != 0 ? size / 4 : size);
  return frame;
}

// Adds the bytes that make no whole element.
std::optional<std::string> EndFrame(std::string frame, std::string_view plain,
                                    Element element) {
  frame += plain.substr(plain.size() - plain.size() % element.width);
  if (frame.size() + plain.size() / 32 >= plain.size()) return std::nullopt;
  return frame;
}

void WriteElements(Element element, const char* elements, size_t count,
                   Repeats repeats, std::string& frame) {
  char* planes = RoomFor(Room::kPlanes, count * element.width);
  Split(element, elements, count, planes);
  for (size_t i = 0; i < element.width; ++i) {
    WritePlane({planes + i * count, count}, repeats, frame);
  }
}

void ReadElements(Element element, RecordReader& frame, size_t count,
                  char* out) {
  char* room = RoomFor(Room::kPlanes, count * element.width);
  Planes planes{};
  for (size_t i = 0; i < element.width; ++i) {
    planes.at(i) = ReadPlane(frame, {room + i * count, count});
  }
  if (frame.ok()) Join(element, planes, count, out);
}

void ReadChanges(uint8_t width, RecordReader& frame, size_t count, char* out) {
  const size_t map_bytes = (count + 7) / 8;
  const char* map =
      ReadPlane(frame, {RoomFor(Room::kChanged, map_bytes), map_bytes});
  if (!frame.ok()) return;
  const std::string_view changed(map, map_bytes);
  if (count % 8 != 0 &&
      static_cast<uint8_t>(changed.back()) >> count % 8 != 0) {
    return frame.Fail();
  }
  const size_t step_count = CountBits(changed);
  char* steps = RoomFor(Room::kSteps, step_count * width);
  ReadElements({width}, frame, step_count, steps);
  if (frame.ok()) Add(width, changed, steps, out);
}

// In bytes, from samples.
double EstimateUnsorted(uint8_t width, std::string_view changed,
                        const char* steps, size_t step_count) {
  char* planes = RoomFor(Room::kPlanes, step_count * width);
  Split({width}, steps, step_count, planes);
  double bits = Entropy(changed) * static_cast<double>(changed.size());
  for (size_t i = 0; i < width; ++i) {
    bits += Entropy({planes + i * step_count, step_count}) *
            static_cast<double>(step_count);
  }
  return bits / 8;
}

absl::Status BadFrame() {
  return MakeError(Reason::kDamagedData, "its coded bytes are malformed");
}

}  // namespace

Element Element::Of(DType dtype) {
  if (dtype == DType::kBfloat16) return {2, true};
  if (dtype == DType::kFloat32 || dtype == DType::kComplex64) return {4, true};
  return {static_cast<uint8_t>(std::max<size_t>(NumberBytes(dtype), 1))};
}

Element Element::Guess(std::string_view bytes) {
  constexpr size_t kRuns = 16;
  constexpr size_t kRunBytes = 512;
  std::string sample;
  const size_t stride = std::max(kRunBytes, bytes.size() / kRuns / 8 * 8);
  for (size_t at = 0; at < bytes.size(); at += stride) {
    sample += bytes.substr(at, kRunBytes);
  }
  std::string planes(sample.size(), '\0');
  Element best;
  double least = Entropy(sample);
  for (const Element element :
       {Element{2}, Element{2, true}, Element{4}, Element{4, true}}) {
    const size_t count = sample.size() / element.width;
    Split(element, sample.data(), count, planes.data());
    double entropy = 0;
    for (size_t i = 0; i < element.width; ++i) {
      entropy += Entropy({planes.data() + i * count, count}) / element.width;
    }
    // Wider elements must win by 3%, since a smaller sample underestimates
    // entropy.
    if (entropy < least * (element.width == best.width ? 1 : 0.97)) {
      least = entropy;
      best = element;
    }
  }
  return best;
}

Element Element::OfFrame(std::string_view frame) {
  const uint64_t kind = RecordReader(frame).Uint();
  if (!std::has_single_bit(kind & kWidthMask)) return {};
  return {static_cast<uint8_t>(kind & kWidthMask), (kind & kRotatedFlag) != 0};
}

bool IsRepetitive(std::string_view bytes) { return Entropy(bytes) < 4; }

std::optional<std::string> Compress(std::string_view plain, Element element) {
  std::string frame = BeginFrame(element, 0, plain.size());
  WriteElements(element, plain.data(), plain.size() / element.width,
                element.width == 1 ? Repeats::kLikely : Repeats::kUnlikely,
                frame);
  return EndFrame(std::move(frame), plain, element);
}

std::optional<std::string> CompressAgainst(std::string_view plain,
                                           std::string_view base,
                                           Element element, Sorting sorting) {
  const size_t count = plain.size() / element.width;
  const size_t map_bytes = (count + 7) / 8;
  char* map = RoomFor(Room::kChanged, map_bytes);
  char* steps = RoomFor(Room::kSteps, plain.size() + element.width);
  const size_t step_count =
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): by `count`.
      Subtract(element.width, plain.data(), base.data(), count, map, steps);
  const std::string_view changed(map, map_bytes);

  std::string sorted;
  if (sorting == Sorting::kIfSmaller && HasExponent(element) &&
      step_count >= kMinStepsToSort) {
    sorted = BeginFrame(element, kDeltaFlag | kSortedFlag, plain.size());
    WriteSorted(element, base.substr(0, count * element.width), changed, steps,
                sorted);
    // It can lose where changes come in runs, as those of an embedding do.
    if (static_cast<double>(sorted.size()) <
        0.85 * EstimateUnsorted(element.width, changed, steps, step_count)) {
      return EndFrame(std::move(sorted), plain, element);
    }
  }
  std::string frame = BeginFrame(element, kDeltaFlag, plain.size());
  WritePlane(changed, Repeats::kUnlikely, frame);
  WriteElements({element.width}, steps, step_count, Repeats::kUnlikely, frame);
  if (!sorted.empty() && sorted.size() < frame.size()) frame.swap(sorted);
  return EndFrame(std::move(frame), plain, element);
}

absl::Status Expand(std::string_view frame, std::span<char> out,
                    std::string_view base) {
  const Element element = Element::OfFrame(frame);
  RecordReader in(frame);
  const uint64_t flags = (in.Uint() & ~kRotatedFlag) ^ element.width;
  const bool sorted =
      flags == (kDeltaFlag | kSortedFlag) && HasExponent(element);
  const bool delta = sorted || flags == kDeltaFlag;
  if ((flags != 0 && !delta) || in.Uint() != out.size() ||
      out.size() > kMaxChunkBytes || (delta && base.size() != out.size())) {
    return BadFrame();
  }
  const size_t count = out.size() / element.width;
  if (delta && base.data() != out.data()) base.copy(out.data(), base.size());
  if (sorted) {
    ApplySorted(element, in, out.first(count * element.width));
  } else if (delta) {
    ReadChanges(element.width, in, count, out.data());
  } else {
    ReadElements(element, in, count, out.data());
  }
  const std::span<char> tail = out.subspan(count * element.width);
  in.Raw(tail.size()).copy(tail.data(), tail.size());
  return in.done() ? absl::OkStatus() : BadFrame();
}

absl::StatusOr<Bytes> ExpandChecked(std::string_view frame, size_t size,
                                    uint64_t checksum, std::string_view base) {
  if (size > kMaxChunkBytes) return BadFrame();
  TK_ASSIGN_OR_RETURN(const Buffer buffer, HostDevice().Allocate(size));
  TK_RETURN_IF_ERROR(Expand(frame, buffer.span(), base));
  Bytes bytes = buffer.bytes();
  if (Checksum(bytes.view()) != checksum) {
    return MakeError(Reason::kDamagedData, "it does not match its checksum");
  }
  bytes.set_checksum(checksum);
  return bytes;
}

}  // namespace tensorkeep::codec
