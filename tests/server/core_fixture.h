#pragma once

// The core on fake engines, without gRPC.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/run/registry.h"
#include "server/run/stream.h"
#include "tests/engine/rows.h"
#include "tests/server/fake_engine.h"

namespace recmeter::server {

MATCHER_P2(Fails, code, text, "") { return arg.code() == code && arg.message().find(text) != std::string::npos; }

// A reply, and the result that is sent to it.
template <typename T>
class Pending {
 public:
  const Reply<T>& reply() const { return reply_; }
  absl::StatusOr<T> Get() { return future_.get(); }

 private:
  std::shared_ptr<std::promise<absl::StatusOr<T>>> promise_ = std::make_shared<std::promise<absl::StatusOr<T>>>();
  std::future<absl::StatusOr<T>> future_ = promise_->get_future();
  Reply<T> reply_{[promise = promise_](absl::StatusOr<T> result) { promise->set_value(std::move(result)); }};
};

// One part that holds four rows.
inline BatchPart FourRows(uint64_t sequence, std::optional<EvaluationTarget> evaluation = std::nullopt,
                          std::vector<int64_t> keys = {}) {
  const auto rows =
      std::make_shared<test::Rows>(test::OneTask({{.875F, .625F, .375F, .125F}, {1, 0, 1, 0}}, std::move(keys)));
  return {.sequence = sequence,
          .evaluation = std::move(evaluation),
          .view = rows->View(),
          .storage = rows,
          .storage_bytes = 32};
}

// Plays the transport of one stream. A write lasts until the test takes it.
class FakeWriter final : private Stream::Transport {
 public:
  FakeWriter(Registry& registry, Join join) : stream_(std::make_shared<Stream>(registry, AsTransport())) {
    stream_->Start();
    if (TakeRead()) stream_->OnJoin(std::move(join));
    joined_ = TakeWrite().has_value();
  }

  ~FakeWriter() {
    stream_->End(absl::CancelledError());
    EndStatus().IgnoreError();
    stream_->OnClosed();
  }

  // Waits until the stream reads.
  void Send(BatchPart part) {
    if (TakeRead()) stream_->OnBatchPart(std::move(part));
  }

  void Report(const ProgressReport& report) {
    TakeWritesUntilReading();
    if (TakeRead()) stream_->OnProgress(report);
  }

  // These take acknowledgements until the batch is settled, or all are durable. False if the stream ends first.
  bool Settle(BatchPart part) {
    const uint64_t sequence = part.sequence;
    TakeWritesUntilReading();
    Send(std::move(part));
    while (last_.accepted_through < sequence && TakeWrite()) {
    }
    return last_.accepted_through >= sequence;
  }

  bool Sync() {
    Report({.sync = true});
    while (last_.durable_through < last_.accepted_through && TakeWrite()) {
    }
    return last_.durable_through == last_.accepted_through;
  }

  bool joined() const { return joined_; }
  const Acknowledgement& last() const { return last_; }

  // Sends, and takes the next acknowledgement. Gives the reason if that names a refusal.
  absl::Status Fate(BatchPart part) {
    Send(std::move(part));
    const std::optional<Acknowledgement> acknowledgement = TakeWrite();
    if (!acknowledgement) return EndStatus();
    return acknowledgement->refusals.empty() ? absl::OkStatus() : acknowledgement->refusals[0].reason;
  }

  // Waits for a response. There is none once the stream has ended.
  std::optional<Acknowledgement> TakeWrite() {
    std::unique_lock lock(mu_);
    changed_.wait(lock, [&] { return written_ || end_; });
    std::optional<Acknowledgement> written = std::exchange(written_, std::nullopt);
    lock.unlock();
    if (!written) return std::nullopt;
    last_ = *written;
    stream_->OnWritten();
    return written;
  }

  absl::Status EndStatus() {
    while (TakeWrite()) {
    }
    const std::lock_guard lock(mu_);
    return *end_;
  }

