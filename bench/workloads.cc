#include "bench/workloads.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <utility>

#include "fmt/core.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/client/client.h"

namespace tensorkeep::bench {
namespace {

std::span<const uint8_t> SmallValue(std::span<const uint8_t> data,
                                    size_t index) {
  return data.subspan(index * kSmallBytes, kSmallBytes);
}

// Puts each small value of `data` as a version of `model`.
absl::Status PutEach(const Client& client, std::string_view model,
                     std::span<const uint8_t> data) {
  for (size_t i = 0; i < data.size() / kSmallBytes; ++i) {
    TK_RETURN_IF_ERROR(client.Put(model, SmallValue(data, i)).status());
  }
  return absl::OkStatus();
}

// Gives each client an equal share of `data` to put, all at once.
absl::Status PutInParallel(std::span<const Client> clients,
                           std::span<const uint8_t> data) {
  const size_t share = data.size() / clients.size();
  return InParallel(clients.size(), [&](size_t i) {
    return PutEach(clients[i], fmt::format("bench/puts-{}", i),
                   data.subspan(i * share, share));
  });
}

// Fails unless `blobs` make up the last `size` bytes of the file.
absl::Status ExpectEndOfFile(std::vector<Blob> blobs, const std::string& path,
                             size_t size) {
  // Their names differ only in a number.
  std::ranges::sort(blobs, {}, [](const Blob& blob) {
    return std::pair(blob.spec().name.size(), blob.spec().name);
  });
  std::ifstream file(path, std::ios::binary);
  file.seekg(-static_cast<std::streamoff>(size), std::ios::end);
  std::string expected;
  for (const Blob& blob : blobs) {
    expected.resize(blob.bytes().size());
    if (!file.read(expected.data(), std::ssize(expected)) ||
        blob.bytes() != expected) {
      return absl::DataLossError(blob.spec().name + " differs from the file");
    }
  }
  return file.peek() == EOF ? absl::OkStatus()
                            : absl::DataLossError("a tensor is missing");
}

}  // namespace

absl::Status MeasureRead(const Settings& settings) {
  const Client client(settings.server);
  // Every run reads the same version, so that it stays in the server's cache.
  const std::string model = fmt::format("bench/read-{}", settings.size);
  const std::vector<uint8_t> data = Noise(settings.size, /*seed=*/0);
  if (!client.Resolve(model).ok()) {
    TK_RETURN_IF_ERROR(client.Put(model, data).status());
  }

  std::vector<uint8_t> buffer(data.size());
  const Work read = [&] { return client.GetInto(model, buffer).status(); };
  // The second read brings a large version into the cache.
  TK_RETURN_IF_ERROR(read());
  TK_RETURN_IF_ERROR(read());
  std::ranges::fill(buffer, 0);
  TK_RETURN_IF_ERROR(ReportGigabytesPerSecond("read", data.size(), read));
  return ExpectSame(buffer, data);
}

absl::Status MeasureLoad(const Settings& settings) {
  const Client client(settings.server);
  client::Model model;
  const Work load = [&]() -> absl::Status {
    TK_ASSIGN_OR_RETURN(model, client.Load("bench/model"));
    return absl::OkStatus();
  };
  TK_RETURN_IF_ERROR(load());
  // What fresh pages cost varies twofold from one load to the next.
  std::array<double, 9> samples{};
  for (double& seconds : samples) {
    model = {};
    TK_ASSIGN_OR_RETURN(seconds, SecondsOf(load));
  }
  std::ranges::sort(samples);
  fmt::print("cpp-load {}\n", static_cast<double>(settings.size) /
                                  samples[samples.size() / 2] / 1e9);
  return ExpectEndOfFile(std::move(model.blobs), settings.file, settings.size);
}

absl::Status MeasureWrite(const Settings& settings) {
  const Client client(settings.server);
  TK_RETURN_IF_ERROR(
      client.Put("bench/warm-up", Noise(settings.size / 16, FreshSeed()))
          .status());

  const std::vector<uint8_t> data = Noise(settings.size, FreshSeed());
  TK_RETURN_IF_ERROR(ReportGigabytesPerSecond("write", data.size(), [&] {
    return client.Put("bench/write", data).status();
  }));
  std::vector<uint8_t> buffer(data.size());
  TK_RETURN_IF_ERROR(client.GetInto("bench/write", buffer).status());
  return ExpectSame(buffer, data);
}

absl::Status MeasureGet(const Settings& settings) {
  const Client client(settings.server);
  const std::vector<uint8_t> data = Noise(kSmallBytes, FreshSeed());
  TK_RETURN_IF_ERROR(client.Put("bench/get", data).status());

  std::vector<uint8_t> buffer(data.size());
  TK_RETURN_IF_ERROR(ReportMedianMicroseconds("get", settings.count, [&] {
    return client.GetInto("bench/get", buffer).status();
  }));
  return ExpectSame(buffer, data);
}

absl::Status MeasurePuts(const Settings& settings) {
  std::vector<Client> clients;
  clients.reserve(settings.clients);
  for (size_t i = 0; i < settings.clients; ++i) {
    clients.emplace_back(settings.server);
  }
  // One put each opens the connections.
  TK_RETURN_IF_ERROR(
      PutInParallel(clients, Noise(clients.size() * kSmallBytes, FreshSeed())));

  const size_t total = clients.size() * settings.count;
  const std::vector<uint8_t> data = Noise(total * kSmallBytes, FreshSeed());
  TK_RETURN_IF_ERROR(
      ReportRate("puts", total, [&] { return PutInParallel(clients, data); }));
  TK_ASSIGN_OR_RETURN(const std::vector<uint8_t> last,
                      clients[0].Get<uint8_t>("bench/puts-0"));
  return ExpectSame(last, SmallValue(data, settings.count - 1));
}

absl::Status MeasureVersions(const Settings& settings) {
  const Client client(settings.server);
  const std::string model = fmt::format("bench/versions-{}", FreshSeed());
  const std::vector<uint8_t> data =
      Noise(settings.count * kSmallBytes, FreshSeed());
  // Connecting would add to the smaller count's time, and flatter the ratio.
  TK_RETURN_IF_ERROR(client.ListFormats().status());

  TK_RETURN_IF_ERROR(
      ReportSeconds("put", [&] { return PutEach(client, model, data); }));
  TK_RETURN_IF_ERROR(ReportSeconds("list", [&]() -> absl::Status {
    TK_ASSIGN_OR_RETURN(const auto versions, client.ListVersions(model));
    return versions.size() == settings.count
               ? absl::OkStatus()
               : absl::DataLossError("another number of versions was listed");
  }));

  std::vector<uint8_t> buffer(data.size());
  TK_RETURN_IF_ERROR(ReportSeconds("get", [&]() -> absl::Status {
    for (size_t i = 0; i < settings.count; ++i) {
      const auto out = std::span(buffer).subspan(i * kSmallBytes, kSmallBytes);
      TK_RETURN_IF_ERROR(
          client.GetInto(fmt::format("{}@{}", model, i + 1), out).status());
    }
    return absl::OkStatus();
  }));
  return ExpectSame(buffer, data);
}

}  // namespace tensorkeep::bench
