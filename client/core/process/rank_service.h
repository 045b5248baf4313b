#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "client/core/process/latest.h"
#include "client/core/process/trainer_link.h"
#include "client/core/requests.h"

namespace recmeter::client {

// The sender of one Python Run, and the answers to that run's requests. It lasts as long as the process.
class RankService final : private SenderListener {
 public:
  // `run` is that part of the trainer's first message.
  static absl::StatusOr<std::unique_ptr<RankService>> Create(std::shared_ptr<const Connection> connection,
                                                             AnswerSink& link, const Json& run, size_t part = 0);

  RankService(std::shared_ptr<const Connection> connection, AnswerSink& link, std::unique_ptr<ring::Ring> ring,
              const SenderSettings& settings);

  // From any thread.
  Answer Serve(const Json& request);

  // What a dead trainer has left gets a moment to go out.
  void FlushForOrphan();

 private:
  void OnNotice(const std::string& notice) override { OnTrouble(notice, notice); }
  void OnTrouble(const std::string& kind, const std::string& message) override;
  void OnShutOut(uint64_t generation, const absl::Status& reason) override;
  void OnConnected(uint64_t generation, const std::string& run_id) override { latest_.Follow(generation, run_id); }

  Answer AnswerWith(absl::StatusOr<Computed> computed, const Asking& asking);

  const std::shared_ptr<const Connection> connection_;
  AnswerSink& link_;
  const std::unique_ptr<ring::Ring> ring_;
  std::mutex mu_;
  std::set<std::string> reported_;
  Latest latest_;
  Sender sender_;
  Requests requests_;
};

}  // namespace recmeter::client
