#include "tensorkeep/serializers/pytorch/rebuild.h"

namespace tensorkeep::pytorch {

Rebuild Rebuild::Of(const Value& outermost) {
  // The deepest usual case has three: a parameter, of a subclass, on a device.
  constexpr int kMaxWrappers = 4;
  Rebuild rebuild;
  const auto enter = [&](const Value& call) {
    rebuild.maker = MakerNamed(call.CalleeName());
    rebuild.arguments = call.Arguments();
  };
  enter(outermost);
  for (int wrappers = 0; wrappers <= kMaxWrappers; ++wrappers) {
    const std::span<const Value* const> given = rebuild.arguments;
    if (rebuild.maker == Maker::kParameter && !given.empty()) {
      if (given.size() == 4) rebuild.attributes = given[3];
      enter(*given[0]);
    } else if (rebuild.maker == Maker::kDeviceTensor && given.size() == 4) {
      rebuild.device_dtype = DTypeNamed(given[1]->GlobalName());
      rebuild.device = given[2]->text;
      enter(*given[0]);
    } else if (rebuild.maker == Maker::kSubclass && given.size() == 4) {
      rebuild.maker = MakerNamed(given[0]->GlobalName());
      rebuild.arguments = given[2]->items;
      rebuild.attributes = given[3];
    }
  }
  return rebuild;
}

bool Rebuild::is_view() const {
  const size_t count = arguments.size();
  return (maker == Maker::kTensor && count == 4) ||
         (maker == Maker::kTensorV2 && (count == 6 || count == 7)) ||
         (maker == Maker::kTensorV3 && (count == 7 || count == 8)) ||
         (maker == Maker::kQuantized && count == 7);
}

}  // namespace tensorkeep::pytorch
