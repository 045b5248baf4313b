#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "client/core/process/trainer_link.h"
#include "client/core/sender.h"
#include "client/core/watch_call.h"

namespace recmeter::client {

// Keeps the trainer's latest snapshot up to date, on a thread that lasts as long as the process.
class Latest {
 public:
  Latest(std::shared_ptr<const Connection> connection, SenderSettings settings, const ring::Ring& ring,
         AnswerSink& link);

  // As SenderListener::OnConnected.
  void Follow(uint64_t generation, const std::string& run_id);
  // The trainer reads them. Until then few come, since each makes the daemon compute.
  void Quicken();

  // An answer with the snapshot, which may become the trainer's latest.
  Answer Offer(v1::Snapshot offered, uint64_t generation, bool is_own) const;

 private:
  struct Subject {
    uint64_t generation = 0;
    std::string run_id;  // Empty for whichever run has the name.
  };

  [[noreturn]] void Work();
  void Watch();

  const std::shared_ptr<const Connection> connection_;
  const SenderSettings settings_;
  const ring::Ring& ring_;
  AnswerSink& link_;

  std::mutex mu_;
  std::condition_variable moved_;
  Subject subject_;  // Only the thread changes it.
  std::optional<Subject> next_;
  WatchCall* call_ = nullptr;
  bool is_read_ = false;
  bool is_slow_ = false;
};

}  // namespace recmeter::client
