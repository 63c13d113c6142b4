// The round trip of random blobs. The seed is fixed, unless RC_PARAMS is set:
// RC_PARAMS="seed=7 max_success=5000" searches further.

#include <rapidcheck.h>

#include <cstdlib>
#include <set>
#include <string>
#include <utility>

#include "tests/serializers/conformance/samples.h"
#include "tests/serializers/conformance/suite.h"
#include "tests/serializers/harness.h"

namespace tensorkeep::conformance {
namespace {

// Each of these draws from the running property, and shrinks towards its first
// choice.
size_t Below(size_t limit) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<size_t>(0, limit));
}

bool OneIn(size_t chances) { return Below(chances) == chances - 1; }

template <typename T>
T OneOf(const std::vector<T>& choices) {
  return choices[Below(choices.size())];
}

std::string AnyBytes(size_t size) {
  const std::vector<uint8_t> bytes = *rc::gen::container<std::vector<uint8_t>>(
      size, rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<uint8_t>()));
  return {bytes.begin(), bytes.end()};
}

std::string AnyName() {
  if (!OneIn(3)) return fmt::format("layer{}.weight", Below(20));
  // Among them, those that mean something in one format or another.
  return OneOf<std::string>({"",
                             "0",
                             "a/b",
                             "/",
                             "..",
                             "../up",
                             ".hidden",
                             "._apple",
                             "a b",
                             " ",
                             "a\\b",
                             "w:0",
                             "^w",
                             "w#2",
                             "w#%0",
                             "\"quoted\"",
                             "line\nbreak",
                             "%41",
                             "重み",
                             "W",
                             "w",
                             "w.npy",
                             "__metadata__",
                             "__model__",
                             "model.onnx",
                             "node0",
                             "value0",
                             std::string(70, 'n'),
                             std::string(kMaxBlobNameBytes, 'n')});
}

DType AnyDType() {
  using enum DType;
  if (OneIn(3)) return AllDTypes()[Below(AllDTypes().size())].dtype;
  return OneOf<DType>({kFloat32, kFloat32, kInt32, kInt64, kUint8, kFloat16,
                       kFloat64, kBool, kString});
}

Shape AnyShape(DType dtype) {
  Shape shape(OneOf<size_t>({1, 2, 2, 0, 3, 5}));
  for (uint64_t& size : shape) size = OneOf<uint64_t>({1, 2, 3, 1, 2, 3, 0});
  if (const uint64_t block = InfoOf(dtype).block_elements; block > 1) {
    shape.resize(std::clamp<size_t>(shape.size(), 1, 2), 1);
    shape.back() *= block;
  }
  return shape;
}

Lod AnyLod(uint64_t rows) {
  Lod lod(1 + Below(2));
  for (size_t level = lod.size(); level-- > 0;) {
    std::multiset<uint64_t> offsets = {0, rows};
    for (size_t cuts = Below(3); cuts > 0; --cuts)
      offsets.insert(Below(rows + 1));
    lod[level].assign(offsets.begin(), offsets.end());
    rows = offsets.size() - 1;
  }
  return lod;
}

Quantization AnyQuantization(const Shape& shape) {
  Quantization q;
  if (!shape.empty() && OneIn(2)) q.axis = Below(shape.size());
  for (uint64_t i = 0; i < (q.axis ? shape[*q.axis] : 1); ++i) {
    // No float32 is 0.1.
    q.scales.push_back(OneOf<double>({0.5, 2, 0.1}));
    q.zero_points.push_back(OneOf<int32_t>({0, 128, -3}));
  }
  return q;
}

void AddAnyTensor(std::string name, HeldBlobs& blobs) {
  BlobSpec spec{.name = std::move(name), .dtype = AnyDType()};
  spec.shape = AnyShape(spec.dtype);
  if (!spec.shape.empty() && OneIn(6)) spec.lod = AnyLod(spec.shape.front());
  if (OneIn(6)) spec.quantization = AnyQuantization(spec.shape);
  if (OneIn(6))
    spec.origin = OneOf<Origin>({{"cpu"}, {"cuda", 1}, {"cuda", 0, 1, "host"}});
  std::string bytes;
  if (spec.dtype == DType::kString) {
    std::vector<std::string> strings(Must(ElementCount(spec.shape)));
    for (std::string& text : strings)
      text = AnyBytes(OneOf<size_t>({0, 1, 3, 3, 130}));
    bytes = EncodeStrings(strings);
  } else {
    bytes = AnyBytes(Must(ByteSize(spec.dtype, spec.shape)));
  }
  if (spec.dtype == DType::kBool) {
    for (char& byte : bytes) byte &= 1;
  }
  blobs.Add(std::move(spec), std::move(bytes));
}

void AddAnyBlob(std::string name, HeldBlobs& blobs) {
  if (!OneIn(4)) {
    AddAnyTensor(std::move(name), blobs);
  } else if (OneIn(2)) {
    const auto type = OneOf<std::string>({"string", "", "Tensor", "unheard"});
    blobs.Add(BlobSpec::ForBytes(std::move(name), type, 0), AnyBytes(Below(9)));
  } else {
    const auto framework =
        OneOf<std::string_view>({kCaffe2, kGraphEngine, kOnnx, "unheard"});
    AddGraph(std::move(name), framework, 1 + Below(3), blobs);
    if (OneIn(5)) blobs.contents.back() = Pattern(blobs.held.back().bytes);
  }
}

HeldBlobs AnyBlobs() {
  HeldBlobs blobs;
  std::set<std::string> names;
  for (size_t count = 1 + Below(5); count > 0; --count) {
    std::string name = AnyName();
    if (names.insert(name).second) AddAnyBlob(std::move(name), blobs);
  }
  for (const BlobSpec& spec : blobs.held) EXPECT_THAT(spec.Validate(), IsOk());
  return blobs;
}

rc::detail::TestParams SeededParams() {
  if (std::getenv("RC_PARAMS") != nullptr)  // NOLINT(concurrency-mt-unsafe)
    return rc::detail::configuration().testParams;
  return {.seed = 1, .maxSuccess = 200};
}

TEST_P(Encoding, RandomBlobsComeBackOrAreRefused) {
  constexpr size_t kBlobsForSeeds = 20;
  const std::vector<EncodeOptions> variants = VariantsOf(format());
  size_t offered = 0;
  size_t carried = 0;
  const auto property = [&] {
    const EncodeOptions options = OneOf(variants);
    const HeldBlobs blobs = AnyBlobs();
    for (const auto& [key, value] : options.format_options)
      RC_LOG() << key << '=' << value << '\n';
    for (const BlobSpec& spec : blobs.held)
      RC_LOG() << Quote(spec.name) << ": " << spec.TypeText() << '\n';
    const auto held = CarryWhatFits(format(), blobs, options);
    if (!held.ok()) RC_FAIL(MessageOf(held.status()));
    offered += blobs.held.size();
    carried += held->held.size();
    if (!held->held.empty() && carried <= kBlobsForSeeds)
      KeepAsSeeds(Must(RoundTrip(format(), *held, options)));
  };
  const rc::detail::TestParams params = SeededParams();
  auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), params);
  if (result.is<rc::detail::FailureResult>()) {
    // The log tells more than the list of choices does.
    FAIL() << params << '\n'
           << result.get<rc::detail::FailureResult>().description;
  }
  ASSERT_TRUE(result.is<rc::detail::SuccessResult>());
  EXPECT_GE(carried * 5, offered) << "it refuses nearly everything";
}

}  // namespace
}  // namespace tensorkeep::conformance
