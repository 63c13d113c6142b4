// Finds ties: names in a weight set that are one parameter, as the embedding
// and the head of a language model often are.

#ifndef TENSORKEEP_SERVER_SETS_TIES_H_
#define TENSORKEEP_SERVER_SETS_TIES_H_

#include <cstdint>
#include <vector>

#include "tensorkeep/storage/model/manifest.h"

namespace tensorkeep {

// Returns groups of two or more indexes into Manifest::blobs. Equal values
// alone make no tie, since a model and its frozen copy have those too.
std::vector<std::vector<uint32_t>> FindTies(const Manifest& manifest,
                                            const SetEntry& set);

// Returns only the groups that metadata declares. Unlike the others, they
// involve no guess, so a reader may give their tensors one memory.
std::vector<std::vector<uint32_t>> FindDeclaredTies(const Manifest& manifest,
                                                    const SetEntry& set);

// Returns the set's metadata with its ties added, so that they survive in
// safetensors, which cannot share bytes between names.
Metadata MetadataWithTies(const Manifest& manifest, const SetEntry& set);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_SETS_TIES_H_