  bool HasWrite() {
    const std::lock_guard lock(mu_);
    return written_.has_value();
  }

  bool IsReading() {
    const std::lock_guard lock(mu_);
    return reading_;
  }

  // As a ring does whose reader has not had its turn.
  void ShowUnreadThrough(uint64_t sequence) { unread_through_ = sequence; }

 private:
  Transport& AsTransport() { return *this; }

  // A stream that is ending reads no more, and does not close while a write lasts.
  void TakeWritesUntilReading() {
    while (true) {
      std::unique_lock lock(mu_);
      changed_.wait(lock, [&] { return reading_ || written_ || end_; });
      if (reading_ || end_) return;
      lock.unlock();
      TakeWrite();
    }
  }

  bool TakeRead() {
    std::unique_lock lock(mu_);
    changed_.wait(lock, [&] { return reading_ || end_; });
    return std::exchange(reading_, false);
  }

  template <typename Field, typename T>
  void Set(Field& field, const T& value) {
    const std::lock_guard lock(mu_);
    EXPECT_FALSE(field || end_) << "the stream broke the transport's rules";
    field = value;
    changed_.notify_all();
  }

  void Read() override { Set(reading_, true); }
  void Write(const Joined& joined) override { Set(written_, joined.acknowledgement); }
  void Write(const Acknowledgement& acknowledgement) override { Set(written_, acknowledgement); }
  void Close(const absl::Status& status) override { Set(end_, status); }
  uint64_t UnreadThrough() override { return unread_through_; }

  std::atomic<uint64_t> unread_through_ = 0;
  bool joined_ = false;
  Acknowledgement last_;

  std::mutex mu_;
  std::condition_variable changed_;
  bool reading_ = false;
  std::optional<Acknowledgement> written_;
  std::optional<absl::Status> end_;
  const std::shared_ptr<Stream> stream_;
};

class CoreTest : public testing::Test {
 protected:
  void Start(int devices = 1, int runtimes_per_device = 1) {
    std::vector<std::unique_ptr<Runtime>> runtimes;
    for (int i = 0; i < devices * runtimes_per_device; ++i) {
      const int device = i / runtimes_per_device;
      runtimes.push_back(
          (device == 0 ? device_ : second_device_).StartRuntime(device, [&](const auto&) { ++faults_; }));
    }
    registry_.emplace(std::move(runtimes), limits_);
  }

  absl::StatusOr<OpenedRun> TryOpen(const std::string& name, int64_t window_rows = 100) {
    if (!registry_) Start();
    Pending<OpenedRun> opened;
    registry_->Open(name, {.tasks = {{.name = "click"}}, .window_rows = window_rows}, opened.reply());
    return opened.Get();
  }

  std::shared_ptr<server::Run> Open(const std::string& name = "run", int64_t window_rows = 100) {
    return TryOpen(name, window_rows).value().run;
  }

  FakeWriter Writer(const std::string& id = "writer", std::optional<Membership> membership = std::nullopt,
                    const std::string& run = "run") {
    return {*registry_, {.run = run, .writer_id = id, .membership = std::move(membership)}};
  }

  static Pending<Reading> BeginRead(server::Run& run, ReadRequest request = {}) {
    Pending<Reading> pending;
    run.Read(std::move(request), pending.reply());
    return pending;
  }

  static RunProgress Read(server::Run& run, ReadRequest request = {}) {
    return BeginRead(run, std::move(request)).Get().value().snapshot.progress();
  }

  // A step wait goes through the run's queue, so this also covers the batches that are not accepted yet.
  static RunProgress ReadAfterQueue(server::Run& run) { return Read(run, {.step_wait = StepWait{}}); }

  FakeDevice device_;
  FakeDevice second_device_;
  Limits limits_{.rank_wait = {}};  // So that one thread can settle the batches of several ranks in any order.
  std::atomic<int> faults_ = 0;
  std::optional<Registry> registry_;
};

}  // namespace recmeter::server
