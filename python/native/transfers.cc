// The methods of the client that move tensors and files.

#include <string>
#include <utility>
#include <vector>

#include "python/native/bindings.h"
#include "python/native/memory.h"
#include "python/native/results.h"
#include "tensorkeep/base/error.h"

namespace tensorkeep::python {
namespace {

using Words = std::vector<std::string>;

// The type and id of the device that a tensor was copied to the host from.
using OriginArg = std::optional<std::pair<std::string, std::optional<int32_t>>>;

// A name, dtype, shape, place and origin.
using TensorArg =
    std::tuple<std::string, std::string, Shape, Region, OriginArg>;
using FileArg = std::pair<std::string, Region>;

// A name, dtype and shape; and the start, shape and place of one tile of that.
using TileArg =
    std::tuple<std::string, std::string, Shape, Shape, Shape, Region>;

// A name, a type's name and a place.
using BytesArg = std::tuple<std::string, std::string, Region>;

// The names of the values and of the target, and where the values begin.
using EditArg = std::tuple<std::string, std::string, Shape>;

// Metadata, seconds to live, the server's device, the ref and set to derive
// from, how many versions to keep, the base, the message and the parents.
using WriteArgs = std::tuple<Metadata, std::optional<double>, std::string,
                             std::string, std::string, uint32_t, std::string,
                             std::string, std::vector<std::string>>;

// A start and stop for each leading dimension.
using SliceArg = std::vector<std::pair<int64_t, int64_t>>;
using SelectorArg = std::pair<std::optional<std::string>, SliceArg>;

client::WriteOptions OptionsOf(const WriteArgs& args, const CallOptions& call) {
  const auto& [metadata, ttl, device, from, set, keep_last, base, message,
               parents] = args;
  client::WriteOptions options{.metadata = metadata,
                               .device = device,
                               .derive_from = from,
                               .derive_set = set,
                               .keep_last = keep_last,
                               .base = base,
                               .call = call,
                               .message = message,
                               .parents = parents};
  if (ttl) options.ttl = absl::Seconds(*ttl);
  return options;
}

client::Selector SelectorOf(const SelectorArg& arg) {
  client::Selector selector{.name = arg.first};
  for (const auto& [start, stop] : arg.second) {
    selector.slice.push_back({start, stop});
  }
  return selector;
}

absl::StatusOr<client::BlobView> ViewOf(const TensorArg& tensor) {
  const auto& [name, dtype_name, shape, region, origin] = tensor;
  TK_ASSIGN_OR_RETURN(const DType dtype, ParseDType(dtype_name));
  TK_ASSIGN_OR_RETURN(const auto place, About("blob", name, Locate(region)));
  const auto [device, data] = place;
  client::BlobView view{
      {.name = name, .bytes = data.size(), .dtype = dtype, .shape = shape},
      {data.data(), data.size()},
      device};
  if (origin) view.spec.origin = {.type = origin->first, .id = origin->second};
  return view;
}

absl::StatusOr<client::Commit> Save(
    const ClientHandle& self, const CallOptions& call, const std::string& ref,
    const std::vector<TensorArg>& tensors, const std::vector<FileArg>& files,
    const std::vector<EditArg>& edits, const WriteArgs& write) {
  std::vector<client::BlobView> blob_views;
  blob_views.reserve(tensors.size());
  for (const TensorArg& tensor : tensors) {
    TK_ASSIGN_OR_RETURN(blob_views.emplace_back(), ViewOf(tensor));
  }
  std::vector<client::FileView> file_views;
  for (const auto& [path, region] : files) {
    TK_ASSIGN_OR_RETURN(const auto place, Locate(region));
    file_views.push_back({path, {place.second.data(), place.second.size()}});
  }
  client::WriteOptions options = OptionsOf(write, call);
  for (const auto& [values, target, start] : edits)
    options.edits.push_back({values, target, start});
  return self->Save(ref, blob_views, file_views, options);
}

absl::StatusOr<std::vector<client::Commit>> PutMany(
    const ClientHandle& self, const CallOptions& call,
    const std::vector<std::pair<std::string, TensorArg>>& tensors,
    const WriteArgs& write) {
  std::vector<client::NamedValue> values;
  values.reserve(tensors.size());
  for (const auto& [ref, tensor] : tensors) {
    TK_ASSIGN_OR_RETURN(client::BlobView view, ViewOf(tensor));
    values.push_back({ref, std::move(view)});
  }
  return self->PutMany(values, OptionsOf(write, call));
}

auto GetMany(const ClientHandle& self, const CallOptions& call,
             const Words& refs, const std::optional<std::string>& name) {
  return self->GetMany(refs, {.name = name}, self.ForReading("", call));
}

auto BeginUpload(const ClientHandle& self, const CallOptions& call,
                 const std::string& ref, const WriteArgs& write) {
  return self->BeginUpload(ref, OptionsOf(write, call));
}

absl::StatusOr<client::BlobView> ViewOf(const TileArg& tile) {
  const auto& [name, dtype, whole, start, shape, region] = tile;
  TK_ASSIGN_OR_RETURN(client::BlobView view,
                      ViewOf(TensorArg{name, dtype, whole, region, {}}));
  TK_ASSIGN_OR_RETURN(view.spec,
                      BlobSpec::ForTensor(name, view.spec.dtype, whole));
  view.tile = Box{start, shape};
  return view;
}

absl::Status WriteUpload(const ClientHandle& self, const CallOptions& call,
                         const std::string& id,
                         const std::vector<TileArg>& tiles,
                         const std::vector<BytesArg>& objects) {
  std::vector<client::BlobView> views;
  views.reserve(tiles.size() + objects.size());
  for (const TileArg& tile : tiles) {
    TK_ASSIGN_OR_RETURN(views.emplace_back(), ViewOf(tile));
  }
  for (const auto& [name, type_name, region] : objects) {
    TK_ASSIGN_OR_RETURN(const auto place, Locate(region));
    const auto [device, data] = place;
    views.push_back({BlobSpec::ForBytes(name, type_name, data.size()),
                     {data.data(), data.size()},
                     device});
  }
  return self->WriteUpload(id, views, call);
}

auto Get(const ClientHandle& self, const CallOptions& call,
         const std::string& ref, const std::string& set,
         const SelectorArg& selector) {
  return self->GetBlob(ref, SelectorOf(selector), self.ForReading(set, call));
}

auto GetRows(const ClientHandle& self, const CallOptions& call,
             const std::string& ref, const std::string& set,
             const SelectorArg& box, const std::vector<uint64_t>& rows) {
  client::Selector selector = SelectorOf(box);
  selector.rows = rows;
  return self->GetBlob(ref, selector, self.ForReading(set, call));
}

auto Load(const ClientHandle& self, const CallOptions& call,
          const std::string& ref, const std::string& set,
          const std::vector<std::optional<std::string>>& names) {
  std::vector<client::Selector> selectors;
  selectors.reserve(names.size());
  for (const auto& name : names) selectors.push_back({.name = name});
  return self->Load(ref, selectors, self.ForReading(set, call));
}

absl::Status LoadInto(
    const ClientHandle& self, const CallOptions& call, const std::string& ref,
    const std::string& set,
    const std::vector<std::tuple<std::string, SliceArg, Region>>& places) {
  std::vector<client::Target> targets;
  targets.reserve(places.size());
  for (const auto& [name, slice, region] : places) {
    TK_ASSIGN_OR_RETURN(const auto place, About("blob", name, Locate(region)));
    targets.push_back({.selector = SelectorOf({name, slice}),
                       .out = place.second,
                       .device = place.first});
  }
  return self->LoadInto(ref, targets, self.ForReading(set, call)).status();
}

nb::object Attach(const ClientHandle& self, const std::string& ref,
                  const std::string& set, const std::string& device,
                  const CallArgs& args) {
  const client::Model model = Call(args).Run([&](const CallOptions& call) {
    return self->Attach(ref, {.set = set, .device = device, .call = call});
  });
  return ToPython(model, /*read_only=*/true);
}

nb::bytes ReadFile(const ClientHandle& self, const std::string& ref,
                   const std::string& path, const CallArgs& args) {
  std::string content;
  const client::Writer append = [&](std::string_view bytes) {
    content += bytes;
    return absl::OkStatus();
  };
  Call(args).Run([&](const CallOptions& call) {
    return self->ReadFile(ref, path, append, call);
  });
  return nb::bytes(content.data(), content.size());
}

nb::object Push(const ClientHandle& self, const std::string& ref,
                const std::vector<nb::bytes>& encoded_paths,
                const std::string& format, const Metadata& format_options,
                bool decode, const Words& exclude, bool include_secrets,
                const WriteArgs& write, const CallArgs& args) {
  Words paths;
  paths.reserve(encoded_paths.size());
  for (const nb::bytes& path : encoded_paths) paths.push_back(StringOf(path));
  return ToPython(Call(args).Run([&](const CallOptions& call) {
    return self->Push(paths, ref,
                      {.format = format,
                       .format_options = format_options,
                       .no_decode = !decode,
                       .exclude = exclude,
                       .include_secrets = include_secrets,
                       .write = OptionsOf(write, call)});
  }));
}

nb::object Pull(const ClientHandle& self, const std::string& ref,
                const std::string& set, const nb::bytes& encoded_folder,
                const Words& include, const Words& exclude,
                const std::string& format, const Words& drop,
                const Metadata& format_options, bool wait, bool force,
                const CallArgs& args) {
  const std::string folder = StringOf(encoded_folder);
  return ToPython(Call(args).Run([&](const CallOptions& call) {
    return self->Pull(ref, folder,
                      {.include = include,
                       .exclude = exclude,
                       .encoding = {format, drop, format_options},
                       .wait = wait,
                       .force = force,
                       .read = self.ForReading(set, call)});
  }));
}

}  // namespace

void BindTransfers(nb::class_<ClientHandle>& type) {
  type.def(
      "reading",
      [](const ClientHandle& self, const std::string& dtype,
         const std::string& held) {
        return ClientHandle{self.client, dtype, held};
      },
      nb::arg("dtype") = "", nb::arg("held") = "");
  type.def("save", Method(Save))
      .def("begin_upload", Method(BeginUpload))
      .def("write_upload", Method(WriteUpload))
      .def("commit_upload", Forward<&Client::CommitUpload, std::string>())
      .def("abort_upload", Forward<&Client::AbortUpload, std::string>())
      .def("put_many", Method(PutMany))
      .def("get", Method(Get))
      .def("get_rows", Method(GetRows))
      .def("get_many", Method(GetMany))
      .def("load", Method(Load))
      .def("load_into", Method(LoadInto))
      .def("attach", Attach)
      .def("read_file", ReadFile)
      .def("push", Push)
      .def("pull", Pull);
}

}  // namespace tensorkeep::python
