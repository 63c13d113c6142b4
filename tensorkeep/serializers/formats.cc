// The one list of the formats in this build.

#include "tensorkeep/serializers/formats.h"

#include <memory>

#include "tensorkeep/serializers/registry.h"

namespace tensorkeep {
namespace {

// The order breaks ties when the primary weight set of a folder is chosen: an
// earlier format wins.
std::vector<std::unique_ptr<Serializer>> AllSerializers() {
  std::vector<std::unique_ptr<Serializer>> all;
  all.push_back(MakeSafetensorsSerializer());
  all.push_back(MakePytorchSerializer());
  all.push_back(MakeGgufSerializer());
  all.push_back(MakeOnnxSerializer());
  all.push_back(MakePaddleSerializer());
  all.push_back(MakeGraphEngineSerializer());
  all.push_back(MakeGraphEngineOmSerializer());
  all.push_back(MakeCaffe2MinidbSerializer());
  all.push_back(MakeCaffe2NetSerializer());
  all.push_back(MakeCaffe2BlobSerializer());
  all.push_back(MakeCaffe2TensorsSerializer());
  all.push_back(MakeFcpCheckpointSerializer());
  all.push_back(MakeFcpTensorSerializer());
  all.push_back(MakeNpzSerializer());
  all.push_back(MakeNpySerializer());
  all.push_back(MakePytorchDcpSerializer());
  all.push_back(MakeFlaxSerializer());
  all.push_back(MakeKerasSerializer());
  all.push_back(MakeRawSerializer());
  all.push_back(MakeBytesSerializer());
  return all;
}

}  // namespace

const Registry& Registry::Default() {
  // Never destroyed: a server's threads may still use it during exit.
  static const Registry* const kRegistry = new Registry(AllSerializers());
  return *kRegistry;
}

}  // namespace tensorkeep
