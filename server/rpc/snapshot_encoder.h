#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tuple>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "server/base/reply.h"
#include "server/model/snapshot.h"

namespace recmeter::server {

// As in recmeter.v1.WatchSnapshotsRequest.
struct WantedRanks {
  bool all = false;
  std::optional<uint32_t> own;
};

// Whether encoding takes less time than waking another thread for it: the job has one rank and few values.
bool IsQuickToEncode(const Reading& reading);

// A recmeter.v1.Snapshot with all its ranks, as proto/json has it.
std::string JsonOf(const Reading& reading);

// Encodes a snapshot once for all its readers, and keeps that off the workers. Safe to use from many threads.
class SnapshotEncoder {
 public:
  SnapshotEncoder();
  // Finishes what OffWorker has queued.
  ~SnapshotEncoder();

  // A reply that calls `receive` on a thread of the encoder, unless there is little or nothing to encode.
  Reply<Reading> OffWorker(std::function<void(const absl::StatusOr<Reading>&)> receive);

  // A serialized message whose field 1 is the snapshot. All but a few of its bytes are shared.
  grpc::ByteBuffer Response(const Reading& reading, const WantedRanks& ranks);

  // As JsonOf.
  std::shared_ptr<const std::string> Json(const Reading& reading);

 private:
  enum class Part : uint8_t { kValues, kAllRanks, kRanksWithDrops, kJson };
  using Key = std::tuple<Part, const Revision*, const Totals*, std::vector<std::string>>;

  struct Encoded {
    Snapshot snapshot;  // So that no other has the addresses in the key.
    std::once_flag once;
    std::string bytes;
  };

  std::shared_ptr<const std::string> Share(Part part, const Reading& reading, absl::FunctionRef<std::string()> encode);
  void ForgetExpired() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Work();

  std::mutex mu_;
  std::condition_variable wake_;
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;
  std::deque<std::function<void()>> jobs_ ABSL_GUARDED_BY(mu_);  // At most one for each call in flight.
  std::map<Key, std::shared_ptr<Encoded>> shared_ ABSL_GUARDED_BY(mu_);
  std::multimap<Time, Key> expiries_ ABSL_GUARDED_BY(mu_);
  std::vector<std::thread> threads_;
};

}  // namespace recmeter::server
