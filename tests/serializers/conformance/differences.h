// How each format departs from the ideal one, whose exports are recognised and
// decode to exactly the blobs that went in.

#ifndef TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_DIFFERENCES_H_
#define TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_DIFFERENCES_H_

#include <string_view>
#include <vector>

#include "tensorkeep/tensor/blob_spec.h"

namespace tensorkeep::conformance {

struct Differences {
  // If its files do not describe themselves: the options that read back the
  // file of a blob. Such a format has to be named.
  Metadata (*describe)(const BlobSpec&) = nullptr;

  // Turns a blob's spec into the one that comes back.
  void (*alter)(BlobSpec&) = nullptr;

  // Whether a blob may come back under another name.
  bool renames = false;

  // Whether a file also decodes to a graph or bytes that did not go in.
  bool adds_structure = false;

  // Whether it records the device that a tensor was saved from.
  bool keeps_origin = false;

  // A node that names a tensor in this attribute also states its dtype and
  // shape, and so changes when the tensor is replaced.
  std::string_view tensor_attribute;

  // Export options that give other kinds of file.
  std::vector<Metadata> variants;
};

// None, for a format that is not listed.
const Differences& DifferencesOf(std::string_view format);

}  // namespace tensorkeep::conformance

#endif  // TENSORKEEP_TESTS_SERIALIZERS_CONFORMANCE_DIFFERENCES_H_
