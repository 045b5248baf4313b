#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "client/python/binding/gather.h"
#include "proto/ring/ring.h"

namespace recmeter::client {

// Launches the kernel of gather.cu through the trainer's own CUDA driver, whose refusals leave no error behind. Used
// from one thread at a time.
class Gatherer {
 public:
  // The ring is page-locked and mapped. It notes the GPU there, for a daemon that follows it.
  static absl::StatusOr<std::unique_ptr<Gatherer>> Create(const ring::Ring& ring, int gpu);

  // Copies `arrays`, each from its entry of `sources`, to the record at `offset`, and marks that as landed. False if
  // the stream is being captured or the driver refuses; part of the record may then still be written, in the stream's
  // order.
  bool Enqueue(int64_t offset, std::span<const GatherArray> arrays, const uint64_t* sources, void* stream);

 private:
  Gatherer() = default;

  bool Launch(GatherArguments& arguments, std::span<const GatherArray> arrays, const uint64_t* sources, void* stream);

  void* context_ = nullptr;
  void* function_ = nullptr;
  uint64_t ring_address_ = 0;  // As the device sees it.
  std::map<void*, uint32_t> counters_;
};

}  // namespace recmeter::client
