#include "server/rpc/ring_reader.h"

#include <algorithm>
#include <array>
#include <bit>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace recmeter::server {
namespace {

// Page-locking takes all of a ring's memory, which tiny batches do not repay.
constexpr int64_t kWorthPinningBytes = 64 << 10;
// How long it looks without a pause for the batch that a caller waits on.
constexpr Duration kLongestSpin = std::chrono::milliseconds(1);

}  // namespace

RingReader::RingReader(std::shared_ptr<MappedRing> mapped, std::shared_ptr<Run> run, const StepWait& asker,
                       SnapshotEncoder& encoder)
    : mapped_(std::move(mapped)), ring_(mapped_->ring()), run_(std::move(run)), asker_(asker), encoder_(encoder) {}

RingReader::~RingReader() {
  if (pin_) run_->runtime().Call([&] { pin_.reset(); });
}

absl::Status RingReader::ReadFrom(ring::Position position) {
  if (position.end < ring::kFirstOffset || position.end % ring::kAlignment != 0) {
    return absl::InvalidArgumentError(absl::StrCat("no record of a ring ends at ", position.end));
  }
  position_ = position;
  is_reading_ = true;
  let_through_ = position.sequence + 1;
  return absl::OkStatus();
}

void RingReader::LookAhead() {
  next_ = Next::kNone;
  if (!is_reading_ || ring_.header().published <= position_.sequence) return;
  is_reading_ = position_.sequence + 1 == let_through_ || !ring_.WaitsForNewsAfter(position_);
  if (is_reading_) next_ = ring_.HasLandedAfter(position_) ? Next::kLanded : Next::kLanding;
}

absl::StatusOr<BatchPart> RingReader::TakeBatch() {
  last_work_ = Clock::now();
  absl::StatusOr<BatchPart> part = mapped_->TakeBatch(position_);
  if (!part.ok()) return part;
  NameGpuOnce();
  PinOnce(*part);
  return part;
}

void RingReader::NameGpuOnce() {
  if (has_named_gpu_) return;
  const std::array<uint64_t, 2> words = {ring_.header().gpu[0], ring_.header().gpu[1]};
  has_named_gpu_ = words != std::array<uint64_t, 2>{};
  if (!has_named_gpu_) return;
  Runtime& runtime = run_->runtime();
  runtime.Call([&] {
    if (runtime.follower() != nullptr) runtime.follower()->Follow(std::bit_cast<std::array<uint8_t, 16>>(words));
  });
}

void RingReader::PinOnce(const BatchPart& part) {
  if (has_tried_to_pin_ || !mapped_->is_read_in_place() || part.storage_bytes < kWorthPinningBytes) return;
  has_tried_to_pin_ = true;
  Runtime& runtime = run_->runtime();
  runtime.Call([&] {
    const std::span<const std::byte> memory(ring_.data(), ring_.bytes());
    if (auto pin = runtime.NoteFault(runtime.engine().PinMemory(memory)); pin.ok()) pin_ = *std::move(pin);
  });
}

void RingReader::PassQuestionOn() {
  if (reading_.valid() && reading_.wait_for(Duration::zero()) == std::future_status::ready) {
    if (const std::optional<Reading> reading = reading_.get()) {
      ring_.Answer(question_passed_on_, *encoder_.Json(*reading));
    }
  }
  ring::Desk& desk = ring_.header().desk;
  const uint64_t number = desk.asked;
  if (number == desk.taken) return;
  if (std::exchange(question_seen_, number) != number) spin_until_ = Clock::now() + kLongestSpin;
  if (!is_reading_ || position_.sequence < desk.sequence || desk.taken.exchange(number) == number) return;
  spin_until_ = {};
  StepWait wait = asker_;
  wait.step = desk.step;
  wait.updates = std::max<int64_t>(desk.step_updates, 1);
  wait.reads = std::max<int64_t>(desk.reads, 0);
  wait.deadline = Clock::now() + ring::kLongestQuestion;
  const auto left = std::make_shared<std::promise<std::optional<Reading>>>();
  question_passed_on_ = number;
  reading_ = left->get_future();
  const auto receive = [mapped = mapped_, number, left](absl::StatusOr<Reading> reading) {
    // A writer learns of its refusals on the stream, and should have before it gets these values.
    const bool is_whole = reading.ok() && !reading->incomplete && reading->snapshot.progress().refused.batches == 0;
    if (is_whole && !IsQuickToEncode(*reading)) {
      left->set_value(*std::move(reading));
      return mapped->ring().header().news.Ring();
    }
    left->set_value(std::nullopt);
    mapped->ring().Answer(number, is_whole ? JsonOf(*reading) : "");
  };
  run_->Read({.step_wait = wait}, Reply<Reading>(receive));
}

void RingReader::Wait(uint32_t seen) {
  const bool awaits_landing = next_ == Next::kLanding;
  if (awaits_landing && Clock::now() < spin_until_) return std::this_thread::yield();
  bell().Wait(seen, ring::NextLook(last_work_, awaits_landing));
}

}  // namespace recmeter::server
