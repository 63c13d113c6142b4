// The file formats of this build. Each is implemented in a folder of its own.

#ifndef TENSORKEEP_SERIALIZERS_FORMATS_H_
#define TENSORKEEP_SERIALIZERS_FORMATS_H_

#include <memory>

#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

// The safetensors format: single files, and shards with an index.
std::unique_ptr<Serializer> MakeSafetensorsSerializer();

// The checkpoints of torch.save, read without running anything in them.
std::unique_ptr<Serializer> MakePytorchSerializer();

// The folders of torch.distributed.checkpoint.
std::unique_ptr<Serializer> MakePytorchDcpSerializer();

// Flax's trees of arrays, in msgpack.
std::unique_ptr<Serializer> MakeFlaxSerializer();

// Keras's weights and models: HDF5 files, alone or in a .keras archive.
std::unique_ptr<Serializer> MakeKerasSerializer();

// GGUF, the format of ggml and llama.cpp: typed metadata, and tensors that may
// be quantized in blocks.
std::unique_ptr<Serializer> MakeGgufSerializer();

// ONNX: a model with its external data, or one bare tensor.
std::unique_ptr<Serializer> MakeOnnxSerializer();

// PaddlePaddle's tensor streams, and the programs that name them.
std::unique_ptr<Serializer> MakePaddleSerializer();

// GraphEngine, the graph compiler of Huawei's Ascend processors.

// A ModelDef: binary, as in .air files, or text, as in dumps.
std::unique_ptr<Serializer> MakeGraphEngineSerializer();

// The .om container of compiled models, which is only read.
std::unique_ptr<Serializer> MakeGraphEngineOmSerializer();

// The four kinds of file that Caffe2 writes.
std::unique_ptr<Serializer> MakeCaffe2BlobSerializer();
std::unique_ptr<Serializer> MakeCaffe2MinidbSerializer();
std::unique_ptr<Serializer> MakeCaffe2NetSerializer();
std::unique_ptr<Serializer> MakeCaffe2TensorsSerializer();

// The tensors and checkpoints of Federated Compute.
std::unique_ptr<Serializer> MakeFcpCheckpointSerializer();
std::unique_ptr<Serializer> MakeFcpTensorSerializer();

// NumPy's .npz format: a zip archive of npy files.
std::unique_ptr<Serializer> MakeNpzSerializer();

// NumPy's .npy format: one array in a file.
std::unique_ptr<Serializer> MakeNpySerializer();

// Files of bare bytes, which their sender describes in options. Neither format
// is ever recognised, and both encode any blob as one file of its bytes.

// "raw": one tensor. Needs `dtype` and `shape`, and takes `name`.
std::unique_ptr<Serializer> MakeRawSerializer();

// "bytes": one bytes blob. Takes `type` and `name`.
std::unique_ptr<Serializer> MakeBytesSerializer();

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_FORMATS_H_
