#include "server/model/board.h"

#include <utility>

namespace recmeter::server {

std::shared_ptr<const Moment> Board::Now() const {
  const std::lock_guard lock(mu_);
  return now_;
}

Snapshot Board::Latest(Depth depth) const {
  const std::lock_guard lock(mu_);
  return depth == Depth::kFull ? full_ : streaming_;
}

std::shared_ptr<const Board::Results> Board::Evaluations() const {
  const std::lock_guard lock(mu_);
  return evaluations_;
}

bool Board::Loaded() const {
  const std::lock_guard lock(mu_);
  return loaded_;
}

void Board::SetSource(std::function<absl::Status(Depth)> refresh) {
  refresh_ = std::move(refresh);
  const std::lock_guard lock(mu_);
  loaded_ = refresh_ != nullptr;
}

absl::Status Board::Refresh(Depth depth) const {
  return refresh_ ? refresh_(depth) : absl::FailedPreconditionError("the run is idle");
}

void Board::Begin(const std::shared_ptr<Moment>& moment) {
  const std::lock_guard lock(mu_);
  if (now_) {
    now_->End();
    for (Snapshot* snapshot : {&streaming_, &full_}) {
      if (snapshot->moment == now_ && snapshot->totals->rows == moment->coverage().rows) snapshot->moment = moment;
    }
  }
  now_ = moment;
}

void Board::Publish(const Snapshot& snapshot) {
  const std::lock_guard lock(mu_);
  streaming_ = snapshot;
  if (snapshot.totals->depth == Depth::kFull) full_ = snapshot;
}

void Board::Withdraw(const Coverage& run) {
  const auto moment = std::make_shared<Moment>(Coverage{.run = run.run, .layout = run.layout});
  moment->End(Clock::now() - std::chrono::years(100));
  Publish({moment, EmptyTotals(*run.layout)});
}

void Board::PublishEvaluations(Results results) {
  std::shared_ptr<const Results> shared = std::make_shared<Results>(std::move(results));
  const std::lock_guard lock(mu_);
  evaluations_.swap(shared);
}

}  // namespace recmeter::server
