#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "client/core/daemons.h"
#include "client/core/process/rank_service.h"

namespace recmeter::client {

// The RankServices of a spread run's parts, which answer the trainer as one. It lasts as long as the process.
class SpreadService {
 public:
  // `run` is as for a RankService.
  static absl::StatusOr<std::unique_ptr<SpreadService>> Create(const Daemons& daemons, AnswerSink& trainer,
                                                               const Json& run);

  explicit SpreadService(AnswerSink& trainer) : trainer_(trainer) {}

  // From any thread. A request has a list of "marks", one for each part.
  Answer Serve(const Json& request);
  void FlushForOrphan();

 private:
  struct Part final : AnswerSink {
    Part(SpreadService& owner, std::string address) : whole(owner), server(std::move(address)) {}
    void Send(const Answer& news) override { whole.TakeNews(*this, news); }

    SpreadService& whole;
    const std::string server;
    std::unique_ptr<RankService> service;
    // The whole's mutex guards these.
    Answer latest;  // Or why there is none, or neither until the daemon is first heard of.
    ring::Time latest_at;
    std::string refusal;
  };

  void TakeNews(Part& part, const Answer& news);
  // Nothing while a part's is still to come.
  std::optional<Answer> MergeLatest(const Json& newest) const;
  // A snapshot may lack parts, and any other answer is an error if one part's is.
  Answer Merge(const std::vector<Answer>& answers, bool needs_all) const;

  AnswerSink& trainer_;
  v1::RunConfig config_;
  std::deque<Part> parts_;
  std::mutex mu_;
};

}  // namespace recmeter::client
