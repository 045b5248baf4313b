#include "server/rpc/snapshot_encoder.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <utility>

#include "proto/json/message_json.h"
#include "server/rpc/codec.h"

namespace recmeter::server {
namespace {

// Several, so that one run's large snapshot does not hold up another's.
constexpr int kEncoderThreads = 3;
constexpr uint32_t kMostRanksUnasked = 32;
constexpr size_t kMostQuickValues = 256;
// Watchers take a snapshot of up to that age.
constexpr Duration kValuesSharedFor = std::chrono::seconds(1);
// These say how long each rank has been idle.
constexpr Duration kRanksSharedFor = std::chrono::milliseconds(100);

static_assert(v1::GetSnapshotResponse::kSnapshotFieldNumber == 1 &&
              v1::WatchSnapshotsResponse::kSnapshotFieldNumber == 1 &&
              v1::FinishEvaluationResponse::kSnapshotFieldNumber == 1);

grpc::Slice SliceSharing(std::shared_ptr<const std::string> bytes) {
  using Owner = std::shared_ptr<const std::string>;
  const std::string& text = *bytes;
  return {const_cast<char*>(text.data()), text.size(), [](void* owner) { delete static_cast<Owner*>(owner); },
          new Owner(std::move(bytes))};
}

// What goes before the `bytes` of a message's field 1.
grpc::Slice FieldHeader(size_t bytes) {
  std::array<uint8_t, 11> header = {(1 << 3) | 2};
  const uint8_t* const end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(bytes, &header[1]);
  return {header.data(), static_cast<size_t>(end - header.data())};
}

}  // namespace

bool IsQuickToEncode(const Reading& reading) {
  const RunProgress& progress = reading.snapshot.progress();
  const RunSchema& schema = *progress.schema;
  size_t values = 0;
  for (size_t task = 0; task < schema.config().tasks.size() && values <= kMostQuickValues; ++task) {
    values += schema.metrics(task).size();
  }
  const bool has_inputs = !schema.plan().inputs.empty();  // Which may be cut into slices.
  return progress.attempt->world_size <= 1 && values <= kMostQuickValues && !has_inputs;
}

std::string JsonOf(const Reading& reading) {
  v1::Snapshot snapshot;
  Encode(reading, snapshot);
  return ToJson(snapshot);
}

SnapshotEncoder::SnapshotEncoder() {
  for (int i = 0; i < kEncoderThreads; ++i) threads_.emplace_back([this] { Work(); });
}

SnapshotEncoder::~SnapshotEncoder() {
  {
    const std::lock_guard lock(mu_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

Reply<Reading> SnapshotEncoder::OffWorker(std::function<void(const absl::StatusOr<Reading>&)> receive) {
  return Reply<Reading>([this, receive = std::move(receive)](absl::StatusOr<Reading> reading) mutable {
    if (!reading.ok() || IsQuickToEncode(*reading)) return receive(reading);
    const std::lock_guard lock(mu_);
    jobs_.emplace_back([receive = std::move(receive), reading = std::move(reading)] { receive(reading); });
    wake_.notify_one();
  });
}

// Protobuf reads the encodings of several messages in a row as one message with the fields of all.
grpc::ByteBuffer SnapshotEncoder::Response(const Reading& reading, const WantedRanks& ranks) {
  const RunProgress& progress = reading.snapshot.progress();
  std::vector<grpc::Slice> slices(1);
  v1::Snapshot own;
  if (IsQuickToEncode(reading)) {
    Encode(reading, own);
  } else {
    slices.push_back(SliceSharing(Share(Part::kValues, reading, [&] {
      v1::Snapshot values;
      EncodeShared(reading, values);
      return values.SerializeAsString();
    })));
    EncodeForReader(reading, own);
    const bool lists_all = ranks.all || progress.attempt->world_size <= kMostRanksUnasked;
    if (lists_all || !ranks.own) {
      slices.push_back(SliceSharing(Share(lists_all ? Part::kAllRanks : Part::kRanksWithDrops, reading, [&] {
        v1::Snapshot listed;
        for (const RankState& rank : progress.ranks) {
          if (lists_all || rank.reported_dropped_rows > 0) Encode(rank, *progress.attempt, *listed.add_ranks());
        }
        return listed.SerializeAsString();
      })));
    } else if (const RankState* const rank = progress.FindRank(*ranks.own)) {
      Encode(*rank, *progress.attempt, *own.add_ranks());
    }
  }
  slices.emplace_back(own.SerializeAsString());
  size_t bytes = 0;
  for (const grpc::Slice& slice : slices) bytes += slice.size();
  slices.front() = FieldHeader(bytes);
  return {slices.data(), slices.size()};
}

std::shared_ptr<const std::string> SnapshotEncoder::Json(const Reading& reading) {
  const bool is_alike_for_all = !reading.incomplete && reading.snapshot.revision->Age() == Duration::zero();
  if (!is_alike_for_all) return std::make_shared<std::string>(JsonOf(reading));
  return Share(Part::kJson, reading, [&] { return JsonOf(reading); });
}

std::shared_ptr<const std::string> SnapshotEncoder::Share(Part part, const Reading& reading,
                                                          absl::FunctionRef<std::string()> encode) {
  std::unique_lock lock(mu_);
  ForgetExpired();
  const auto [place, is_new] =
      shared_.try_emplace({part, reading.snapshot.revision.get(), reading.snapshot.totals.get(), reading.wanted});
  if (is_new) {
    place->second = std::make_shared<Encoded>();
    place->second->snapshot = reading.snapshot;
    if (expiries_.empty()) wake_.notify_one();
    expiries_.emplace(Clock::now() + (part == Part::kValues ? kValuesSharedFor : kRanksSharedFor), place->first);
  }
  const std::shared_ptr<Encoded> encoded = place->second;
  lock.unlock();
  std::call_once(encoded->once, [&] { encoded->bytes = encode(); });
  return {encoded, &encoded->bytes};
}

void SnapshotEncoder::ForgetExpired() {
  const Time now = Clock::now();
  for (; !expiries_.empty() && expiries_.begin()->first <= now; expiries_.erase(expiries_.begin())) {
    shared_.erase(expiries_.begin()->second);
  }
}

void SnapshotEncoder::Work() {
  std::unique_lock lock(mu_);
  while (!stopping_ || !jobs_.empty()) {
    if (jobs_.empty()) {
      ForgetExpired();
      expiries_.empty() ? wake_.wait(lock) : void(wake_.wait_for(lock, kValuesSharedFor));
      continue;
    }
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
}

}  // namespace recmeter::server
